//! Carries out one allocation's steps. Each pass starts from the record, so a restart needs no path of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use orch_api::{Group, Phase, TaskState, Time};
use orch_supervisor::{Task, TaskId};
use tokio::sync::{Notify, watch};

use super::launch;
use super::record::{Record, Rules, TaskRecord, time_of};
use super::step::{Facts, Step, Storage, decide, may_report_finish};
use crate::agent::Agent;
use crate::drivers::DriverError;
use crate::error::chain;
use crate::ledger::{Arrival, Assignment};
use crate::state::Ticket;
use crate::versions::{Fetch, Version, VersionKey, Versions};

const SUPERVISOR_RETRY: Duration = Duration::from_millis(250);
const REMOVAL_RETRY: Duration = Duration::from_secs(60);

pub(crate) struct Runner {
    agent: Arc<Agent>,
    record: Record,
    wake: Arc<Notify>,
    /// The version that the record names.
    version: Option<Arc<Version>>,
    /// The version that the cluster names.
    wanted: (VersionKey, watch::Receiver<Fetch>),
    /// Of the record's latest change.
    ticket: Ticket,
    /// Ended processes, which the supervisor must keep until their exits are stored.
    spent: Vec<TaskId>,
}

impl Runner {
    pub(crate) fn admit(agent: Arc<Agent>, arrival: Arrival) -> Self {
        let Arrival { assignment, in_doubt, wake } = arrival;
        let record =
            Record { assignment, awaiting_word: in_doubt, boot: agent.machine.boot.clone(), ..Record::default() };
        Self::new(agent, record, None, wake)
    }

    /// Takes the allocation's processes out of `found`.
    pub(crate) fn restore(
        agent: Arc<Agent>,
        record: Record,
        version: Option<Arc<Version>>,
        found: &mut HashMap<TaskId, Task>,
    ) -> Self {
        let wake = agent.ledger.book().admit(record.assignment.clone());
        let mut runner = Self::new(agent, record, version, wake);
        let before = runner.record.clone();
        let replaceable = rules(&runner.version, &runner.record).is_none_or(|rules| rules.replaceable);
        runner.record.resume(found, &runner.agent.machine.boot, replaceable);
        if runner.record != before {
            runner.save();
        }
        runner
    }

    fn new(agent: Arc<Agent>, record: Record, version: Option<Arc<Version>>, wake: Arc<Notify>) -> Self {
        let key = version.as_ref().map_or_else(|| record.assignment.version_key(), |version| version.key.clone());
        let fetch = if version.is_none() && record.assignment.stop.is_some() {
            watch::channel(Fetch::UnderWay).1
        } else {
            Versions::hold(&agent, &key, version.clone())
        };
        Self { agent, record, wake, version, wanted: (key, fetch), ticket: Ticket::default(), spent: Vec::new() }
    }

