//! `orchctl stop`, `start`, `run` and `evict`.

use std::time::Duration;

use orch_api::{Job, Kind, ObjectKey, Periodic};
use orch_client::Request;
use serde_json::{Value, json};

use super::{Named, command};
use crate::api::key_of;
use crate::selection::Selection;
use crate::session::Globals;
use crate::{CliError, Out, edit, kinds, work};

/// Outlasts a failover of the controller.
const LAUNCH_PATIENCE: Duration = Duration::from_secs(10);

/// Stop all that a job runs, and keep the job
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl stop shop
  orchctl stop job/report -n staging")]
pub(crate) struct Stop {
    job: String,
}

/// Start a job that was stopped
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl start shop")]
pub(crate) struct Start {
    job: String,
}

/// Run a batch job again, or launch a periodic job now
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl run report
  orchctl rollout status report   # waits for a batch job to end")]
pub(crate) struct Run {
    job: String,
}

/// Move an allocation, to another node if one has room
///
/// A service's replacement is healthy before the original stops, unless its group is exclusive. A batch instance is
/// stopped and run again.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl evict shop-web-b41qz")]
pub(crate) struct Evict {
    allocation: String,
}

impl Stop {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        set_stopped(globals, &self.job, true, out).await
    }
}

impl Start {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        set_stopped(globals, &self.job, false, out).await
    }
}

async fn set_stopped(globals: &Globals, job: &str, stopped: bool, out: Out<'_>) -> Result<(), CliError> {
    let session = globals.connect()?;
    let job = work::named(&session, Kind::Job, job)?;
    let change = |live: &Value| {
        Ok(((live["spec"]["stopped"] == true) != stopped).then(|| json!({"spec": {"stopped": stopped}})))
    };
    edit::each(
        &session.api,
        &[job],
        if stopped { "stopped" } else { "started" },
        change,
        out,
    )
    .await
}

impl Run {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let mut named = Named::find(globals, &self.job).await?;
        if !named.job.spec.r#type.is_batch() {
            let advice = command("rollout restart", &named.job);
            return Err(named.refusal(&format!("is not a batch job; {advice} replaces its instances")));
        }
        let run = named.run_again().await?;
        if named.job.spec.periodic.is_none() {
            return Ok(writeln!(out, "{} runs again", named.reference())?);
        }
        let is_answered = |job: &Job| job.status.launches.as_ref().is_some_and(|launches| launches.run >= run);
        named.await_briefly(LAUNCH_PATIENCE, is_answered).await?;
        let ObjectKey { namespace, name } = &named.selection.key;
        let labels = format!("{}={name}", Periodic::LAUNCH_LABEL);
        let launches = Selection {
            labels,
            ..Selection::new(Kind::Job, ObjectKey::new(namespace, ""))
        };
        let launches = launches.objects(&named.api).await?;
        let suffix = format!("-run{run}");
        let failure = match launches.iter().map(key_of).find(|key| key.name.ends_with(&suffix)) {
            Some(key) => return Ok(writeln!(out, "{} launched", kinds::reference(Kind::Job, &key.name))?),
            None if is_answered(&named.job) => "skipped the launch",
            None => "has the order, but no periodic controller has acted on it yet",
        };
        Err(CliError::Unmet(format!(
            "{} {failure}; see {}",
            named.reference(),
            command("why", &named.job)
        )))
    }
}

impl Evict {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let session = globals.connect()?;
        let allocation = work::named(&session, Kind::Allocation, &self.allocation)?;
        allocation.objects(&session.api).await?;
        session
            .api
            .json::<Value>(|| Request::post(Kind::Allocation.path(&allocation.key) + "/evict"))
            .await?;
        Ok(writeln!(
            out,
            "{} evicted",
            kinds::reference(Kind::Allocation, &allocation.key.name)
        )?)
    }
}
