//! Takes a group's stored rollout to its next state, and says what the group should do in that state.

use std::time::Duration;

use orch_api::{Allocation, Group, GroupStatus, Job, JobVersion, Probation, Rollout, RolloutState, StopReason};

use super::Round;
use super::accounts::account_of_failure;
use super::dependencies::Awaited;
use super::images::{self, Images};
use super::inputs::Inputs;
use super::probation::{self, Finding};
use super::seats::Seat;
use super::slot::Instance;

/// A rollback restores the inputs first and then the job, and the version that failed must not start in between.
const SETTLING: Duration = Duration::from_secs(1);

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
    probation: Option<Probation>,
    /// The last good version, if it takes a rollout to get from it to the present one.
    pub(super) good: Option<Edition<'a>>,
    /// What every instance should come to run. With None, each stays as it is.
    pub(super) goal: Option<Target>,
    /// How many slots have a canary beside their instance.
    pub(super) canaries: u32,
    /// For a change that restarts nothing: how many slots take it ahead of its promotion.
    pub(super) canaries_in_place: Option<u32>,
    pub(super) is_paused: bool,
    /// A new try waits a moment for any change to the job that comes with it.
    pub(super) is_settling: bool,
    /// What keeps the rollout of the version or the inputs from going on.
    pub(super) dependency: Option<&'a Awaited>,
    pub(super) inputs: Inputs,
    images: Images<'a>,
    /// Acting on this state destroys the evidence for it, so it must be stored first.
    pub(super) must_be_stored: bool,
    pub(super) deadline_in: Option<Duration>,
}

/// What the course of a group is worked out from.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a, 'b> {
    pub(super) job: &'a Job,
    pub(super) versions: &'b [&'a JobVersion],
    pub(super) group: &'a Group,
    pub(super) seats: &'b [Seat<'a>],
    pub(super) dependency: Option<&'a Awaited>,
    pub(super) round: Round,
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

/// Whether the group has been alike in that generation and in each one since.
pub(super) fn is_unbroken(
    job: &Job,
    versions: &[&JobVersion],
    group: &Group,
    generation: u64,
    is_alike: fn(&Group, &Group) -> bool,
) -> bool {
    let mut since =
        versions.iter().filter(|one| one.spec.job_uid == job.metadata.uid && one.spec.version >= generation);
    edition(job, versions, group, generation).is_some()
        && since.all(|one| one.spec.template.group(&group.name).is_some_and(|old| is_alike(old, group)))
}

