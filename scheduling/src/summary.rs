//! A job's status: its counts, and the reason for whatever it waits on.

use orch_api::{Allocation, ConditionType, Group, Job, JobStatus, JobType, Phase, ReplacementState};

use crate::slot::Verdict;

/// What keeps a job from being ready, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Wait {
    Failed,
    Blocked,
    Disconnected,
    Rescheduling,
    Restarting,
    Starting,
    Updating,
}

#[derive(Default)]
pub(crate) struct Summary {
    succeeded: u32,
    failed: u32,
    wait: Option<(Wait, String)>,
}

/// The allocation's name, and what it or its tasks have to say.
fn account(allocation: &Allocation, what: &str) -> String {
    let status = &allocation.status;
    let mut messages = std::iter::once(&status.message).chain(status.tasks.iter().map(|task| &task.message));
    let cause = messages.find(|message| !message.is_empty()).map(|message| format!(": {message}")).unwrap_or_default();
    format!("{} on {} {what}{cause}", allocation.metadata.name, allocation.spec.node_name)
}

impl Summary {
    fn note(&mut self, wait: Wait, message: impl FnOnce() -> String) {
        if self.wait.as_ref().is_none_or(|(noted, _)| wait < *noted) {
            self.wait = Some((wait, message()));
        }
    }

    pub(crate) fn count(&mut self, verdict: &Verdict) {
        match *verdict {
            Verdict::Done => self.succeeded += 1,
            Verdict::Vacant(_) => {}
            Verdict::Filled(keeper) => match keeper.allocation.status.phase {
                Phase::Pending => self.note(Wait::Starting, || account(keeper.allocation, "is starting")),
                _ if !keeper.is_healthy() => {
                    self.note(Wait::Restarting, || account(keeper.allocation, "is restarting"))
                }
                _ if !keeper.same_tasks => {
                    self.note(Wait::Updating, || account(keeper.allocation, "runs an older version"))
                }
                _ => {}
            },
            Verdict::Waiting(allocation) | Verdict::Vacating(allocation) => self.count_waiting(allocation),
        }
    }

    fn count_waiting(&mut self, allocation: &Allocation) {
        let phase = allocation.status.phase;
        let due_at = allocation.status.replacement.as_ref().and_then(|replacement| replacement.due_at);
        let (wait, what) = match allocation.replacement_state() {
            Some(ReplacementState::Exhausted) => {
                self.failed += 1;
                (Wait::Failed, "failed, and has no reschedule attempts left".into())
            }
            Some(ReplacementState::Forbidden) => {
                let command = format!(
                    "orchctl delete allocation {} -n {}",
                    allocation.metadata.name, allocation.metadata.namespace
                );
                (
                    Wait::Disconnected,
                    format!("may still run and must not run twice (if its node is off, run `{command}`)"),
                )
            }
            _ if phase.is_in_doubt() => (Wait::Disconnected, "may still run and is not replaced yet".into()),
            _ if phase.is_finished() => {
                let when = due_at.map(|due_at| format!(" at {}", due_at.whole_seconds())).unwrap_or_default();
                (Wait::Rescheduling, format!("failed, and will be replaced{when}"))
            }
            _ => (Wait::Updating, "must stop before its successor starts".into()),
        };
        self.note(wait, || account(allocation, &what));
    }

    pub(crate) fn blocked(&mut self, group: &Group, unplaced: usize, why: &str) {
        self.note(Wait::Blocked, || format!("{unplaced} of {} in group {} not placed: {why}", group.count, group.name));
    }

    pub(crate) fn status(&self, job: &Job, allocations: &[&Allocation], now: orch_api::Time) -> JobStatus {
        let count = |phases: &[Phase]| {
            allocations.iter().filter(|one| one.is_wanted() && phases.contains(&one.status.phase)).count() as u32
        };
        let is_over = job.spec.r#type == JobType::Batch && u64::from(self.succeeded + self.failed) == job.spec.count();
        let (reason, message) = match &self.wait {
            Some((wait, message)) => (format!("{wait:?}"), message.as_str()),
            None => (String::from(if is_over { "Complete" } else { "Running" }), ""),
        };
        let mut conditions = job.status.conditions.clone();
        conditions.set(ConditionType::Ready, self.wait.is_none(), &reason, message, now);
        for (r#type, holds) in [
            (ConditionType::Stalled, self.failed > 0),
            (ConditionType::Complete, is_over && self.failed == 0),
            (ConditionType::Failed, is_over && self.failed > 0),
        ] {
            if holds { conditions.set(r#type, true, &reason, message, now) } else { conditions.remove(r#type) }
        }
        JobStatus {
            observed_generation: job.metadata.generation,
            placed: count(&[Phase::Pending, Phase::Running, Phase::Unknown]),
            running: count(&[Phase::Running]),
            succeeded: self.succeeded,
            failed: self.failed,
            conditions,
            ..job.status.clone()
        }
    }
}
