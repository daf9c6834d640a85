//! A slot is the place of one instance: an index of a group, or a node. This says what its allocations amount to.

use orch_api::{Allocation, Group, Outcome, Phase, StopReason};

use super::instance::{Drift, Instance};
use crate::nodes::state::NodeId;

/// Whether an instance and its successor may run at once.
#[derive(Clone, Copy)]
pub(crate) struct OverlapRules {
    pub(crate) is_batch: bool,
    /// An instance must have ended before its successor starts.
    pub(crate) is_exclusive: bool,
    /// Even one that is merely in doubt must.
    pub(crate) never_runs_twice: bool,
}

impl OverlapRules {
    pub(crate) fn may_overlap(self, old: &Instance) -> bool {
        !(self.is_exclusive || self.never_runs_twice || old.group.is_some_and(Group::is_exclusive))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum SlotState<'a> {
    /// Batch work has ended for good.
    Done(Outcome),
    /// The allocation that serves, and the one that is to take over once it is healthy. That one may have failed,
    /// or its node be held.
    Filled {
        serving: Instance<'a>,
        successor: Option<Instance<'a>>,
    },
    /// It needs an allocation, in place of this one if there was one.
    Vacant(Option<Instance<'a>>),
    /// This failed or fell silent, and is not due for replacement.
    Waiting(Instance<'a>),
    /// This must end first.
    Vacating(Instance<'a>),
}

impl SlotState<'_> {
    pub(crate) fn is_in_service(&self) -> bool {
        matches!(self, Self::Filled { serving, .. } if serving.is_available())
    }
}

/// Wanted allocations that have no slot, with the reason.
pub(crate) type Unwanted<'a> = Vec<(&'a Allocation, StopReason)>;

pub(crate) struct Slot<'a> {
    pub(crate) index: u32,
    /// For a job that runs on every node.
    pub(crate) node: Option<NodeId>,
    /// That node takes nothing new, so what is there is left as it is.
    pub(crate) is_frozen: bool,
    /// It is frozen only until its node has reported, or is given up.
    pub(crate) is_in_doubt: bool,
    /// It stands beside the ordinary slot of its index until the rollout is promoted.
    pub(crate) is_canary: bool,
    /// The substitute that a canary is beside. Its index differs, so only the canary's `replaces` keeps the two
    /// together.
    pub(crate) beside: Option<Instance<'a>>,
    pub(crate) next_sequence: u32,
    /// Oldest first.
    pub(crate) instances: Vec<Instance<'a>>,
    /// Of batch work, by the job's records or any of the slot's allocations.
    pub(crate) outcome: Option<Outcome>,
}

impl<'a> Slot<'a> {
    pub(crate) fn new(index: u32, instances: Vec<Instance<'a>>) -> Self {
        Self {
            index,
            node: None,
            is_frozen: false,
            is_in_doubt: false,
            is_canary: false,
            beside: None,
            next_sequence: instances
                .last()
                .map_or(0, |last| last.allocation.spec.sequence.saturating_add(1)),
            outcome: instances.iter().filter_map(|one| one.outcome).max(),
            instances,
        }
    }

    pub(crate) fn with_recorded(self, recorded: Option<Outcome>) -> Self {
        Self {
            outcome: self.outcome.max(recorded),
            ..self
        }
    }

    pub(crate) fn has_wanted(&self) -> bool {
        self.wanted().next().is_some()
    }

    pub(crate) fn has_available(&self) -> bool {
        self.wanted().any(|one| one.is_available())
    }

    /// Whether it is between an instance that was updated or evicted and its successor.
    pub(crate) fn awaits_successor(&self) -> bool {
        self.was_vacated_as(StopReason::Updated) || self.was_vacated_as(StopReason::Evicted)
    }

    pub(crate) fn wanted(&self) -> impl DoubleEndedIterator<Item = Instance<'a>> + Clone {
        self.instances.iter().copied().filter(Instance::is_wanted)
    }

    pub(crate) fn state(&self, rules: OverlapRules) -> SlotState<'a> {
        // An allocation that is still wanted says more about a failure.
        if let Some(outcome) = self.outcome
            && (outcome == Outcome::Succeeded || !self.has_wanted())
        {
            return SlotState::Done(outcome);
        }
        let live = || self.wanted().filter(Instance::is_live);
        if let Some(serving) = live().max_by_key(Instance::merit) {
            let is_better = |one: &Instance| one.drift < serving.drift && rules.may_overlap(&serving);
            let has_failed = |one: &Instance| {
                one.phase().is_finished() && one.allocation.spec.sequence > serving.allocation.spec.sequence
            };
            let starting = live().filter(is_better).max_by_key(Instance::merit);
            // One whose node is held most likely runs, and a second would only have it stopped.
            let stalled = || {
                self.wanted()
                    .filter(is_better)
                    .rfind(|one| has_failed(one) || one.is_held())
            };
            let successor = starting.or_else(stalled);
            return SlotState::Filled { serving, successor };
        }
        let is_in_the_way = |one: &&Instance| match one.phase() {
            phase if phase.is_finished() || (phase.is_in_doubt() && one.allocation.is_written_off()) => false,
            // That its node is silent may be the control plane's own fault, and says nothing about whether it has
            // stopped.
            _ if one.is_held() && !one.is_wanted() => !rules.may_overlap(one),
            phase if phase.is_in_doubt() => rules.never_runs_twice,
            // Batch work that is told to stop may yet turn out to have succeeded.
            _ => !rules.may_overlap(one) || (rules.is_batch && one.is_current),
        };
        // One that ended on an outdated version is left for the rollout, which need not wait for it to be due.
        let may_go = |one: &Instance| one.is_due() || (one.phase().is_finished() && one.drift == Drift::Outdated);
        let waiting = self.wanted().rfind(|one| !may_go(one));
        match (waiting, self.instances.iter().find(is_in_the_way)) {
            (Some(waiting), _) => SlotState::Waiting(waiting),
            (None, Some(unfinished)) => SlotState::Vacating(*unfinished),
            _ => SlotState::Vacant(self.wanted().next_back().or(self.instances.last().copied())),
        }
    }

    /// The wanted allocations that the state leaves no use for.
    pub(crate) fn surplus(&self, state: SlotState) -> impl Iterator<Item = Instance<'a>> {
        let is_surplus = move |one: &Instance| match state {
            SlotState::Done(_) => one.outcome.is_none(),
            SlotState::Filled { serving, successor } => match one.phase() {
                _ if successor
                    .iter()
                    .chain([&serving])
                    .any(|kept| std::ptr::eq(kept.allocation, one.allocation)) =>
                {
                    false
                }
                // It may yet turn out to be the only copy that runs.
                Phase::Unknown => false,
                Phase::Lost => serving.phase() == Phase::Running,
                _ => true,
            },
            _ => false,
        };
        self.wanted().filter(is_surplus)
    }

    /// Whether its last instance was stopped ahead of a successor that has yet to be placed.
    pub(crate) fn was_vacated_as(&self, reason: StopReason) -> bool {
        // A successor that was called off is later than the instance that went on serving.
        let last = self
            .instances
            .iter()
            .rfind(|one| !one.was_stopped_as(StopReason::Superseded));
        last.is_some_and(|last| last.was_stopped_as(reason)) && self.wanted().next().is_none()
    }
}
