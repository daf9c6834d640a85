//! What an allocation's runner shares with its chores.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use orch_api::{EventType, Group, Span, Task, Uid};
use orch_supervisor::TaskId;
use tokio::time::error::Elapsed;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Mailbox;
use super::mailbox::Notice;
use super::scope::Scope;
use super::task::Rules;
use crate::agent::Agent;
use crate::drivers::{DriverError, Exec, ExecOptions};
use crate::error::chain;
use crate::ledger::Assignment;
use crate::versions::Version;

/// How much of a failed command's output is shown.
const SHOWN_OUTPUT_BYTES: usize = 200;
const DRIVER_RETRY: Duration = Duration::from_secs(1);
/// For a driver to begin a command. Beyond this it counts as away.
const DRIVER_PATIENCE: Duration = Duration::from_secs(30);

/// Work that runs beside the runner, until it is done or this is dropped.
pub(super) type Chore = AbortOnDropHandle<Option<()>>;

/// An allocation with one version of its group.
pub(super) struct Context {
    pub agent: Arc<Agent>,
    /// As it was when this was made; only what cannot change may be read from it.
    pub assignment: Assignment,
    pub version: Arc<Version>,
    pub mailbox: Arc<Mailbox>,
    group: usize,
}

impl Context {
    /// None if the version lacks the allocation's group.
    pub(super) fn new(
        agent: &Arc<Agent>,
        assignment: &Assignment,
        version: Arc<Version>,
        mailbox: &Arc<Mailbox>,
    ) -> Option<Arc<Self>> {
        let group = version.spec.groups.iter().position(|group| group.name == assignment.spec.group)?;
        Some(
            Self { agent: agent.clone(), assignment: assignment.clone(), version, mailbox: mailbox.clone(), group }
                .into(),
        )
    }

    pub(super) fn uid(&self) -> Uid {
        self.assignment.uid
    }

    pub(super) fn group(&self) -> &Group {
        &self.version.spec.groups[self.group]
    }

    pub(super) fn task(&self, index: usize) -> &Task {
        &self.group().tasks[index]
    }

    pub(super) fn rules(&self) -> Rules<'_> {
        let group = self.group();
        let replaceable = group.disconnect.replace && !group.is_exclusive();
        Rules { job_type: self.version.spec.r#type, restart: &group.restart, replaceable }
    }

    /// The variables of the group, and of `task` if there is one.
    pub(super) fn scope(&self, task: Option<&Task>) -> Scope {
        let node = self.agent.node.lock().clone();
        let mut scope = Scope::new(node, &self.agent.machine.host.networks, &self.assignment, self.group());
        if let Some(task) = task {
            scope.enter(self.group(), task, &self.agent.folders.task(self.uid(), &task.name));
        }
        scope
    }

    pub(super) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> Chore {
        let (mailbox, work) = (self.mailbox.clone(), AssertUnwindSafe(work).catch_unwind());
        let work = work.map(move |outcome| outcome.unwrap_or_else(|_panic| mailbox.post(Notice::Panicked)));
        Chore::new(tokio::spawn(self.agent.bind(work)))
    }

    pub(super) fn tell(&self, r#type: EventType, reason: &'static str, message: &str) {
        self.agent.ledger.book().tell(self.uid(), r#type, reason, message);
    }

    /// Runs one of the job's commands in the attempt `id` of a task. The error says how it failed.
    pub(super) async fn run(
        &self,
        task: usize,
        id: &TaskId,
        command: &[String],
        limit: Duration,
    ) -> Result<(), String> {
        let running =
            async { once_answered(|| self.begin(task, id, command, false)).await?.finish(SHOWN_OUTPUT_BYTES).await };
        judge(timeout(limit, running).await, limit)
    }

    /// Like [`Self::run`], but a driver that is away or slow is not held against the task: `limit` counts from when the
    /// command has begun, and one that the driver loses is run again.
    pub(super) async fn examine(
        &self,
        task: usize,
        id: &TaskId,
        command: &[String],
        limit: Duration,
    ) -> Result<(), String> {
        let attempt = || async move {
            let exec = self.begin(task, id, command, true).await?;
            match timeout(limit, exec.finish(SHOWN_OUTPUT_BYTES)).await {
                Ok(Err(error)) => Err(error),
                outcome => Ok(outcome),
            }
        };
        judge(once_answered(attempt).await.unwrap_or_else(|error| Ok(Err(error))), limit)
    }

    async fn begin(
        &self,
        task: usize,
        id: &TaskId,
        command: &[String],
        leaves_nothing: bool,
    ) -> Result<Exec, DriverError> {
        let command = self.scope(Some(self.task(task))).fill_all(command);
        let beginning = self.agent.drivers.exec(id, ExecOptions { command, leaves_nothing, ..ExecOptions::default() });
        let silent = |_| DriverError::Unavailable("its driver does not answer".into());
        timeout(DRIVER_PATIENCE, beginning).await.map_err(silent)?
    }
}

/// Repeats a call for as long as its driver is away.
pub(super) async fn once_answered<T, F>(call: impl Fn() -> F) -> Result<T, DriverError>
where
    F: Future<Output = Result<T, DriverError>>,
{
    loop {
        match call().await {
            Err(error) if error.is_transient() => {}
            outcome => return outcome,
        }
        tokio::time::sleep(DRIVER_RETRY).await;
    }
}

fn judge(outcome: Result<Result<(i32, String), DriverError>, Elapsed>, limit: Duration) -> Result<(), String> {
    match outcome {
        Ok(Ok((0, _))) => Ok(()),
        Ok(Ok((code, output))) if output.trim().is_empty() => Err(format!("the command exited with code {code}")),
        Ok(Ok((code, output))) => Err(format!("the command exited with code {code}: {:?}", output.trim())),
        Ok(Err(error)) => Err(format!("cannot run the command: {}", chain(&error))),
        Err(_) => Err(format!("the command did not end within {}", Span(limit))),
    }
}