    /// Returns when nothing of the allocation is left on this node.
    pub(crate) async fn run(mut self) {
        let uid = self.record.assignment.uid;
        let mut durability = self.agent.state.durability();
        loop {
            let Some(word) = self.agent.ledger.book().word(uid) else { return };
            self.take_orders(word.assignment);
            let fetch_failure = self.take_version();
            self.collect_exits();
            let (storage, storage_failure) = match &*durability.borrow_and_update() {
                durability if durability.reached >= self.ticket => (Storage::Stored, None),
                durability => match &durability.failure {
                    Some(cause) => (Storage::Failing, Some(format!("the node cannot store its state: {cause}"))),
                    None => (Storage::UnderWay, None),
                },
            };
            let is_blank = self.record.version.is_none() && self.record.ending.is_none();
            let is_new = self.record.ending.is_none()
                && self.record.tasks.iter().all(|task| task.status.started_at.is_none() && task.due.is_none());
            let predecessor = is_new.then(|| self.agent.ledger.book().predecessor(&self.record.assignment)).flatten();
            let awaited = predecessor.as_ref().map(|(key, _)| format!("waiting for {} to end", key.name));
            let obstacle = storage_failure.or(fetch_failure.filter(|_| is_blank)).or(awaited);
            let report = self.record.report(may_report_finish(&self.record, storage), obstacle.as_deref());
            let echoed = word.shown.as_deref() == Some(&report);
            let facts =
                Facts { now: Time::now(), storage, echoed, disowned: word.disowned, preceded: predecessor.is_some() };

            // The larger futures are boxed, so that an allocation at rest holds little memory.
            let mut patience = match decide(&self.record, facts) {
                Step::Start(task) => {
                    Box::pin(self.start(task)).await;
                    continue;
                }
                Step::Proceed => {
                    self.change(|record| record.awaiting_word = false);
                    continue;
                }
                Step::Fail(task) => {
                    self.change(|record| record.fail_for(task));
                    continue;
                }
                Step::Finish => {
                    self.change(Record::finish);
                    continue;
                }
                Step::Stop => Box::pin(self.stop()).await.err().map(|_| SUPERVISOR_RETRY),
                Step::Wait(until) => until.map(|until| until.since(facts.now)),
            };

            // A wait of a moment is not worth a write.
            if obstacle.is_some() || !(is_blank || storage == Storage::UnderWay) {
                self.agent.ledger.book().publish(uid, report);
            }
            if storage == Storage::Stored {
                for id in std::mem::take(&mut self.spent) {
                    Box::pin(self.agent.drivers.forget(&id)).await;
                }
            }
            if word.absent && (self.record.finished || is_blank) {
                if Box::pin(self.remove()).await {
                    return;
                }
                patience = Some(REMOVAL_RETRY);
            }
            let predecessor = predecessor.map(|(_, finished)| Box::pin(finished.cancelled_owned()));
            let timer = patience.map(|patience| Box::pin(tokio::time::sleep(patience)));
            tokio::select! {
                () = self.wake.notified() => {}
                Ok(()) = durability.changed(), if storage != Storage::Stored => {}
                Ok(()) = self.wanted.1.changed() => {}
                Some(()) = futures::future::OptionFuture::from(predecessor) => {}
                Some(()) = futures::future::OptionFuture::from(timer) => {}
            }
        }
    }

    fn change(&mut self, change: impl FnOnce(&mut Record)) {
        change(&mut self.record);
        self.save();
    }

    fn save(&mut self) {
        if self.record.version.is_some() || self.record.ending.is_some() {
            self.ticket = self.agent.state.save(&self.record, self.version.as_deref());
        }
    }

    fn take_orders(&mut self, assignment: Assignment) {
        if self.record.finished {
            return;
        }
        let adopted = assignment.cluster_id != self.record.assignment.cluster_id;
        self.record.assignment = assignment;
        if let (Some(reason), None) = (self.record.assignment.stop.clone(), &self.record.ending) {
            self.change(|record| record.end(Phase::Stopped, reason));
        } else if adopted {
            self.save();
        }
    }

    /// Moves to the version that the cluster names, once that is here. Returns why it is not, if fetching fails.
    fn take_version(&mut self) -> Option<String> {
        let key = self.record.assignment.version_key();
        if self.record.ending.is_some() || self.version.as_ref().is_some_and(|version| version.key == key) {
            return None;
        }
        if self.wanted.0 != key {
            self.wanted = (key.clone(), Versions::hold(&self.agent, &key, None));
        }
        let version = match self.wanted.1.borrow_and_update().clone() {
            Fetch::UnderWay => return None,
            Fetch::Failed(cause) => return Some(cause),
            Fetch::Done(version) => version,
        };
        let record = &mut self.record;
        let tasks = version.spec.group(&record.assignment.spec.group).map_or(&[][..], |group| &group.tasks);
        if record.tasks.is_empty() {
            record.tasks = tasks.iter().map(|task| TaskRecord::new(&task.name)).collect();
        }
        if record.tasks.is_empty() {
            let cause = format!("the job version {} has no group {}", key.object, record.assignment.spec.group);
            self.change(|record| record.end(Phase::Failed, cause));
        } else if record.tasks.iter().all(|ours| tasks.iter().any(|task| task.name == ours.status.name)) {
            self.version = Some(version);
            self.change(|record| record.version = Some(key));
        }
        None
    }

