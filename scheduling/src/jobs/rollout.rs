//! Takes a group's stored rollout to its next state, and says what the group should do in that state.

use std::time::Duration;

use orch_api::{Group, Health, Job, JobVersion, Phase, Rollout, RolloutState};

use super::Round;
use super::seats::Seat;
use super::slot::{Instance, UPDATED};
use super::summary::account;

/// A group as one version of its job has it.
#[derive(Clone, Copy)]
pub(super) struct Edition<'a> {
    pub(super) version: &'a JobVersion,
    pub(super) group: &'a Group,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    /// The spec as it is now.
    New,
    /// The last version that became healthy throughout.
    Good,
}

pub(super) struct Course<'a> {
    pub(super) rollout: Option<Rollout>,
    pub(super) good_version: Option<u64>,
    /// The last good version, if an instance cannot move from it to the present one as it runs.
    pub(super) good: Option<Edition<'a>>,
    /// What every instance should come to run. With None, each stays as it is.
    pub(super) goal: Option<Target>,
    /// How many slots have a canary beside their instance.
    pub(super) canaries: u32,
    pub(super) is_paused: bool,
    /// Acting on this state destroys the evidence for it, so it must be stored first.
    pub(super) must_be_stored: bool,
    pub(super) deadline_in: Option<Duration>,
}

pub(super) fn edition<'a>(
    job: &Job,
    versions: &[&'a JobVersion],
    group: &Group,
    generation: u64,
) -> Option<Edition<'a>> {
    let version = versions.iter().find(|one| (one.spec.job_uid, one.spec.version) == (job.metadata.uid, generation))?;
    Some(Edition { version, group: version.spec.template.group(&group.name)? })
}

impl<'a> Course<'a> {
    pub(super) fn of(job: &Job, versions: &[&'a JobVersion], group: &Group, seats: &[Seat], round: Round) -> Self {
        let stored = job.status.group(&group.name);
        let good = stored.and_then(|stored| edition(job, versions, group, stored.good_version?));
        // Where an agent is too old for a new setting, even that takes a new instance, and so a rollout.
        let is_any_behind = seats.iter().flat_map(|seat| seat.slot.wanted()).any(|one| one.is_behind);
        let is_alike = if is_any_behind { is_same_but_for_count } else { Group::runs_like };
        let mut course = Self {
            rollout: None,
            good_version: good.map(|good| good.version.spec.version),
            good: good.filter(|good| !is_alike(good.group, group)),
            goal: Some(Target::New),
            canaries: 0,
            is_paused: job.status.controls.paused && !round.is_unpaced,
            must_be_stored: false,
            deadline_in: None,
        };
        // With nothing running there is nothing to protect, and the next start is a first one.
        if job.spec.r#type.is_batch() || group.count == 0 {
            (course.good_version, course.good, course.is_paused) = (None, None, false);
            return course;
        }
        let (generation, run) = (job.metadata.generation, job.status.controls.run);
        let canaries =
            course.good.filter(|good| !good.group.is_exclusive() && group.disconnect.replace && !round.is_unpaced);
        let canaries =
            canaries.filter(|good| !good.group.runs_like(group)).map_or(0, |_| group.update.canaries.min(group.count));
        let goes_on = |rollout: &Rollout| {
            // What made it fail may be a check, a deadline or a constraint, so mending one of those tries again.
            let is_same = if has_failed(rollout) { is_same_but_for_count } else { is_alike };
            rollout.run >= run
                && edition(job, versions, group, rollout.version).is_some_and(|old| is_same(old.group, group))
        };
        let fresh = Rollout { version: generation, run, canaries, ..Rollout::default() };
        let mut rollout = stored.and_then(|stored| stored.rollout.clone()).filter(goes_on).unwrap_or(fresh);
        if rollout.canaries > 0 && !has_failed(&rollout) {
            rollout.canaries = canaries;
        }
        course.advance(&mut rollout, job, group, seats, round);
        match rollout.state {
            RolloutState::Complete => {
                rollout = Rollout { version: generation, run, state: rollout.state, ..Rollout::default() };
                (course.good_version, course.good) = (Some(generation), None);
            }
            RolloutState::Failed if rollout.canaries == 0 => course.goal = None,
            RolloutState::Failed | RolloutState::Reverted => course.goal = course.good.map(|_| Target::Good),
            _ if rollout.canaries > 0 => (course.goal, course.canaries) = (None, rollout.canaries),
            _ => {}
        }
        course.rollout = Some(rollout);
        course
    }

