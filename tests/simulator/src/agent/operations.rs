//! The operations that run beside a runner.

use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::inputs::InputTracker;
use orch_agent_core::{CheckMonitor, Event, Fetch, Operation, TaskId, VersionKey, Workload};
use orch_api::{Prefetch, Time};

use super::csi;
use super::inputs::Following;
use super::services::Surroundings;
use super::starting::{Prepared, Preparing, Starting};
use super::traffic::{Draining, Opening};
use crate::clock::{NEVER, milliseconds, seconds};
use crate::workload::Happening;

pub(super) enum Work {
    Preparing(Box<Preparing>),
    Starting(Box<Starting>),
    Following(Box<Following>),
    Checking(Checking),
    Opening(Opening),
    Draining(Draining),
    Prefetching(VersionKey),
    ServingPlugin(usize),
    /// It has only this to say, when it is due.
    Pending(Option<Event>),
}

pub(super) struct Checking {
    check: usize,
    attempt: TaskId,
    monitor: CheckMonitor,
    /// What the wall clock would have shown at the beginning of the history, when the operation began.
    origin: Time,
}

pub(super) struct Running {
    pub(super) work: Work,
    pub(super) due_at: Duration,
    workload: Arc<Workload>,
}

impl Running {
    /// `before` is the operation that this one replaces.
    pub(super) fn begin(
        operation: Operation,
        workload: Arc<Workload>,
        before: Option<Self>,
        around: &mut Surroundings,
    ) -> Self {
        let now = around.environment.now;
        let prepared = match before.map(|before| before.work) {
            Some(Work::Preparing(preparing)) => Some(preparing.prepared),
            Some(Work::Starting(starting)) => Some(starting.prepared),
            _ => None,
        };
        let mut due_at = now;
        let work = match operation {
            Operation::Prepare(order) => Work::Preparing(Preparing::new(order, &workload, around).into()),
            Operation::Launch(order) => Work::Starting(Starting::new(order, prepared.unwrap_or_default(), now).into()),
            Operation::FollowInputs { task, attempt } => {
                let tracker = prepared.map_or_else(
                    || InputTracker::new(workload.job_type().is_batch()),
                    |Prepared { tracker, .. }| tracker,
                );
                Work::Following(Following::new(task, attempt, tracker).into())
            }
            Operation::RunStopCommand { task, .. } => {
                due_at = around.environment.within(seconds(1));
                Work::Pending(Some(Event::StopCommandEnded { task, outcome: Ok(()) }))
            }
            Operation::Check {
                check,
                attempt,
                monitor,
                ..
            } => Work::Checking(Checking {
                check,
                attempt,
                monitor,
                origin: around.clocks().wall - now,
            }),
            Operation::ProbeNewPort { service, .. } => Work::Pending(Some(Event::NewPortAnswers { service })),
            Operation::AwaitListening => Work::Opening(Opening::new(now)),
            Operation::Drain { patience } => Work::Draining(Draining::new(&workload, patience, around)),
            Operation::ProbePlugin { task } => {
                due_at = around.environment.within(milliseconds(300));
                Work::ServingPlugin(task)
            }
            Operation::Prefetch { version, .. } => {
                due_at = around.environment.within(seconds(2));
                Work::Prefetching(version)
            }
        };
        Self { work, due_at, workload }
    }

    /// Adds what it has to tell its runner to `events`.
    pub(super) fn poll(&mut self, is_stored: bool, events: &mut Vec<Event>, around: &mut Surroundings) {
        let workload = &self.workload;
        let now = around.environment.now;
        self.due_at = match &mut self.work {
            // These three wait for more than the time.
            Work::Preparing(preparing) => preparing.poll(workload, events, around),
            Work::Starting(starting) => starting.poll(workload, events, around),
            Work::Following(following) => following.poll(workload, is_stored, events, around),
            _ if now < self.due_at => return,
            Work::Checking(checking) => checking.probe(workload, events, around),
            Work::Opening(opening) => opening.poll(workload.uid(), events, around),
            Work::Draining(draining) => draining.poll(workload.uid(), events, around),
            Work::Prefetching(key) => match around.services.version(key) {
                Fetch::Done(_) if now >= around.host.faults.docker_away => {
                    events.push(Event::Prefetched(Prefetch {
                        version: key.object.name.to_string(),
                        failure: String::new(),
                    }));
                    NEVER
                }
                _ => now + milliseconds(500),
            },
            Work::ServingPlugin(task) => {
                let status = csi::plugin_status(workload, *task, around);
                around.services.plugins.insert(workload.uid(), status);
                NEVER
            }
            Work::Pending(event) => {
                events.extend(event.take());
                NEVER
            }
        };
    }
}

impl Checking {
    /// Returns when it is due again.
    fn probe(&mut self, workload: &Arc<Workload>, events: &mut Vec<Event>, around: &mut Surroundings) -> Duration {
        let now = around.environment.now;
        let check = &workload.group().checks[self.check];
        let process = around.host.kernel.processes.get(&self.attempt);
        if !check.command.is_empty()
            && process.is_some_and(|process| around.host.is_driver_away(process.run.spec(), now))
        {
            return now + seconds(1);
        }
        if process.is_some_and(|process| process.is_sick(check)) {
            around.environment.happenings.push(Happening::IsSick(workload.clone()));
        }
        let result = if process.is_some_and(|process| process.passes(check, now)) {
            Ok(())
        } else {
            Err("it does not answer".into())
        };
        let probed = self.monitor.probed(check, result, self.origin + now);
        events.extend(probed.events);
        now + probed.pause
    }
}