    fn collect_exits(&mut self) {
        for index in 0..self.record.tasks.len() {
            let id = self.record.process_id(index);
            if self.record.tasks[index].is(TaskState::Running)
                && let Some(exit) = self.agent.drivers.exit_of(&id)
                && let Some(rules) = rules(&self.version, &self.record)
            {
                self.record.exited(index, &exit, rules);
                if exit.stopped_by.is_none() && !self.record.tasks[index].succeeded {
                    self.log_failure(index);
                }
                self.spent.push(id);
                self.save();
            }
        }
    }

    /// While the API is away, the agent's log is the only place to see this.
    fn log_failure(&self, index: usize) {
        let status = &self.record.tasks[index].status;
        tracing::info!(allocation = %self.record.assignment.key, "task {} {}", status.name, status.message);
    }

    fn task(&self, index: usize) -> Option<&orch_api::Task> {
        let name = &self.record.tasks[index].status.name;
        group(&self.version, &self.record)?.tasks.iter().find(|task| task.name == *name)
    }

    async fn start(&mut self, index: usize) {
        let (Some(task), Some(rules)) = (self.task(index), rules(&self.version, &self.record)) else {
            return self.change(|record| record.end(Phase::Failed, "the node has lost its job version".into()));
        };
        match self.launch(index, task).await {
            Ok(process) => self.record.started(index, process.pid, time_of(process.started_at)),
            Err(cause) => {
                self.record.failed_to_start(index, &cause, rules, Time::now());
                self.log_failure(index);
                self.save();
            }
        }
    }

    /// Returns only when it is certain whether the process started.
    async fn launch(&self, index: usize, task: &orch_api::Task) -> Result<Task, String> {
        let uid = self.record.assignment.uid;
        let created = self.agent.folders.create(uid, &task.name).await;
        created.map_err(|error| format!("cannot create its folders: {error}"))?;
        let folders = self.agent.folders.task(uid, &task.name);
        self.agent.drivers.prepare(uid, task, &folders).await.map_err(|error| chain(&error))?;
        let group = group(&self.version, &self.record).ok_or("the node has lost its job version")?;
        loop {
            match self.agent.drivers.start(&launch::describe(&self.agent, &self.record, group, index, task)).await {
                Ok(process) => return Ok(process),
                Err(error) if error.is_transient() => {
                    self.agent.ledger.book().publish(uid, self.record.report(false, Some(&error.to_string())));
                    tokio::time::sleep(SUPERVISOR_RETRY).await;
                }
                Err(error) => return Err(chain(&error)),
            }
        }
    }

    /// Stopping a process again changes nothing.
    async fn stop(&self) -> Result<(), DriverError> {
        for index in (0..self.record.tasks.len()).filter(|index| self.record.tasks[*index].is(TaskState::Running)) {
            let policy = self.task(index).map(launch::stop_policy).unwrap_or_default();
            self.agent.drivers.stop(&self.record.process_id(index), policy).await?;
        }
        Ok(())
    }

    /// The record goes after the folder, so that a crash leaves no folder that nothing knows of.
    async fn remove(&mut self) -> bool {
        let uid = self.record.assignment.uid;
        if let Err(error) = self.agent.folders.remove(uid).await {
            tracing::warn!("cannot remove the folder of {}: {error}", self.record.assignment.key);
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

fn group<'a>(version: &'a Option<Arc<Version>>, record: &Record) -> Option<&'a Group> {
    version.as_ref()?.spec.group(&record.assignment.spec.group)
}

fn rules<'a>(version: &'a Option<Arc<Version>>, record: &Record) -> Option<Rules<'a>> {
    let (job_type, group) = (version.as_ref()?.spec.r#type, group(version, record)?);
    Some(Rules { job_type, restart: &group.restart, replaceable: group.disconnect.replace })
}
