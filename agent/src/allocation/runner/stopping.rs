//! The stop sequence of a task, and the teardown of the allocation.

use orch_api::EventType::{Normal, Warning};
use orch_api::{Phase, Span, Time};

use super::Runner;
use super::starting::Slot;
use crate::allocation::halt::{Purpose, Stage};
use crate::allocation::mailbox::Notice;
use crate::allocation::{Record, launch};
use crate::drivers::DriverError;
use crate::error::chain;
use crate::templates::may_read_secrets;

impl Runner {
    pub(super) fn halt(&mut self, index: usize, purpose: Purpose, now: Time) {
        if !self.record.tasks[index].is_up() {
            return;
        }
        self.record.halt(index, purpose.clone(), now);
        match purpose {
            // Its reason is stored already.
            Purpose::End => return self.tell_of(index, Normal, "Stopping", "is being stopped"),
            Purpose::Restart => self.tell_of(index, Normal, "Restarting", "is being restarted on request"),
            Purpose::Failure(reason) => self.tell_of(index, Warning, "Restarting", &reason),
        }
        self.save();
    }

    pub(super) async fn advance(&mut self, index: usize, now: Time) -> Result<(), String> {
        let (id, context) = (self.record.process_id(index), self.context.clone());
        let policy = context.as_ref().map(|context| context.task(index).stop.clone()).unwrap_or_default();
        let next = match (self.record.tasks[index].halt.as_ref().map(|halt| halt.stage), context) {
            (Some(Stage::Leaving), _) => Stage::DelayingUntil(now + policy.delay.0),
            (Some(Stage::DelayingUntil(_)), Some(context)) if !policy.command.is_empty() => {
                self.tell_of(index, Normal, "StopCommand", "runs its stop command");
                let chore = context.clone().spawn(async move {
                    if let Err(cause) = context.run(index, &id, &policy.command, policy.timeout.0).await {
                        context.tell(
                            Warning,
                            "StopCommandFailed",
                            &format!("task {}: {cause}", context.task(index).name),
                        );
                    }
                    context.mailbox.post(Notice::Drained(index));
                });
                self.slots[index] = Slot::Draining { _chore: chore };
                Stage::Commanding
            }
            _ => match self
                .agent
                .drivers
                .stop(&id, launch::stop_policy(&policy, self.agent.drivers.inspect(&id).stop_signal))
                .await
            {
                Ok(()) | Err(DriverError::NotRunning) => Stage::Signalled,
                Err(error) => return Err(format!("cannot stop a task: {}", chain(&error))),
            },
        };
        self.record.tasks[index].halt.iter_mut().for_each(|halt| halt.stage = next);
        // So that a restart of the agent repeats neither of these.
        if next == Stage::Commanding || policy.delay > Span::default() {
            self.jot();
        }
        Ok(())
    }

    pub(super) async fn finish(&mut self) -> Result<(), String> {
        match self.release().await {
            Err(error) if error.is_transient() => return Err(format!("cannot free its network: {}", chain(&error))),
            // It is tried again before the folder is removed.
            Err(error) => self.tell(Warning, "ReleaseFailed", &chain(&error)),
            Ok(()) => {}
        }
        // Before the finish, as that can be stored only once there is room.
        if self.is_overgrown
            && let Err(error) = self.agent.folders.remove(self.record.assignment.uid).await
        {
            self.tell(Warning, "ReleaseFailed", &format!("cannot remove its files: {error}"));
        }
        self.change(Record::finish);
        if let Some((Phase::Failed, cause)) = &self.record.ending {
            self.tell(Warning, "Failed", cause);
        }
        Ok(())
    }

    /// Gives back all but the folder. It can be repeated, and copes with a setup that never ran.
    async fn release(&self) -> Result<(), DriverError> {
        let uid = self.record.assignment.uid;
        self.erase_secrets().await;
        if !self.record.assignment.spec.csi_plugins.is_empty() {
            self.agent.volumes.remove_sockets(uid).await;
        }
        self.agent.drivers.release(uid).await
    }

    /// A task can leave what cannot be removed, and must not keep its allocation from finishing by that.
    pub(super) async fn erase_secrets(&self) {
        let rendered = self.context.iter().flat_map(|context| {
            context.group().tasks.iter().filter(|task| may_read_secrets(task)).map(|task| {
                let scope = context.scope(Some(task));
                (
                    task.name.to_string(),
                    task.templates.iter().map(|one| scope.fill_own_path(&one.destination)).collect(),
                )
            })
        });
        let elsewhere = (!self.agent.machine.host.keep_rendered_secrets).then_some(rendered.collect());
        if let Err(error) = self.agent.folders.erase_secrets(self.record.assignment.uid, elsewhere).await {
            self.tell(Warning, "ReleaseFailed", &format!("cannot erase its secrets: {error}"));
        }
    }

    /// The record goes after the folder, so that a crash leaves no folder that nothing knows of.
    pub(super) async fn remove(&mut self) -> bool {
        let uid = self.record.assignment.uid;
        let removal = async {
            self.release().await.map_err(|error| chain(&error))?;
            self.agent.folders.remove(uid).await.map_err(|error| error.to_string())
        };
        if let Err(cause) = removal.await {
            tracing::warn!("cannot remove the folder of {}: {cause}", self.record.assignment.key);
            return false;
        }
        for id in std::mem::take(&mut self.spent) {
            self.agent.state.stored(self.ticket).await;
            self.agent.drivers.forget(&id).await;
        }
        let mut book = self.agent.ledger.book();
        book.retire(uid).then(|| self.agent.state.remove(uid)).is_some()
    }
}