    fn advance(&mut self, rollout: &mut Rollout, job: &Job, group: &Group, seats: &[Seat], round: Round) {
        if matches!(rollout.state, RolloutState::Complete | RolloutState::Reverted) {
            return;
        }
        let seats = || seats.iter().filter(|seat| !seat.is_frozen);
        let wanted = || seats().flat_map(|seat| seat.slot.wanted());
        let is_healthy = |one: &Instance| one.is_current && one.is_available();
        let has_healthy = |seat: &&Seat| seat.slot.wanted().any(|one| is_healthy(&one));
        let healthy = seats().filter(has_healthy).count() as u32;
        let is_broken = |one: &Instance| {
            // One that is wanted and yet has stopped obeyed an order that a restore has undone.
            let has_died = one.phase().is_finished() && one.phase() != Phase::Stopped;
            has_died || (one.is_live() && one.allocation.status.health == Health::Unhealthy)
        };
        let broken = || wanted().filter(|one| one.is_current).filter(is_broken);
        // Instances that have no room do not make a version bad.
        let is_through = rollout.canaries == 0
            && wanted().filter(|one| one.is_live() || one.is_held()).all(|one| is_healthy(&one))
            && !seats().any(|seat| seat.slot.was_vacated_as(UPDATED));
        if healthy > 0 && is_through && broken().next().is_none() {
            rollout.state = RolloutState::Complete;
            return;
        }
        if has_failed(rollout) {
            return;
        }
        // An undo finds instances of its tasks already there, and is not to blame for them.
        if let Some(Instance { allocation, .. }) = broken().find(|one| one.version >= rollout.version) {
            let what = if allocation.status.phase.is_finished() { "failed" } else { "did not become healthy in time" };
            rollout.failed_allocation = allocation.metadata.name.to_string();
            return self.fail(rollout, job, group, account(allocation, what));
        }
        if healthy > rollout.healthy {
            (rollout.healthy, rollout.progress_at) = (healthy, None);
        }
        let are_canaries_healthy =
            rollout.canaries > 0 && seats().take(rollout.canaries as usize).all(|seat| has_healthy(&seat));
        let is_promoted = group.update.auto_promote || job.status.controls.promoted >= rollout.version;
        rollout.state = match are_canaries_healthy {
            _ if self.is_paused => RolloutState::Paused,
            true if !is_promoted => RolloutState::AwaitingPromotion,
            true => {
                (rollout.canaries, rollout.progress_at, self.must_be_stored) = (0, None, true);
                RolloutState::Progressing
            }
            false => RolloutState::Progressing,
        };
        // A first start that waits for room, and a job with no eligible node, may wait for as long as it takes.
        let is_idle = seats().next().is_none() || (self.good.is_none() && !wanted().any(|one| one.is_live()));
        // Nor is the version at fault while all that is left waits for agents to be upgraded.
        let awaits_agents = wanted().any(|one| one.is_behind) && wanted().all(|one| one.is_behind || is_healthy(&one));
        if rollout.state != RolloutState::Progressing || is_idle || awaits_agents {
            rollout.progress_at = None;
            return;
        }
        let (deadline, progress_at) = (group.update.progress_deadline, *rollout.progress_at.get_or_insert(round.now));
        // Time in which no scheduler was at work is not the version's fault.
        let left = deadline.0.saturating_sub(round.now.since(progress_at).min(round.attentive_for));
        if left.is_zero() {
            return self.fail(rollout, job, group, format!("no new instance became healthy for {deadline}"));
        }
        self.deadline_in = Some(left);
    }

    fn fail(&mut self, rollout: &mut Rollout, job: &Job, group: &Group, message: String) {
        // Policies may have changed since it began, and only a later change is a reason to try again.
        rollout.version = job.metadata.generation;
        let reverts = group.update.auto_revert && self.good.is_some();
        rollout.state = if reverts { RolloutState::Reverted } else { RolloutState::Failed };
        (rollout.message, rollout.progress_at, self.must_be_stored) = (message, None, true);
    }

    pub(super) fn is_outdated(&self, instance: &Instance) -> bool {
        match (self.goal, self.good.zip(instance.group)) {
            (Some(Target::New), _) => !instance.is_current,
            (Some(Target::Good), Some((good, group))) => {
                !std::ptr::eq(group, good.group) && !group.runs_like(good.group)
            }
            _ => false,
        }
    }

    /// What replaces an instance when it is not that slot's turn in a rollout.
    pub(super) fn fallback(&self, previous: Option<&Instance>) -> Target {
        let has_had_its_turn = previous.map_or(!self.is_paused, |one| one.is_current || one.was_stopped_as(UPDATED));
        if self.good.is_none() || (self.goal == Some(Target::New) && has_had_its_turn) {
            Target::New
        } else {
            Target::Good
        }
    }
}

pub(super) fn has_failed(rollout: &Rollout) -> bool {
    matches!(rollout.state, RolloutState::Failed | RolloutState::Reverted)
}

pub(super) fn is_same_but_for_count(old: &Group, new: &Group) -> bool {
    old == new || Group { count: new.count, ..old.clone() } == *new
}
