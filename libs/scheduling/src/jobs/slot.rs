//! A slot is the place of one instance: an index of a group, or a node. This judges what its allocations amount to.

use std::cmp::Reverse;

use orch_api::{Allocation, Group, Health, NodeName, Outcome, Phase, ReplacementState, StopReason};

/// Keeps an allocation small, however large the cluster in which it fails everywhere.
const MOST_FAILED_NODES: usize = 64;

/// Why an instance should give way to another. One with a lesser flaw may succeed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Flaw {
    None,
    /// It does not run the version that the group is moving to.
    Outdated,
    /// It is evicted, new rules forbid its node, or that cannot start it.
    Misplaced,
}

/// An allocation, and how what it runs compares with the job as it is now.
#[derive(Clone, Copy)]
pub(super) struct Instance<'a> {
    pub(super) allocation: &'a Allocation,
    /// As its version has it. None if it belongs to an earlier job of this name, or to a group that was removed.
    pub(super) group: Option<&'a Group>,
    /// It is of the present run, and has the present version or one that differs in nothing that could break it.
    pub(super) is_current: bool,
    /// It runs the present tasks, but its agent is too old for the present version.
    pub(super) is_behind: bool,
    pub(super) same_policies: bool,
    /// It runs the tasks of the last good version.
    pub(super) is_good: bool,
    /// A secret or config map has changed since it was placed, or last had a turn.
    pub(super) has_old_inputs: bool,
    /// Of batch work that is not to be done again.
    pub(super) outcome: Option<Outcome>,
    /// The generation of its version.
    pub(super) version: u64,
    pub(super) flaw: Flaw,
}

impl<'a> Instance<'a> {
    /// One that is not the group's own, but may be in its way.
    pub(super) fn foreign(allocation: &'a Allocation) -> Self {
        let (group, is_current, is_behind, same_policies, is_good, has_old_inputs, outcome, version) =
            Default::default();
        let flaw = Flaw::None;
        Self {
            allocation,
            group,
            is_current,
            is_behind,
            same_policies,
            is_good,
            has_old_inputs,
            outcome,
            version,
            flaw,
        }
    }

    pub(super) fn phase(&self) -> Phase {
        self.allocation.status.phase
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.allocation.is_wanted() && self.group.is_some()
    }

    pub(super) fn is_live(&self) -> bool {
        self.is_wanted() && matches!(self.phase(), Phase::Pending | Phase::Running)
    }

    pub(super) fn is_available(&self) -> bool {
        self.allocation.is_available()
    }

    /// Its node is silent, and has not been given up.
    pub(super) fn is_held(&self) -> bool {
        self.phase() == Phase::Unknown && self.allocation.status.given_up_at.is_none()
    }

    /// It runs a version that never proved itself, and that a later one has replaced.
    pub(super) fn is_overtaken(&self) -> bool {
        self.flaw == Flaw::Outdated && !self.is_good && !self.is_current
    }

    pub(super) fn is_due(&self) -> bool {
        self.allocation.replacement_state() == Some(ReplacementState::Due) || (self.has_died() && self.has_old_inputs)
    }

    /// One that is wanted and yet has stopped obeyed an order that a restore has undone.
    fn has_died(&self) -> bool {
        self.phase().is_finished() && self.phase() != Phase::Stopped
    }

    /// It has had its chance with what it was last given, and is not healthy.
    pub(super) fn is_broken(&self) -> bool {
        let Allocation { spec, status, .. } = self.allocation;
        let is_judged = self.is_live() && spec.restart_grant <= status.restart_done;
        !self.has_old_inputs && (self.has_died() || (is_judged && status.health == Health::Unhealthy))
    }

    /// It runs, and has yet to prove healthy or sick with what it was last given.
    pub(super) fn awaits_verdict(&self) -> bool {
        let Allocation { spec, status, .. } = self.allocation;
        let is_open = spec.restart_grant > status.restart_done || status.health == Health::Starting;
        self.phase() == Phase::Running && is_open && !self.is_available()
    }

    /// It waits for a turn, or has one that its node has yet to take.
    pub(super) fn asks(&self) -> bool {
        self.allocation.status.restart_request > self.allocation.status.restart_done
    }

    /// It is sick, and what made it so may have been mended since. It may not be running to notice that.
    pub(super) fn may_be_revived(&self) -> bool {
        let status = &self.allocation.status;
        let is_sick = status.health == Health::Unhealthy || (status.crashes.is_some() && !self.is_available());
        self.has_old_inputs && is_sick
    }

    /// The nodes on which its slot has failed in a row, itself included, the latest last.
    pub(super) fn failed_on(&self) -> Vec<NodeName> {
        let Allocation { spec, status, .. } = self.allocation;
        let is_first = status.replacement.as_ref().is_some_and(|replacement| replacement.attempt <= 1);
        let mut nodes = if self.has_died() && is_first { Vec::new() } else { spec.failed_on.clone() };
        if self.has_died() {
            nodes.retain(|node| *node != spec.node_name);
            nodes.push(spec.node_name.clone());
        }
        nodes.split_off(nodes.len().saturating_sub(MOST_FAILED_NODES))
    }

