//! Each object's state, in a word and a colour.

use maud::{Markup, Render, html};
use orch_api::{
    Allocation, ClaimState, ConditionType, Health, Job, Member, Node, NodePhase, Phase, Time, Volume, VolumePhase,
    WaitReason,
};
use orch_diagnosis::job_state::JobState;
use orch_diagnosis::routes::RouteState;

use self::Tone::{Bad, Busy, Good, Idle, Warn};

/// The most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tone {
    Bad,
    Warn,
    Busy,
    Good,
    Idle,
}

impl Tone {
    pub(crate) fn class(self) -> &'static str {
        match self {
            Bad => "bad",
            Warn => "warn",
            Busy => "busy",
            Good => "good",
            Idle => "idle",
        }
    }

    pub(crate) fn says(self, word: &'static str) -> State {
        State { tone: self, word }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct State {
    pub(crate) tone: Tone,
    pub(crate) word: &'static str,
}

impl Render for State {
    fn render(&self) -> Markup {
        html! { span class={ "badge " (self.tone.class()) } { (self.word) } }
    }
}

impl State {
    pub(crate) fn of_job(job: &Job) -> Self {
        let is_true = |condition| job.status.conditions.is_true(condition);
        let wait = job
            .status
            .groups
            .iter()
            .flat_map(|group| &group.waits)
            .map(|wait| wait.reason)
            .min();
        match JobState::of(job) {
            JobState::Unobserved => Busy.says("Pending"),
            _ if job.status.is_crashing() => Bad.says("Crash loop"),
            JobState::Stuck if is_true(ConditionType::Failed) => Bad.says("Failed"),
            JobState::Stuck => Bad.says("Stalled"),
            JobState::Settled(_) if is_true(ConditionType::Complete) => Idle.says("Complete"),
            JobState::Settled(_) if job.spec.stopped => Idle.says("Stopped"),
            JobState::Settled(_) if job.spec.periodic.is_some() => Good.says("Scheduled"),
            JobState::Settled(_) => Good.says("Healthy"),
            JobState::UnderWay if job.spec.stopped => Busy.says("Stopping"),
            JobState::UnderWay => wait.map_or(Busy.says("Running"), Self::of_wait),
        }
    }

    fn of_wait(reason: WaitReason) -> Self {
        match reason {
            WaitReason::Failed | WaitReason::RolloutFailed => Bad.says("Failed"),
            WaitReason::Dependency => Warn.says("Waiting"),
            WaitReason::Blocked => Warn.says("Blocked"),
            WaitReason::Disconnected => Warn.says("Held"),
            WaitReason::Rescheduling => Warn.says("Rescheduling"),
            WaitReason::AwaitingPromotion => Warn.says("Canary"),
            WaitReason::Paused => Warn.says("Paused"),
            WaitReason::Preempting => Busy.says("Preempting"),
            WaitReason::Restarting => Busy.says("Restarting"),
            WaitReason::Starting => Busy.says("Starting"),
            WaitReason::Updating => Busy.says("Updating"),
            WaitReason::Moving => Busy.says("Moving"),
        }
    }

    pub(crate) fn of_allocation(allocation: &Allocation) -> Self {
        match allocation.status.phase {
            Phase::Succeeded => Idle.says("Succeeded"),
            Phase::Stopped => Idle.says("Stopped"),
            Phase::Failed => Bad.says("Failed"),
            Phase::Lost => Bad.says("Lost"),
            Phase::Unknown => Warn.says("Unknown"),
            _ if !allocation.is_wanted() => Busy.says("Stopping"),
            _ if allocation.crash_loop().is_some() => Bad.says("Crash loop"),
            Phase::Pending => Busy.says("Pending"),
            Phase::Running if allocation.is_available() => Good.says("Healthy"),
            Phase::Running if allocation.status.health == Health::Starting => Busy.says("Starting"),
            Phase::Running => Warn.says("Unhealthy"),
        }
    }

    pub(crate) fn of_route(state: RouteState) -> Self {
        match state {
            RouteState::Broken => Bad.says("Broken"),
            RouteState::AtRisk => Warn.says("At risk"),
            RouteState::Unknown => Warn.says("Unknown"),
            RouteState::NoInstance => Idle.says("No instance"),
            RouteState::Serving => Good.says("Serving"),
        }
    }

    pub(crate) fn of_node(node: &Node) -> Self {
        let is_drained = node.status.conditions.is_true(ConditionType::Drained);
        match node.status.phase {
            NodePhase::Down => Bad.says("Down"),
            NodePhase::Disconnected => Warn.says("Disconnected"),
            _ if node.current_problem().is_some() => Bad.says("Sick"),
            _ if node.spec.drain.is_some() && is_drained => Idle.says("Drained"),
            _ if node.spec.drain.is_some() => Busy.says("Draining"),
            _ if node.spec.unschedulable => Idle.says("Cordoned"),
            NodePhase::Pending => Idle.says("Pending"),
            NodePhase::Ready if node.status.agent_stopped => Warn.says("Agent stopped"),
            NodePhase::Ready => Good.says("Ready"),
        }
    }

    pub(crate) fn of_volume(volume: &Volume) -> Self {
        let Volume {
            metadata, spec, status, ..
        } = volume;
        match status.phase {
            _ if volume.is_moving() && metadata.deletion_timestamp.is_none() => Busy.says("Moving"),
            _ if status.failures.iter().any(|failure| failure.next_try.is_none()) => Bad.says("Failed"),
            _ if !status.failures.is_empty() => Warn.says("Retrying"),
            _ if status.call.is_some() => Busy.says("Working"),
            _ if !status.message.is_empty() => Warn.says("Waiting"),
            _ if metadata.deletion_timestamp.is_some() => Busy.says("Deleting"),
            VolumePhase::Pending | VolumePhase::Creating => Busy.says("Pending"),
            VolumePhase::Deleted => Idle.says("Deleted"),
            VolumePhase::Ready if spec.released => Idle.says("Released"),
            VolumePhase::Ready if spec.folder.is_some() => Good.says("Kept"),
            VolumePhase::Ready if status.claims.is_empty() => Idle.says("Unclaimed"),
            VolumePhase::Ready => Good.says("In use"),
        }
    }

    pub(crate) fn of_claim(state: ClaimState) -> Self {
        match state {
            ClaimState::Waiting => Warn.says("Waiting"),
            ClaimState::Publishing => Busy.says("Publishing"),
            ClaimState::Published => Good.says("Published"),
            ClaimState::Unpublishing => Busy.says("Unpublishing"),
        }
    }

    pub(crate) fn of_member(Member { spec, .. }: &Member, now: Time) -> Self {
        match () {
            () if spec.stopped => Idle.says("Stopped"),
            () if now.since(spec.renewed_at.unwrap_or_default()) > Member::SILENT_AFTER => Warn.says("Silent"),
            () if !spec.failure.is_empty() => Bad.says("Failing"),
            () => Good.says("Running"),
        }
    }
}
