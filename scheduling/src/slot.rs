//! A slot is one index of one group. This judges what the allocations in it amount to.

use std::time::Duration;

use orch_api::{Allocation, Phase, ReplacementState, TaskState, Time};

pub(crate) const UPDATED: &str = "Updated";
pub(crate) const JOB_DELETED: &str = "JobDeleted";
/// A broken version usually runs for a moment first, so an update goes on only once an instance has lasted this long.
const PROBATION: Duration = Duration::from_secs(1);

/// An allocation, and how what it runs compares with the job as it is now.
#[derive(Clone, Copy)]
pub(crate) struct Instance<'a> {
    pub(crate) allocation: &'a Allocation,
    pub(crate) same_tasks: bool,
    pub(crate) same_policies: bool,
}

impl Instance<'_> {
    fn phase(&self) -> Phase {
        self.allocation.status.phase
    }

    /// How much longer its tasks must stay up. A start far in the future is the node's clock, and holds nothing up.
    pub(crate) fn probation_left(&self, now: Time) -> Option<Duration> {
        let started_at = self.allocation.status.tasks.iter().filter_map(|task| task.started_at).max()?;
        Some((started_at + PROBATION).since(now)).filter(|left| !left.is_zero() && *left <= 10 * PROBATION)
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.phase() == Phase::Running
            && self.allocation.status.tasks.iter().all(|task| task.state != TaskState::Waiting)
    }
}

pub(crate) enum Verdict<'a> {
    /// A batch instance has succeeded.
    Done,
    /// The one allocation that the slot keeps.
    Filled(Instance<'a>),
    /// It needs an allocation, in place of this one if there was one.
    Vacant(Option<&'a Allocation>),
    /// This failed or fell silent, and is not due for replacement.
    Waiting(&'a Allocation),
    /// This must end first, since the group never runs twice.
    Vacating(&'a Allocation),
}

/// Oldest first.
#[derive(Default)]
pub(crate) struct Slot<'a>(pub(crate) Vec<Instance<'a>>);

impl<'a> Slot<'a> {
    fn wanted(&self) -> impl DoubleEndedIterator<Item = Instance<'a>> {
        self.0.iter().copied().filter(|instance| instance.allocation.is_wanted())
    }

    pub(crate) fn judge(&self, is_batch: bool, may_overlap: bool) -> Verdict<'a> {
        if is_batch && self.wanted().any(|one| one.same_tasks && one.phase() == Phase::Succeeded) {
            return Verdict::Done;
        }
        // When a silent node returns, the original survives unless its replacement already runs.
        let running = self.wanted().rfind(|one| one.phase() == Phase::Running);
        if let Some(keeper) = running.or_else(|| self.wanted().find(|one| one.phase() == Phase::Pending)) {
            return Verdict::Filled(keeper);
        }
        // A new version is worth trying at once, however the old one failed.
        let is_due = |one: &Instance| {
            one.allocation.replacement_state() == Some(ReplacementState::Due)
                || (one.phase().is_finished() && !one.same_tasks)
        };
        let unfinished = self.0.iter().find(|one| !one.phase().is_finished());
        match (self.wanted().rfind(|one| !is_due(one)), unfinished) {
            (Some(waiting), _) => Verdict::Waiting(waiting.allocation),
            (None, Some(unfinished)) if !may_overlap => Verdict::Vacating(unfinished.allocation),
            _ => Verdict::Vacant(self.wanted().next_back().or(self.0.last().copied()).map(|one| one.allocation)),
        }
    }

    /// The wanted allocations that the verdict leaves no use for.
    pub(crate) fn surplus(&self, verdict: &Verdict) -> impl Iterator<Item = &'a Allocation> {
        let is_surplus = move |one: &Instance| match verdict {
            Verdict::Done => one.phase() != Phase::Succeeded,
            Verdict::Filled(keeper) => match one.phase() {
                _ if std::ptr::eq(one.allocation, keeper.allocation) => false,
                // It may yet turn out to be the only copy that runs.
                Phase::Unknown => false,
                Phase::Lost => keeper.phase() == Phase::Running,
                _ => true,
            },
            _ => false,
        };
        self.wanted().filter(is_surplus).map(|one| one.allocation)
    }

    /// Whether the new version has taken this slot out of service, which makes an update of the others wait.
    pub(crate) fn is_disrupted(&self, verdict: &Verdict) -> bool {
        match verdict {
            Verdict::Done => false,
            Verdict::Filled(keeper) => keeper.same_tasks && !keeper.is_healthy(),
            _ => self.0.last().is_some_and(|last| match last.allocation.is_wanted() {
                true => last.same_tasks && last.phase().is_finished(),
                false => last.allocation.spec.stop_reason == UPDATED,
            }),
        }
    }

    pub(crate) fn next_sequence(&self) -> u32 {
        self.0.last().map_or(0, |last| last.allocation.spec.sequence.saturating_add(1))
    }
}
