//! Tasks of this agent that it has no record of. They run on untouched until the cluster has had its say.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::OptionFuture;
use orch_api::{EventType, Phase, TaskState, Time};
use orch_supervisor::{StopPolicy, Task, TaskId};

use super::{DRIVER_RETRY, LONGEST_POSTSTOP, Runner};
use crate::agent::Agent;
use crate::allocation::found::Finding;
use crate::allocation::halt::Purpose;
use crate::allocation::{Mailbox, Record, launch};
use crate::drivers::task_of;
use crate::ledger::{Assignment, Word};
use crate::versions::{Fetch, Version, Versions};

/// An allocation that is in the ledger, and has no runner yet.
pub(crate) struct Recovery {
    pub agent: Arc<Agent>,
    pub mailbox: Arc<Mailbox>,
    pub assignment: Assignment,
    pub attempts: Vec<Task>,
    /// How they were to be stopped, as far as the roll says.
    pub stops: HashMap<TaskId, StopPolicy>,
}

impl Recovery {
    /// Returns when nothing of the allocation is left on this node.
    pub(crate) async fn run(self) {
        if let Some(runner) = Box::pin(self.settle()).await {
            runner.run().await;
        }
    }

    async fn settle(self) -> Option<Runner> {
        let (Word { assignment, shown, .. }, version) = self.await_word().await?;
        let Agent { drivers, folders, machine, ledger, .. } = &*self.agent;
        let (uid, shown) = (assignment.uid, shown.unwrap_or_default());
        let attempts: Vec<_> = self.attempts.iter().map(|attempt| drivers.refresh(attempt)).collect();
        let is_whole = attempts
            .iter()
            .all(|one| !drivers.inspect(&one.id).is_abandoned && folders.is_whole(uid, task_of(&one.id)));
        let finding = version.as_ref().and_then(|version| {
            let (job_type, group) = (version.spec.r#type, version.spec.group(&assignment.spec.group)?);
            Some(Finding { job_type, group, attempts: &attempts, is_whole, shown: &shown })
        });
        let spent: Vec<_> = attempts.iter().filter(|one| !finding.as_ref().is_some_and(|it| it.keeps(one))).collect();
        let outcome = if spent.iter().any(|one| one.exit.is_none()) { "ends" } else { "adopts" };
        let message = format!("the node had lost its records, and {outcome} the tasks that it found");
        tracing::info!(allocation = %assignment.key, "{message}");
        ledger.book().tell(uid, EventType::Warning, "Found", &message);
        futures::future::join_all(spent.iter().map(|attempt| self.end(attempt, finding.as_ref()))).await;

        let (mut record, now) = (Record { assignment, awaiting_word: true, ..Record::default() }, Time::now());
        record.boot.clone_from(&machine.boot);
        match &finding {
            Some(finding) => {
                finding.fill(&mut record, now, now + LONGEST_POSTSTOP);
                record.version = version.as_ref().map(|version| version.key.clone());
            }
            None => record.end(Phase::Stopped, record.assignment.stop.clone().unwrap_or_default()),
        }
        let version = version.clone().filter(|_| finding.is_some());
        let mut runner = Runner::new(self.agent.clone(), record, version, self.mailbox.clone());
        (0..runner.record.tasks.len()).for_each(|index| runner.note_container(index));
        runner.spent = spent.into_iter().map(|attempt| attempt.id.clone()).collect();
        runner.save();
        Some(runner)
    }

    fn have_ended(&self) -> bool {
        self.attempts.iter().all(|one| self.agent.drivers.exit_of(&one.id).is_some())
    }

    /// With the job version if the cluster has the allocation. Without, its tasks are to end, or have.
    async fn await_word(&self) -> Option<(Word, Option<Arc<Version>>)> {
        let (mut held, mut has_erased) = (None, false);
        loop {
            // No task needs its secrets meanwhile, and the cluster may never want the allocation again.
            if self.have_ended() && !std::mem::replace(&mut has_erased, true) {
                let elsewhere = (!self.agent.machine.host.keep_rendered_secrets).then(HashMap::new);
                // It is repeated, and told of, when the allocation ends.
                let _ = self.agent.folders.erase_secrets(self.assignment.uid, elsewhere).await;
            }
            let word = self.agent.ledger.book().word(self.assignment.uid)?;
            let key = word.shown.as_ref().map(|_| word.assignment.version_key());
            if held.as_ref().map(|(key, _)| key) != key.as_ref() {
                held = key.map(|key| (key.clone(), Versions::hold(&self.agent, &key, None)));
            }
            match held.as_mut().map(|(_, fetch)| fetch.borrow_and_update().clone()) {
                Some(Fetch::Done(version)) => return Some((word, Some(version))),
                Some(Fetch::Failed(_)) | None if word.assignment.stop.is_some() => return Some((word, None)),
                None if word.disowned && self.have_ended() => return Some((word, None)),
                _ => {}
            }
            tokio::select! {
                () = self.mailbox.woken() => {}
                Some(Ok(())) = OptionFuture::from(held.as_mut().map(|(_, fetch)| fetch.changed())) => {}
            }
        }
    }

    /// Returns once nothing of it runs.
    async fn end(&self, attempt: &Task, finding: Option<&Finding<'_>>) {
        let (drivers, id) = (&self.agent.drivers, &attempt.id);
        let task = finding.and_then(|finding| finding.group.tasks.iter().find(|task| task.name == task_of(id)));
        let earlier = || self.stops.get(id).copied().or(drivers.inspect(id).stop).unwrap_or_default();
        let policy = task.map_or_else(earlier, |task| launch::stop_policy(&task.stop, drivers.inspect(id).stop_signal));
        while drivers.exit_of(id).is_none() {
            // Stopping again does no harm, and makes up for a driver that was away.
            let _ = drivers.stop(id, policy).await;
            tokio::time::sleep(DRIVER_RETRY).await;
        }
    }
}

impl Runner {
    /// Keeps the machine's roll true of the tasks that run.
    pub(super) fn align_roll(&mut self) {
        let tasks = self.record.tasks.iter().enumerate().filter(|(_, task)| task.is(TaskState::Running));
        let running: Vec<_> = tasks.map(|(index, task)| (index, task.attempt)).collect();
        let now = (self.record.assignment.cluster_id, running);
        if self.rolled.as_ref() == Some(&now) {
            return;
        }
        let attempts = self
            .context
            .iter()
            .flat_map(|context| now.1.iter().map(|(index, _)| launch::attempt(context, &self.record, *index)));
        if let Err(error) = self.agent.roll.enter(&self.record.assignment, attempts.collect()) {
            tracing::warn!("cannot put {} on the machine's roll of tasks: {error}", self.record.assignment.key);
        }
        self.rolled = Some(now);
    }

    /// Call this while the cluster shows the allocation, so that what is stopped can start again.
    pub(super) fn restart_the_abandoned(&mut self) {
        for index in 0..self.record.tasks.len() {
            let is_up = self.record.ending.is_none() && self.record.tasks[index].is_up();
            if is_up && self.agent.drivers.inspect(&self.record.process_id(index)).is_abandoned {
                self.tell_of(
                    index,
                    EventType::Warning,
                    "Restarting",
                    "has lost its supervisor, and is being restarted",
                );
                self.change(|record| record.halt(index, Purpose::Restart, Time::now()));
            }
        }
    }
}
