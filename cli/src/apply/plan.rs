//! `orchctl plan`.

use std::path::PathBuf;

use orch_api::wire::JobPlan;
use orch_api::{Job, Kind};
use orch_client::Request;
use orch_diagnosis::plan::{describe, fits};
use serde_json::json;

use super::diff::difference;
use super::steps::{Step, dry_run_all};
use crate::api::{Api, typed};
use crate::session::Globals;
use crate::text::{self, Progress};
use crate::{CliError, Manifests, Out};

/// Show what `apply` would change, start, stop or restart, and what would not fit
///
/// It changes nothing. Each job is planned by itself, against the cluster as it is now. Exits with 0 if all would
/// fit, 1 if something would not, and 2 on an error.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl plan -f job.yaml
  orchctl plan -f manifests/ -n staging")]
pub(crate) struct Plan {
    /// A YAML, JSON or Nomad job file, a folder of them, or - for standard input
    #[arg(short, long, required = true, num_args = 1.., value_name = "FILE")]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    variables: crate::manifests::NomadVariables,
}

impl Plan {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        match self.print(globals, out).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(CliError::Exit { code: 1, cause: None }),
            Err(error) => Err(CliError::Exit {
                code: 2,
                cause: Some(error.into()),
            }),
        }
    }

    /// Returns whether all would fit.
    async fn print(self, globals: &Globals, out: Out<'_>) -> Result<bool, CliError> {
        let manifests = Manifests::read_with(&self.filename, &self.variables, true)?;
        let session = globals.connect()?;
        let manifests = manifests.placed(&session.namespace, session.namespace_is_explicit)?;
        let mut progress = Progress::new(out);
        let mut fits = true;
        for step in dry_run_all(&session.api, &manifests).await?.iter().flatten() {
            let mut lines: Vec<_> = difference(step).lines().map(String::from).collect();
            let verb = match step.live {
                None => "would be created",
                Some(_) if lines.is_empty() => "is unchanged",
                Some(_) => "would be configured",
            };
            lines.push(format!("{} {verb}", step.reference()));
            if step.kind == Kind::Job {
                let planning = plan(&session.api, step, &mut lines).await;
                fits &= planning.map_err(|error| CliError::about(step.reference(), error))?;
            }
            for line in &lines {
                progress.line(text::printable(line));
            }
        }
        match progress.finish() {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(fits),
        }
    }
}

/// Returns whether the job would fit.
async fn plan(api: &Api, step: &Step<'_>, lines: &mut Vec<String>) -> Result<bool, CliError> {
    let Some(after) = step.result.as_ref().or(step.live.as_ref()) else {
        lines.push("  It cannot be planned until its namespace exists.".into());
        return Ok(true);
    };
    let body = json!({"metadata": step.key, "spec": after["spec"]});
    let plan: JobPlan = api
        .json(|| Request::post(Kind::Job.path(&step.key) + "/plan").json(&body))
        .await?;
    let job: Job = typed(after)?;
    lines.extend(describe(&job, &plan).iter().map(|line| format!("  {line}")));
    Ok(fits(&plan))
}
