//! An allocation, seen beside its job as that now is.

use std::cmp::Reverse;

use orch_api::{
    Allocation, Group, Health, NodeName, Outcome, Phase, ReplacementState, StopReason, TaskState, TaskStatus,
};

/// Keeps an allocation small, however large the cluster in which it fails everywhere.
const MOST_FAILED_NODES: usize = 64;

/// Why an instance should give way to another. One with less drift may succeed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Drift {
    None,
    /// It does not run the version that the group is moving to.
    Outdated,
    /// It is evicted, new rules forbid its node, or that cannot start it.
    Misplaced,
}

/// An allocation, and how what it runs compares with the job as it is now.
#[derive(Clone, Copy)]
pub(crate) struct Instance<'a> {
    pub(crate) allocation: &'a Allocation,
    /// As its version has it. None if it belongs to an earlier job of this name, or to a group that was removed.
    pub(crate) group: Option<&'a Group>,
    /// It is of the present run, and has the present version or one that differs in nothing that could break it.
    pub(crate) is_current: bool,
    /// It runs the present tasks, but its agent is too old for the present version.
    pub(crate) is_behind: bool,
    pub(crate) same_policies: bool,
    /// It runs the tasks of the last good version.
    pub(crate) is_good: bool,
    /// A secret or config map has changed since it was placed, or last had a turn.
    pub(crate) has_old_inputs: bool,
    /// Of batch work that is not to be done again.
    pub(crate) outcome: Option<Outcome>,
    /// The generation of its version.
    pub(crate) version: u64,
    pub(crate) drift: Drift,
}

impl<'a> Instance<'a> {
    /// One that is not the group's own, but may be in its way.
    pub(crate) fn foreign(allocation: &'a Allocation) -> Self {
        Self {
            allocation,
            group: None,
            is_current: false,
            is_behind: false,
            same_policies: false,
            is_good: false,
            has_old_inputs: false,
            outcome: None,
            version: 0,
            drift: Drift::None,
        }
    }

    pub(crate) fn phase(&self) -> Phase {
        self.allocation.status.phase
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.allocation.is_wanted() && self.group.is_some()
    }

    pub(crate) fn is_live(&self) -> bool {
        self.is_wanted() && matches!(self.phase(), Phase::Pending | Phase::Running)
    }

    pub(crate) fn is_available(&self) -> bool {
        self.allocation.is_available()
    }

    /// Its node is silent, and has not been given up.
    pub(crate) fn is_held(&self) -> bool {
        self.phase() == Phase::Unknown && self.allocation.status.given_up_at.is_none()
    }

    /// It runs a version that never proved itself, and that a later one has replaced.
    pub(crate) fn is_overtaken(&self) -> bool {
        self.drift == Drift::Outdated && !self.is_good && !self.is_current
    }

    pub(crate) fn is_due(&self) -> bool {
        self.allocation.replacement_state() == Some(ReplacementState::Due) || (self.has_died() && self.has_old_inputs)
    }

    /// One that is wanted and yet has stopped obeyed an order that a restore has undone.
    pub(crate) fn has_died(&self) -> bool {
        self.phase().is_finished() && self.phase() != Phase::Stopped
    }

    /// It has had its chance with what it was last given, and is not healthy.
    pub(crate) fn is_broken(&self) -> bool {
        let Allocation { spec, status, .. } = self.allocation;
        let is_judged = self.is_live() && spec.restart_grant <= status.restart_done;
        !self.has_old_inputs && (self.has_died() || (is_judged && status.health == Health::Unhealthy))
    }

    /// It runs, and has yet to prove healthy or sick with what it was last given.
    pub(crate) fn awaits_health(&self) -> bool {
        let Allocation { spec, status, .. } = self.allocation;
        let is_open = spec.restart_grant > status.restart_done || status.health == Health::Starting;
        self.phase() == Phase::Running && is_open && !self.is_available()
    }

    pub(crate) fn awaits_restart(&self) -> bool {
        let is_between = |task: &TaskStatus| task.state == TaskState::Waiting && task.finished_at.is_some();
        self.allocation.status.tasks.iter().any(is_between)
    }

    /// It waits for a turn, or has one that its node has yet to take.
    pub(crate) fn wants_turn(&self) -> bool {
        self.allocation.status.restart_request > self.allocation.status.restart_done
    }

    /// It is sick, and what made it so may have been mended since. It may not be running to notice that.
    pub(crate) fn may_be_revived(&self) -> bool {
        let status = &self.allocation.status;
        let is_sick = status.health == Health::Unhealthy || (status.crashes.is_some() && !self.is_available());
        self.has_old_inputs && is_sick
    }

    /// The nodes on which its slot has failed in a row, itself included, the latest last.
    pub(crate) fn failed_on(&self) -> Vec<NodeName> {
        let Allocation { spec, status, .. } = self.allocation;
        let is_first = status
            .replacement
            .as_ref()
            .is_some_and(|replacement| replacement.attempt <= 1);
        let mut nodes = if self.has_died() && is_first {
            Vec::new()
        } else {
            spec.failed_on.clone()
        };
        if self.has_died() {
            nodes.retain(|node| *node != spec.node_name);
            nodes.push(spec.node_name.clone());
        }
        nodes.split_off(nodes.len().saturating_sub(MOST_FAILED_NODES))
    }

    pub(crate) fn was_stopped_as(&self, reason: StopReason) -> bool {
        !self.allocation.is_wanted() && self.allocation.spec.stop_reason == reason
    }

    /// The highest is kept. Between equals, such as when a silent node returns, the original survives unless its
    /// replacement already runs.
    pub(crate) fn merit(&self) -> impl Ord + use<'a> {
        let is_running = self.phase() == Phase::Running;
        let sequence = i64::from(self.allocation.spec.sequence);
        let is_ready = self.is_available() || (is_running && self.allocation.status.ready);
        // A canary that a later apply has overtaken is neither, and was never promoted.
        let is_approved = self.is_current || self.is_good;
        let seniority = if is_running { sequence } else { -sequence };
        (
            self.is_available(),
            is_ready,
            Reverse(self.drift),
            is_approved,
            is_running,
            seniority,
        )
    }
}