impl<'a> Course<'a> {
    pub(super) fn of(setting: Setting<'a, '_>, images: Images<'a>, inputs: Inputs) -> Self {
        let Setting { job, group, seats, round, .. } = setting;
        let mut course = Self {
            rollout: None,
            good_version: None,
            probation: None,
            good: None,
            goal: Some(Target::New),
            canaries: 0,
            canaries_in_place: None,
            is_paused: false,
            is_settling: false,
            dependency: None,
            inputs,
            images,
            must_be_stored: false,
            deadline_in: None,
        };
        if job.spec.r#type.is_batch() {
            return course;
        }
        let stored = job.status.group(&group.name);
        course.good_version = stored.and_then(|stored| stored.good_version);
        if group.count > 0 {
            course.is_paused = job.status.controls.paused && !round.is_unpaced;
            course.roll_out(setting);
        }
        let is_through = course.rollout.as_ref().is_none_or(|rollout| rollout.state == RolloutState::Complete);
        let rollout = course.rollout.as_ref();
        let is_under_way = rollout.is_some_and(is_under_way);
        let is_retry = course.good.is_some() && rollout.is_some_and(|rollout| rollout.retried_at.is_some());
        // An outgoing version need not work with the new inputs, and one that had failed before them says nothing of them.
        let is_witness = |one: &Instance| if one.is_current { !is_retry } else { !is_under_way || one.is_behind };
        course.inputs.advance(setting, is_through, is_witness);
        let mut wanted = seats.iter().flat_map(|seat| seat.slot.wanted());
        if course.inputs.is_under_way()
            && !job.is_undo(job.metadata.generation)
            && wanted.any(|one| one.asks() && one.is_available())
        {
            course.dependency = setting.dependency;
        }
        course.must_be_stored |= course.inputs.must_be_stored;
        course
    }

    fn roll_out(&mut self, setting: Setting<'a, '_>) {
        let Setting { job, versions, group, seats, round, .. } = setting;
        let (generation, run) = (job.metadata.generation, job.status.controls.run);
        let wanted = || seats.iter().flat_map(|seat| seat.slot.wanted());
        // Where an agent is too old for a new setting, even that takes a new instance, and so a rollout.
        let is_alike = if wanted().any(|one| one.is_behind) { is_same_but_for_count } else { Group::serves_like };
        let goes_on = |rollout: &Rollout| {
            // What made it fail may be a check, a deadline or a constraint, so mending one of those tries again.
            let is_same = if has_failed(rollout) { is_same_but_for_count } else { is_alike };
            rollout.run >= run
                && edition(job, versions, group, rollout.version).is_some_and(|old| is_same(old.group, group))
        };
        let mut stored = job.status.group(&group.name).and_then(|stored| stored.rollout.clone()).filter(goes_on);
        // So does a changed input; but one that was in order must not bring back a version that was reverted.
        let mended = stored.take_if(|rollout| match rollout.state {
            RolloutState::Failed => self.inputs.is_new,
            RolloutState::Reverted => self.inputs.may_be_mended,
            _ => false,
        });
        let late_failure = self.keep_probation(setting, stored.is_none() || self.inputs.is_new);
        let good = self.good_version.and_then(|version| edition(job, versions, group, version));
        self.good_version = good.map(|good| good.version.spec.version);
        self.good = good.filter(|good| {
            let images = self.images.good(good.group);
            !is_alike(good.group, group) || !(images.is_empty() || images == self.images.present())
        });
        // With nothing running there is nothing to protect, and the good version must not start beside the canaries.
        let may_try = !round.is_unpaced && (stored.is_some() || wanted().any(|one| !one.is_current));
        let is_in_place = self.good.is_some_and(|good| good.group.runs_like(group));
        let canaries = self.good.filter(|good| {
            may_try && !good.group.is_exclusive() && group.disconnect.replace && !good.group.serves_like(group)
        });
        let canaries = canaries.map_or(0, |_| group.update.canaries.min(group.count));
        let retried_at = mended.map(|_| round.now);
        let mut rollout =
            stored.unwrap_or(Rollout { version: generation, run, canaries, retried_at, ..Rollout::default() });
        if rollout.canaries > 0 && !has_failed(&rollout) {
            rollout.canaries = canaries;
        }
        let is_going_back = job.is_undo(rollout.version)
            || (self.good_version.is_some()
                && self.good.is_none()
                && wanted().all(|one| one.allocation.spec.run >= run));
        let has_more_to_do = wanted().any(|one| !one.is_current) || wanted().next().is_none();
        self.dependency = setting.dependency.filter(|_| has_more_to_do && !is_going_back);
        let was_complete = rollout.state == RolloutState::Complete;
        match late_failure.filter(|_| was_complete) {
            Some(culprit) => self.fail_for(&mut rollout, job, group, culprit),
            None => self.advance(&mut rollout, job, group, seats, round),
        }
        match rollout.state {
            RolloutState::Complete => {
                rollout = Rollout { version: generation, run, state: rollout.state, ..Rollout::default() };
                if !was_complete {
                    self.probation = Some(Probation { since: round.now, earlier_version: self.good_version });
                }
                (self.good_version, self.good) = (Some(generation), None);
                self.images.approve_present();
            }
            RolloutState::Failed if rollout.canaries == 0 => self.goal = None,
            RolloutState::Failed | RolloutState::Reverted => self.goal = self.good.map(|_| Target::Good),
            _ if rollout.canaries > 0 && is_in_place => self.canaries_in_place = Some(rollout.canaries),
            _ if rollout.canaries > 0 => (self.goal, self.canaries) = (None, rollout.canaries),
            _ => {}
        }
        self.dependency = self.dependency.filter(|_| is_under_way(&rollout));
        let settles_in = rollout.retried_at.map(|at| SETTLING.saturating_sub(round.age(at)));
        let settles_in = settles_in.filter(|left| !left.is_zero() && is_under_way(&rollout));
        (self.is_settling, self.deadline_in) = (settles_in.is_some(), settles_in.or(self.deadline_in));
        self.rollout = Some(rollout);
    }

    /// Returns the instance that has cost the good version its name, if one has.
    fn keep_probation(&mut self, setting: Setting<'a, '_>, is_overtaken: bool) -> Option<&'a Allocation> {
        let Setting { job, versions, group, seats, round, .. } = setting;
        let probation = job.status.group(&group.name)?.probation.clone()?;
        let good = edition(job, versions, group, self.good_version?)?;
        let wanted = seats.iter().flat_map(|seat| seat.slot.wanted());
        let references = self.images.good(good.group);
        let is_of_it = |one: &Instance| {
            one.group.is_some_and(|own| std::ptr::eq(own, good.group) || own.serves_like(good.group))
                && images::runs(one.allocation, references)
        };
        match probation::judge(probation, good, wanted.filter(is_of_it), is_overtaken, round) {
            Finding::Stands(probation) => self.probation = Some(probation),
            Finding::Passed => {}
            Finding::Failed(culprit, earlier) => {
                self.images.disapprove(good.group);
                (self.good_version, self.must_be_stored) = (earlier, true);
                return Some(culprit.allocation);
            }
        }
        None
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
        let broken = || wanted().filter(|one| one.is_current && one.is_broken());
        // Instances that have no room do not make a version bad.
        let is_through = rollout.canaries == 0
            && wanted().filter(|one| one.is_live() || one.is_held()).all(|one| is_healthy(&one))
            && !seats().any(|seat| seat.slot.was_vacated_as(StopReason::Updated));
        if healthy > 0 && is_through && broken().next().is_none() {
            rollout.state = RolloutState::Complete;
            return;
        }
        if has_failed(rollout) {
            return;
        }
        // An undo finds instances of its tasks already there, and is not to blame for them.
        if let Some(culprit) = broken().find(|one| one.version >= rollout.version) {
            return self.fail_for(rollout, job, group, culprit.allocation);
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
        if rollout.state != RolloutState::Progressing || is_idle || awaits_agents || self.dependency.is_some() {
            rollout.progress_at = None;
            return;
        }
        let (deadline, progress_at) = (group.update.progress_deadline, *rollout.progress_at.get_or_insert(round.now));
        // Time in which no scheduler was at work is not the version's fault.
        let left = deadline.0.saturating_sub(round.age(progress_at).min(round.attentive_for));
        if left.is_zero() {
            return self.fail(rollout, job, group, format!("no new instance became healthy for {deadline}"));
        }
        self.deadline_in = Some(left);
    }

    fn fail_for(&mut self, rollout: &mut Rollout, job: &Job, group: &Group, culprit: &Allocation) {
        rollout.failed_allocation = culprit.metadata.name.to_string();
        self.fail(rollout, job, group, account_of_failure(culprit));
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
                !(std::ptr::eq(group, good.group) || group.serves_like(good.group))
                    || !images::runs(instance.allocation, self.images(Target::Good))
            }
            _ => false,
        }
    }

    /// What replaces an instance when it is not that slot's turn in a rollout.
    pub(super) fn fallback(&self, previous: Option<&Instance>) -> Target {
        let is_open = !self.is_held_up() && self.canaries_in_place.is_none();
        // One that went with a stop or a smaller count leaves a slot like any new one.
        let previous = previous
            .filter(|one| !one.was_stopped_as(StopReason::JobStopped) && !one.was_stopped_as(StopReason::ScaledDown));
        let has_had_its_turn =
            previous.map_or(is_open, |one| one.is_current || one.was_stopped_as(StopReason::Updated));
        if self.good.is_none() || (self.goal == Some(Target::New) && has_had_its_turn) {
            Target::New
        } else {
            Target::Good
        }
    }

    /// No further instance may be updated.
    pub(super) fn is_held_up(&self) -> bool {
        self.is_paused || self.is_settling || self.dependency.is_some()
    }

    /// Whether an instance that is not current is yet to be updated, and so need not take changed inputs before that.
    pub(super) fn is_under_way(&self) -> bool {
        self.rollout.as_ref().is_some_and(is_under_way)
    }

    pub(super) fn images(&self, target: Target) -> &[String] {
        match self.good.filter(|_| target == Target::Good) {
            Some(good) => self.images.good(good.group),
            None => self.images.present(),
        }
    }

    /// `status` with all that the next plan needs of this one.
    pub(super) fn record(&self, status: GroupStatus) -> GroupStatus {
        GroupStatus {
            rollout: self.rollout.clone(),
            good_version: self.good_version,
            probation: self.probation.clone(),
            inputs: self.inputs.rollout.clone(),
            images: self.images.status(),
            ..status
        }
    }
}

fn is_under_way(rollout: &Rollout) -> bool {
    rollout.state != RolloutState::Complete && !has_failed(rollout)
}

pub(super) fn has_failed(rollout: &Rollout) -> bool {
    matches!(rollout.state, RolloutState::Failed | RolloutState::Reverted)
}

pub(super) fn is_same_but_for_count(old: &Group, new: &Group) -> bool {
    old == new || Group { count: new.count, ..old.clone() } == *new
}
