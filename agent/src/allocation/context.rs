//! What one operation of an allocation works with.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::{Event, Scope, TaskId, Workload};
use orch_api::{EventType, Lifecycle, Span, Task};
use tokio::sync::oneshot;
use tokio::time::error::Elapsed;
use tokio::time::timeout;

use super::services::Services;
use crate::causes::chain;
use crate::drivers::{DriverError, Exec, ExecOptions};
use crate::mailbox::{Mailbox, Message, Serial};

/// How much of a failed command's output is shown.
const SHOWN_OUTPUT_BYTES: usize = 200;
const DRIVER_RETRY: Duration = Duration::from_secs(1);
/// For a driver to begin a command. Beyond this it counts as away.
const DRIVER_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Context {
    pub services: Arc<Services>,
    pub workload: Arc<Workload>,
    pub mailbox: Arc<Mailbox>,
    pub serial: Serial,
}

impl Deref for Context {
    type Target = Workload;

    fn deref(&self) -> &Workload {
        &self.workload
    }
}

impl Context {
    /// The variables of the group, and of `task` if there is one.
    pub(super) fn scope(&self, task: Option<&Task>) -> Scope {
        let address = self.services.network.address_of(self.uid());
        self.workload.scope(self.services.attributes.get(), address, task)
    }

    /// To the runner.
    pub(super) fn send(&self, event: Event) {
        self.mailbox.post(Message::Event {
            event,
            from: Some(self.serial),
            saved: None,
        });
    }

    /// Returns once what the runner makes of the event is stored.
    pub(super) async fn send_durably(&self, event: Event) {
        let (saved, ticket) = oneshot::channel();
        self.mailbox.post(Message::Event {
            event,
            from: Some(self.serial),
            saved: Some(saved),
        });
        if let Ok(ticket) = ticket.await {
            self.services.state.stored(ticket).await;
        }
    }

    pub(super) fn record_event(&self, r#type: EventType, reason: &'static str, message: &str) {
        self.services.table.record_event(self.uid(), r#type, reason, message);
    }

    /// Runs one of the job's commands in the attempt `id` of a task. The error says how it failed.
    pub(super) async fn run(
        &self,
        task: usize,
        id: &TaskId,
        command: &[String],
        limit: Duration,
    ) -> Result<(), String> {
        let running = async {
            once_answered(|| {
                self.begin(
                    task,
                    id,
                    ExecOptions {
                        command: command.into(),
                        ..ExecOptions::default()
                    },
                )
            })
            .await?
            .finish(SHOWN_OUTPUT_BYTES)
            .await
        };
        judge(timeout(limit, running).await, limit)
    }

    /// Like [`Self::run`], but a driver that is away or slow does not count against the task: `limit` counts from when the
    /// command has begun, and one that the driver loses is run again.
    pub(super) async fn examine(
        &self,
        task: usize,
        id: &TaskId,
        command: &[String],
        limit: Duration,
    ) -> Result<(), String> {
        let attempt = || async move {
            let options = ExecOptions {
                command: command.into(),
                leaves_nothing: true,
                ..ExecOptions::default()
            };
            let exec = self.begin(task, id, options).await?;
            match timeout(limit, exec.finish(SHOWN_OUTPUT_BYTES)).await {
                Ok(Err(error)) => Err(error),
                outcome => Ok(outcome),
            }
        };
        judge(
            once_answered(attempt).await.unwrap_or_else(|error| Ok(Err(error))),
            limit,
        )
    }

    async fn begin(&self, task: usize, id: &TaskId, options: ExecOptions) -> Result<Exec, DriverError> {
        let command = self.scope(Some(self.task(task))).fill_all(&options.command);
        let beginning = self.services.drivers.exec(id, ExecOptions { command, ..options });
        let silent = |_| DriverError::Unavailable("its driver does not answer".into());
        timeout(DRIVER_PATIENCE, beginning).await.map_err(silent)?
    }
}

/// For a secret or a config map that does not exist. A poststop task keeps its allocation's ports meanwhile.
pub(super) fn longest_wait(task: &Task) -> Option<Duration> {
    (task.lifecycle == Some(Lifecycle::Poststop)).then_some(Duration::from_secs(5))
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
