//! Watches and ends the process tasks of this agent that its supervisor does not have.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use orch_supervisor::{Abandoned, Exit, Hierarchy, Outcome, Signal, StopPolicy, StoppedBy, Task, TaskId};
use parking_lot::Mutex;

use crate::drivers::DriverError;

/// Only a parent is told when a process ends.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct AbandonedTasks(Mutex<HashMap<TaskId, Watched>>);

struct Watched {
    process: Abandoned,
    stopping: Option<Stopping>,
}

#[derive(Clone, Copy)]
struct Stopping {
    since: Instant,
    timeout: Duration,
}

pub(super) enum Forgotten {
    /// It is not one of these.
    Unknown,
    OthersRemain,
    WasLast,
}

impl AbandonedTasks {
    /// Of two with one id, the first counts. Blocks.
    pub(super) fn new(all: impl Iterator<Item = Abandoned>, cgroups: Option<&Hierarchy>) -> Self {
        let mut watched = HashMap::new();
        for process in all {
            if process.task.exit.is_some() || process.anything_remains(cgroups) {
                watched.entry(process.task.id.clone()).or_insert(Watched {
                    process,
                    stopping: None,
                });
            } else {
                // For its empty cgroup.
                process.kill(cgroups);
            }
        }
        Self(Mutex::new(watched))
    }

    pub(super) fn list(&self) -> Vec<Task> {
        self.0
            .lock()
            .values()
            .map(|watched| watched.process.task.clone())
            .collect()
    }

    pub(super) fn get(&self, id: &TaskId) -> Option<Abandoned> {
        self.0.lock().get(id).map(|watched| watched.process.clone())
    }

    /// None if it is not one of these.
    pub(super) fn stop(&self, id: &TaskId, policy: StopPolicy) -> Option<()> {
        let mut all = self.0.lock();
        let watched = all.get_mut(id)?;
        if watched.stopping.is_none() {
            watched.stopping = Some(Stopping {
                since: Instant::now(),
                timeout: policy.timeout,
            });
            watched.process.tell_to_stop(policy.signal);
        }
        Some(())
    }

    pub(super) fn signal(&self, id: &TaskId, signal: Signal) -> Option<Result<(), DriverError>> {
        Some(
            self.get(id)?
                .signal(signal)
                .map_err(DriverError::system("signal the task")),
        )
    }

    pub(super) fn forget(&self, id: &TaskId) -> Forgotten {
        let mut all = self.0.lock();
        match all.remove(id) {
            None => Forgotten::Unknown,
            Some(_) if all.is_empty() => Forgotten::WasLast,
            Some(_) => Forgotten::OthersRemain,
        }
    }

    /// Kills what is due, and returns the tasks that have now ended. None if none was left to. Blocks.
    pub(super) fn poll(&self, cgroups: Option<&Hierarchy>) -> Option<Vec<TaskId>> {
        let running: Vec<_> = {
            let all = self.0.lock();
            let running = all.values().filter(|watched| watched.process.task.exit.is_none());
            running
                .map(|watched| (watched.process.clone(), watched.stopping))
                .collect()
        };
        let mut ended = Vec::new();
        for (process, stopping) in &running {
            let is_overdue = stopping.is_some_and(|Stopping { since, timeout }| since.elapsed() >= timeout);
            if (is_overdue || !process.main_process_runs())
                && process.kill(cgroups)
                && let Some(watched) = self.0.lock().get_mut(&process.task.id)
            {
                let stopped_by = watched.stopping.map(|_| StoppedBy::Agent);
                watched.process.task.exit = Some(Exit {
                    stopped_by,
                    ..Exit::new(Outcome::Lost, jiff::Timestamp::now())
                });
                ended.push(process.task.id.clone());
            }
        }
        (!running.is_empty()).then_some(ended)
    }
}