    pub(super) fn was_stopped_as(&self, reason: StopReason) -> bool {
        !self.allocation.is_wanted() && self.allocation.spec.stop_reason == reason
    }

    /// The highest is kept. Between equals, such as when a silent node returns, the original survives unless its
    /// replacement already runs.
    fn merit(&self) -> impl Ord + use<'a> {
        let (is_running, sequence) = (self.phase() == Phase::Running, i64::from(self.allocation.spec.sequence));
        let is_ready = self.is_available() || (is_running && self.allocation.status.ready);
        // A canary that a later apply has overtaken is neither, and was never promoted.
        let is_approved = self.is_current || self.is_good;
        let seniority = if is_running { sequence } else { -sequence };
        (self.is_available(), is_ready, Reverse(self.flaw), is_approved, is_running, seniority)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub(super) is_batch: bool,
    /// An instance must have ended before its successor starts.
    pub(super) is_exclusive: bool,
    /// Even one that is merely in doubt must.
    pub(super) never_runs_twice: bool,
}

impl Rules {
    pub(super) fn may_overlap(self, old: &Instance) -> bool {
        !(self.is_exclusive || self.never_runs_twice || old.group.is_some_and(Group::is_exclusive))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Verdict<'a> {
    /// Batch work has ended for good.
    Done(Outcome),
    /// The allocation that serves, and the one that is to take over once it is healthy. That one may have failed.
    Filled { keeper: Instance<'a>, successor: Option<Instance<'a>> },
    /// It needs an allocation, in place of this one if there was one.
    Vacant(Option<Instance<'a>>),
    /// This failed or fell silent, and is not due for replacement.
    Waiting(Instance<'a>),
    /// This must end first.
    Vacating(Instance<'a>),
}

/// Oldest first.
#[derive(Default)]
pub(super) struct Slot<'a>(pub(super) Vec<Instance<'a>>);

impl<'a> Slot<'a> {
    pub(super) fn wanted(&self) -> impl DoubleEndedIterator<Item = Instance<'a>> + Clone {
        self.0.iter().copied().filter(Instance::is_wanted)
    }

    pub(super) fn judge(&self, rules: Rules) -> Verdict<'a> {
        let live = || self.wanted().filter(Instance::is_live);
        if let Some(keeper) = live().max_by_key(Instance::merit) {
            let is_better = |one: &Instance| one.flaw < keeper.flaw && rules.may_overlap(&keeper);
            let has_failed = |one: &Instance| {
                one.phase().is_finished() && one.allocation.spec.sequence > keeper.allocation.spec.sequence
            };
            let starting = live().filter(is_better).max_by_key(Instance::merit);
            let successor = starting.or_else(|| self.wanted().filter(is_better).rfind(has_failed));
            return Verdict::Filled { keeper, successor };
        }
        let is_in_the_way = |one: &&Instance| match one.phase() {
            phase if phase.is_finished() || (phase.is_in_doubt() && one.allocation.is_written_off()) => false,
            // A hold may be the control plane's own fault, and says nothing about whether it has stopped.
            _ if one.is_held() && !one.is_wanted() => !rules.may_overlap(one),
            phase if phase.is_in_doubt() => rules.never_runs_twice,
            // Batch work that is told to stop may yet turn out to have succeeded.
            _ => !rules.may_overlap(one) || (rules.is_batch && one.is_current),
        };
        // One that ended on an outdated version is left for the rollout, which need not wait for it to be due.
        let may_go = |one: &Instance| one.is_due() || (one.phase().is_finished() && one.flaw == Flaw::Outdated);
        let waiting = self.wanted().rfind(|one| !may_go(one));
        match (waiting, self.0.iter().find(is_in_the_way)) {
            (Some(waiting), _) => Verdict::Waiting(waiting),
            (None, Some(unfinished)) => Verdict::Vacating(*unfinished),
            _ => Verdict::Vacant(self.wanted().next_back().or(self.0.last().copied())),
        }
    }

    /// The wanted allocations that the verdict leaves no use for.
    pub(super) fn surplus(&self, verdict: Verdict) -> impl Iterator<Item = Instance<'a>> {
        let is_surplus = move |one: &Instance| match verdict {
            Verdict::Done(_) => one.outcome.is_none(),
            Verdict::Filled { keeper, successor } => match one.phase() {
                _ if successor.iter().chain([&keeper]).any(|kept| std::ptr::eq(kept.allocation, one.allocation)) => {
                    false
                }
                // It may yet turn out to be the only copy that runs.
                Phase::Unknown => false,
                Phase::Lost => keeper.phase() == Phase::Running,
                _ => true,
            },
            _ => false,
        };
        self.wanted().filter(is_surplus)
    }

    /// Whether its last instance was stopped ahead of a successor that has yet to be placed.
    pub(super) fn was_vacated_as(&self, reason: StopReason) -> bool {
        // A successor that was called off is later than the instance that went on serving.
        let last = self.0.iter().rfind(|one| !one.was_stopped_as(StopReason::Superseded));
        last.is_some_and(|last| last.was_stopped_as(reason)) && self.wanted().next().is_none()
    }

    pub(super) fn next_sequence(&self) -> u32 {
        self.0.last().map_or(0, |last| last.allocation.spec.sequence.saturating_add(1))
    }
}
