//! Commands that steer a job, and those that say how it is doing.

mod follow;
mod history;
mod inputs;
mod rollout;
mod run;
mod why;

use std::time::Duration;

use orch_api::wire::ControlsPatch;
use orch_api::{Job, Kind};
use orch_client::Request;
use orch_diagnosis::command;

pub(crate) use self::follow::{DEFAULT_TIMEOUT, until_settled};
pub(crate) use self::inputs::concerned;
pub(crate) use self::rollout::RolloutCommand;
pub(crate) use self::run::{Evict, Run, Start, Stop};
pub(crate) use self::why::Why;
use crate::api::{Api, typed};
use crate::selection::{Form, Selection};
use crate::session::Globals;
use crate::watch::Watch;
use crate::{CliError, kinds, work};

/// The job that a command names, as it was when last read.
struct Named {
    api: Api,
    selection: Selection,
    job: Job,
}

impl Named {
    async fn find(globals: &Globals, typed_name: &str) -> Result<Self, CliError> {
        let session = globals.connect()?;
        let selection = work::named(&session, Kind::Job, typed_name)?;
        let job = typed(
            &selection
                .objects(&session.api)
                .await?
                .pop()
                .ok_or_else(|| selection.not_found())?,
        )?;
        Ok(Self {
            api: session.api,
            selection,
            job,
        })
    }

    fn reference(&self) -> String {
        kinds::reference(Kind::Job, &self.job.metadata.name)
    }

    fn refusal(&self, predicate: &str) -> CliError {
        CliError::Usage(format!("{} {predicate}", self.reference()))
    }

    async fn set_controls(&mut self, controls: ControlsPatch) -> Result<(), CliError> {
        let controls = ControlsPatch {
            uid: Some(self.job.metadata.uid),
            ..controls
        };
        let path = Kind::Job.path(&self.selection.key) + "/controls";
        self.job = self.api.json(|| Request::post(&path).json(&controls)).await?;
        Ok(())
    }

    /// Starts the job's next run, and returns its number.
    async fn run_again(&mut self) -> Result<u32, CliError> {
        if self.job.spec.stopped {
            return Err(self.refusal(&format!("is stopped; start it with {}", command("start", &self.job))));
        }
        let run = self
            .job
            .status
            .controls
            .run
            .checked_add(1)
            .ok_or_else(|| self.refusal("has used up its runs"))?;
        self.set_controls(ControlsPatch {
            run: Some(run),
            ..ControlsPatch::default()
        })
        .await
        .map(|()| run)
    }

    /// Keeps `job` up to date until it is as described, or the time is up.
    async fn await_briefly(&mut self, time: Duration, is_met: impl Fn(&Job) -> bool) -> Result<(), CliError> {
        if is_met(&self.job) {
            return Ok(());
        }
        let mut watch = Watch::start(&self.api, &self.selection, Form::Objects).await?;
        let deadline = tokio::time::Instant::now() + time;
        loop {
            self.job = typed(watch.items.values().next().ok_or_else(|| self.selection.not_found())?)?;
            if is_met(&self.job)
                || tokio::time::timeout_at(deadline, watch.next())
                    .await
                    .ok()
                    .transpose()?
                    .is_none()
            {
                return Ok(());
            }
        }
    }
}
