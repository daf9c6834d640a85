//! `orchctl rollout`.

use orch_api::Span;
use orch_api::wire::ControlsPatch;
use orch_diagnosis::controls;

use super::{DEFAULT_TIMEOUT, Named, command, history, until_settled};
use crate::session::Globals;
use crate::{CliError, Out};

/// Follow or steer a job's move to a new version
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl rollout status shop
  orchctl rollout promote shop    # once the canaries look good
  orchctl rollout pause shop
  orchctl rollout resume shop
  orchctl rollout restart shop
  orchctl rollout history shop
  orchctl rollout undo shop --to-version 3")]
pub(crate) struct RolloutCommand {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show progress until the job is ready, and fail if its rollout does
    Status {
        job: String,
        /// How long to wait; 0 checks once
        #[arg(long, default_value_t = DEFAULT_TIMEOUT, value_name = "DURATION")]
        timeout: Span,
    },
    /// List the versions that are kept, and what each changed
    History { job: String },
    /// Go on from the canaries to the other instances, once the canaries are healthy
    Promote { job: String },
    /// Update no further instance, even after a later apply
    Pause { job: String },
    /// Go on after a pause
    Resume { job: String },
    /// Apply an earlier version again
    Undo {
        job: String,
        /// [default: the last good version, or else the last one with other tasks, checks or services]
        #[arg(long, alias = "to-revision", value_name = "VERSION")]
        to_version: Option<u64>,
    },
    /// Replace every instance as an update would, with its tags resolved anew, or try a failed rollout again
    Restart { job: String },
}

impl RolloutCommand {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        use Action::{History, Pause, Promote, Restart, Resume, Status, Undo};
        let (Status { job, .. }
        | History { job }
        | Promote { job }
        | Pause { job }
        | Resume { job }
        | Undo { job, .. }
        | Restart { job }) = &self.action;
        let mut named = Named::find(globals, job).await?;
        let verb = match self.action {
            Status { timeout, .. } => return until_settled(&named.api, &[named.selection.key], timeout, out).await,
            History { .. } => return history::list(&named, out).await,
            Undo { to_version, .. } => return history::undo(&named, to_version, out).await,
            _ if named.job.spec.r#type.is_batch() => {
                let advice = command("run", &named.job);
                return Err(named.refusal(&format!(
                    "is a batch job, which has no rollouts; {advice} runs it again"
                )));
            }
            Promote { .. } => promote(&mut named).await?,
            Pause { .. } => set_paused(&mut named, true).await?,
            Resume { .. } => set_paused(&mut named, false).await?,
            Restart { .. } => named.run_again().await.map(|_| "restarting")?,
        };
        let is_paused = named.job.status.controls.paused && !matches!(self.action, Pause { .. });
        let delay = if is_paused {
            format!(", after {}", command("rollout resume", &named.job))
        } else {
            String::new()
        };
        Ok(writeln!(out, "{} {verb}{delay}", named.reference())?)
    }
}

/// Names the version whose canaries the status shows, so that one which is applied meanwhile is not promoted unseen.
async fn promote(named: &mut Named) -> Result<&'static str, CliError> {
    let promoted = controls::promotable(&named.job);
    let promoted_inputs = controls::promotable_inputs(&named.job);
    if promoted.is_none() && promoted_inputs.is_none() {
        return Err(named.refusal("has no canaries to promote"));
    }
    named
        .set_controls(ControlsPatch {
            promoted,
            promoted_inputs,
            ..ControlsPatch::default()
        })
        .await
        .map(|()| "promoted")
}

async fn set_paused(named: &mut Named, paused: bool) -> Result<&'static str, CliError> {
    if named.job.status.controls.paused == paused {
        return Ok("unchanged");
    }
    named
        .set_controls(ControlsPatch {
            paused: Some(paused),
            ..ControlsPatch::default()
        })
        .await?;
    Ok(if paused { "paused" } else { "resumed" })
}
