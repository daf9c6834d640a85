//! The steps for one group: filling its slots, and replacing instances no faster than its policies allow.

mod in_place;

use std::time::Duration;

use orch_api::wire::Batch;
use orch_api::{Allocation, Group, Job, Phase, ReplacementState, StopReason};

use super::Step;
use super::homes::Homes;
use super::placing::Placing;
use super::plan::{Draft, stopped};
use super::rollout::{Course, Target};
use super::seats::{self, Seat};
use super::slot::{Flaw, Instance, Rules, Verdict};
use super::summary::Summary;
use super::turns::Turns;
use crate::Capacity;
use crate::nodes::{Demand, Hold, RoomId};

/// How soon work that waits for a possible second copy looks again.
const RIVAL_INTERVAL: Duration = Duration::from_secs(1);

struct Planner<'a, 'b> {
    job: &'a Job,
    group: &'a Group,
    course: &'a Course<'a>,
    homes: &'a Homes,
    rules: Rules,
    judged: &'a [(Seat<'a>, Verdict<'a>)],
    draft: &'a mut Draft<'b>,
    turns: Turns,
    /// For each `Target`, once it is needed.
    placings: [Option<Placing<'a>>; 2],
    /// Of the slot that is being planned.
    index: u32,
    /// The nodes that this plan has placed on.
    placed: Vec<RoomId>,
    summary: Summary,
}

pub(super) fn plan_group(
    job: &Job,
    group: &Group,
    course: &Course,
    mut seats: Vec<Seat>,
    homes: &Homes,
    draft: &mut Draft,
) -> Summary {
    let has_exclusive_volume = draft.capacity.has_exclusive_volume(job, group);
    let rules = Rules {
        is_batch: job.spec.r#type.is_batch(),
        is_exclusive: group.is_exclusive()
            || job.spec.r#type.is_per_node()
            || (group.exclusive.is_none() && has_exclusive_volume),
        // Such a volume keeps the successor from starting, and knows of `detachAfter`.
        never_runs_twice: group.never_runs_twice() && !(has_exclusive_volume && group.disconnect.replace),
    };
    find_flaws(job, group, course, &mut seats, homes, draft.capacity);
    seats::add_canaries(&mut seats, course.canaries);
    let judged: Vec<_> =
        seats.into_iter().map(|seat| (seat.judge(rules), seat)).map(|(verdict, seat)| (seat, verdict)).collect();
    let (turns, summary) =
        (Turns::new(group, &judged, draft.round.is_unpaced), Summary::new(job, group, course, &judged));
    let (placings, index, placed) = Default::default();
    let mut planner =
        Planner { job, group, course, homes, rules, judged: &judged, draft, turns, placings, index, placed, summary };
    // Slots that are out of service get the first turns, since they have nothing to lose.
    let serves = |verdict: &Verdict| matches!(verdict, Verdict::Filled { keeper, .. } if keeper.is_available());
    for in_service in [false, true] {
        for (seat, verdict) in judged.iter().filter(|(_, verdict)| serves(verdict) == in_service) {
            if !planner.draft.is_full() {
                planner.seat(seat, *verdict);
            }
        }
    }
    let Planner { turns, placings, draft, mut summary, .. } = planner;
    placings.into_iter().flatten().for_each(|placing| placing.finish(turns.left(), draft, &mut summary));
    summary
}

fn find_flaws(job: &Job, group: &Group, course: &Course, seats: &mut [Seat], homes: &Homes, capacity: &Capacity) {
    fn placement(group: &Group) -> impl PartialEq {
        (&group.constraints, &group.tolerations, group.distinct_nodes, &group.avoid, group.labels_read())
    }
    let mut demand = None;
    for one in seats.iter_mut().flat_map(|seat| &mut seat.slot.0).filter(|one| one.is_wanted()) {
        // Only new rules move an instance. A node that changes under it does not.
        let has_new_rules =
            one.is_current && !one.same_policies && one.group.is_some_and(|old| placement(old) != placement(group));
        let is_forbidden = has_new_rules
            && capacity.home_of(one.allocation).is_some_and(|home| {
                let demand = demand.get_or_insert_with(|| Demand::new(job, group, capacity));
                !demand.may_keep(capacity.room(home), &one.allocation.metadata.key())
            });
        let is_forbidden = is_forbidden || homes.is_left_behind(job, group, one.allocation);
        // A job on every node has nowhere else to be.
        let is_forbidden = is_forbidden || (one.allocation.status.stranded && !job.spec.r#type.is_per_node());
        one.flaw = match course.is_outdated(one) {
            _ if one.is_live() && (is_forbidden || one.allocation.spec.eviction.is_some()) => Flaw::Misplaced,
            true => Flaw::Outdated,
            false => Flaw::None,
        };
    }
}

impl<'a, 'b> Planner<'a, 'b> {
    fn seat(&mut self, seat: &Seat, verdict: Verdict) {
        self.index = seat.index;
        for one in seat.slot.surplus(verdict) {
            let reasons = [(Flaw::Outdated, StopReason::Updated), (Flaw::Misplaced, StopReason::Evicted)];
            let reason = reasons
                .into_iter()
                .find(|(flaw, _)| *flaw == one.flaw)
                .map_or(StopReason::Superseded, |(_, reason)| reason);
            self.draft.stop(one.allocation, reason);
        }
        match verdict {
            Verdict::Vacant(previous) if !seat.is_frozen => self.fill(seat, previous),
            // Its node is given up, so the wait may be long, and room that is kept for it would be lost to all.
            Verdict::Vacating(old) if old.phase().is_in_doubt() && !old.is_held() => {}
            Verdict::Vacating(old) if !seat.is_frozen && Turns::is_down(seat, verdict) => {
                self.hold(self.course.fallback(Some(&old)), seat, old, old.was_stopped_as(StopReason::Evicted))
            }
            Verdict::Waiting(failed) if failed.allocation.replacement_state() == Some(ReplacementState::Waiting) => {
                // It has nowhere else to go, so its room must still be there when its delay is over.
                let target = self.course.fallback(Some(&failed));
                if !failed.allocation.spec.folders.is_empty() && !seat.is_frozen {
                    self.hold(target, seat, failed, false)
                }
            }
            Verdict::Filled { successor: Some(successor), .. } if self.is_in_vain(&successor) => {
                self.draft.stop(successor.allocation, StopReason::Updated)
            }
            Verdict::Filled { keeper, successor: Some(successor) } if successor.is_live() => {
                self.tend(successor);
                self.tend_quietly(keeper);
            }
            Verdict::Filled { keeper, successor: Some(failed) } if !failed.is_due() && !failed.is_overtaken() => {
                self.tend(keeper)
            }
            Verdict::Filled { keeper, successor } => {
                let is_replaced = self.replace(seat, keeper, successor);
                if !is_replaced {
                    self.turns.leaves_as_is(seat, &keeper);
                    self.tend(keeper);
                }
            }
            _ => {}
        }
    }

    /// Whether a successor may never turn healthy, and would keep its turn from the version that mends it.
    fn is_in_vain(&self, successor: &Instance) -> bool {
        let has_had_its_chance = successor.flaw == Flaw::Outdated && successor.is_broken() && self.is_open();
        successor.is_live() && (successor.is_overtaken() || has_had_its_chance)
    }

    /// Whether the rollout has come as far as this slot, and may go on.
    fn is_open(&self) -> bool {
        !self.course.is_held_up() && self.course.canaries_in_place.is_none_or(|first| self.index < first)
    }

    /// The version to update to, if it is the slot's turn.
    fn turn_to_update(&self, old: &Instance) -> Option<Target> {
        // Without a good version to protect, or on the way back to it, a broken instance need not wait.
        let is_urgent =
            !old.is_available() && (self.course.good_version.is_none() || self.course.goal == Some(Target::Good));
        let may_start = self.rules.is_batch || is_urgent || self.turns.may_update();
        self.course.goal.filter(|_| may_start && self.is_open() && self.course.is_outdated(old))
    }

    fn fill(&mut self, seat: &Seat, previous: Option<Instance>) {
        let troubled = previous.filter(Instance::is_wanted);
        let update = troubled.and_then(|troubled| self.turn_to_update(&troubled));
        if let Some(troubled) = troubled.filter(|troubled| update.is_none() && !troubled.is_due()) {
            self.turns.goes_down();
            return self.summary.waiting(troubled.allocation);
        }
        // With no good version, all that could start is the one that has to wait.
        let is_early = self.course.dependency.is_some()
            && self.course.good_version.is_none()
            && !previous.is_some_and(|previous| previous.is_current);
        let is_early = is_early || self.course.is_settling;
        if (seat.is_canary && self.course.is_held_up()) || is_early || !self.turns.take_place() {
            return;
        }
        let mut target =
            if seat.is_canary { Target::New } else { update.unwrap_or(self.course.fallback(previous.as_ref())) };
        // The wait for a later agent may be long, and the good version needs none.
        if troubled.is_some_and(|one| !one.is_current && one.is_due())
            && (target == Target::New && self.course.good.is_some() && !seat.is_canary)
            && self.placing(target).0.demand.agent_need.is_some()
            && self.find(target, seat, &[]).is_none()
        {
            target = Target::Good;
        }
        if let Some(rival) = self.rival(target) {
            let plan = &mut self.draft.plan;
            plan.again_in = Some(plan.again_in.map_or(RIVAL_INTERVAL, |sooner| sooner.min(RIVAL_INTERVAL)));
            return self.summary.rivalled(&rival);
        }
        let home = previous.and_then(|previous| self.draft.capacity.home_of(previous.allocation));
        // After an update, the old node has the images.
        let familiar = home.filter(|_| previous.is_some_and(|previous| previous.was_stopped_as(StopReason::Updated)));
        let shunned =
            home.filter(|_| previous.is_some_and(|one| one.is_wanted() || one.was_stopped_as(StopReason::Evicted)));
        let shunned = self.shunned(troubled, shunned);
        let familiar = familiar.filter(|home| self.fits(target, *home, None));
        let Some(room) = familiar.or_else(|| self.find(target, seat, &shunned)) else {
            if let Some(old) =
                previous.filter(|old| old.was_stopped_as(StopReason::Updated) && !old.phase().is_finished())
            {
                self.hold(target, seat, old, false);
            }
            return self.placing(target).0.lacks_room(seat, None);
        };
        if !Turns::is_down(seat, Verdict::Vacant(previous)) && !seat.is_canary {
            self.turns.goes_down();
        }
        // The in-doubt may be running, and the replacement may never start, so they stay wanted.
        let in_doubt = seat.slot.wanted().filter(|one| one.phase().is_in_doubt()).map(|one| one.allocation);
        let unchanged =
            in_doubt.take(Batch::MAX_WRITES_PER_TRANSACTION - Group::MAX_LOCAL_VOLUMES - 3).cloned().collect();
        self.create(target, seat, room, previous, troubled, unchanged);
    }

    /// The nodes on which the slot has failed, and last of all the one that it is leaving.
    fn shunned(&self, troubled: Option<Instance>, left: Option<RoomId>) -> Vec<RoomId> {
        let failed_on =
            troubled.iter().flat_map(Instance::failed_on).filter_map(|node| self.draft.capacity.named(&node));
        failed_on.filter(|id| Some(*id) != left).chain(left).collect()
    }

    /// Why a new instance might be a second one, in a group that must not run twice.
    fn rival(&mut self, target: Target) -> Option<String> {
        let job = self.job;
        if !self.rules.never_runs_twice || job.spec.r#type.is_per_node() {
            return None;
        }
        let (placing, draft) = self.placing(target);
        draft.capacity.rival_of(job, placing.leash.home().is_none().then_some(&placing.demand))
    }

    /// Moves a flawed instance on, if it is its turn. `failed` is an earlier successor. Returns whether it did.
    fn replace(&mut self, seat: &Seat, old: Instance, failed: Option<Instance>) -> bool {
        let is_misplaced = old.flaw == Flaw::Misplaced;
        if old.flaw == Flaw::None || (seat.is_frozen && !is_misplaced) {
            return false;
        }
        let update = self.turn_to_update(&old);
        let reason = if is_misplaced { StopReason::Evicted } else { StopReason::Updated };
        if self.rules.is_batch || seat.is_canary || (is_misplaced && seat.is_frozen) {
            self.draft.stop(old.allocation, reason);
            return true;
        }
        if let Some(target) = update.filter(|target| !is_misplaced && self.can_take_as_it_runs(*target, &old)) {
            return self.update_in_place(target, old);
        }
        let is_free = is_misplaced && !old.is_available();
        if update.is_none() && !is_free && !(is_misplaced && self.turns.may_move()) {
            return false;
        }
        let target = update.unwrap_or(self.course.fallback(Some(&old)));
        let home = self.draft.capacity.home_of(old.allocation);
        let elsewhere = self.find(target, seat, &self.shunned(failed, home.filter(|_| is_misplaced)));
        let may_overlap = self.rules.may_overlap(&old) && !self.placing(target).0.group.is_exclusive();
        if let Some(room) = elsewhere.filter(|_| may_overlap) {
            self.turns.overlaps(&old);
            self.create(target, seat, room, Some(old), failed, Vec::new());
            return true;
        }
        // An instance is stopped first only if its successor will then have somewhere to go.
        let has_room = elsewhere.is_some() || home.is_some_and(|home| self.fits(target, home, Some(old.allocation)));
        if may_overlap && !has_room {
            self.placing(target).0.lacks_room(seat, Some(old.allocation));
            return false;
        }
        if update.is_none() && !is_free && !self.turns.may_interrupt_to_move() {
            return false;
        }
        // Only an update is held back, but an instance that moves is missed as well.
        if old.is_available() && !self.turns.has_spare() && !is_misplaced {
            self.summary.indispensable(old.allocation, self.group.update.min_available);
            if may_overlap {
                self.placing(target).0.lacks_room(seat, Some(old.allocation));
            }
            return false;
        }
        if is_misplaced || self.has_images(target, old) {
            // Room is asked for last. What is preempted for one that must still wait comes back, and is preempted again.
            if !has_room {
                self.placing(target).0.lacks_room(seat, Some(old.allocation));
                return false;
            }
            self.draft.stop(old.allocation, reason);
            self.hold(target, seat, old, is_misplaced);
        }
        self.turns.interrupts(&old);
        true
    }

    /// Keeps the room that `fill` will choose once `old` has ended.
    fn hold(&mut self, target: Target, seat: &Seat, old: Instance, is_misplaced: bool) {
        let home = self.draft.capacity.home_of(old.allocation);
        let here = home.filter(|home| self.fits(target, *home, Some(old.allocation)));
        let shunned = home.filter(|_| is_misplaced);
        let Some(room) =
            here.filter(|_| !is_misplaced).or_else(|| self.find(target, seat, shunned.as_slice())).or(here)
        else {
            return;
        };
        let (placing, draft) = self.placing(target);
        let hold = Hold::new(old.allocation, &placing.demand, draft.capacity, room);
        if Some(room) == home {
            draft.holds_in_place.push(hold)
        } else {
            draft.capacity.hold(hold)
        }
        self.count_on(room);
    }

    /// Whether the node has pulled what the successor needs. If not, it is asked to.
    fn has_images(&mut self, target: Target, old: Instance) -> bool {
        let Allocation { spec, status, .. } = old.allocation;
        // One who stands in for an agent reports no tasks, and pulls nothing.
        let may_pull = old.is_available() && !status.tasks.is_empty() && !self.draft.round.is_unpaced;
        let (placing, draft) = self.placing(target);
        let version = &placing.version_name;
        let pulled = status.prefetch.as_ref().filter(|it| it.version == *version && spec.next_images == placing.images);
        if !may_pull
            || !placing.group.tasks.iter().any(|task| task.is_container())
            || pulled.is_some_and(|one| one.failure.is_empty())
        {
            return true;
        }
        if (&spec.next_version, &*spec.next_images) != (version, placing.images) {
            let mut asked = old.allocation.clone();
            (asked.spec.next_version, asked.spec.next_images) = (version.clone(), placing.images.into());
            draft.update(asked);
        }
        self.summary.pulling(old.allocation, pulled.map(|pulled| &*pulled.failure));
        false
    }

    /// `troubled` failed or fell silent, and hands on its count of attempts.
    fn create(
        &mut self,
        target: Target,
        seat: &Seat,
        room: RoomId,
        previous: Option<Instance>,
        troubled: Option<Instance>,
        unchanged: Vec<Allocation>,
    ) {
        let (job, homes) = (self.job, self.homes);
        let (placing, draft) = self.placing(target);
        let mut new = placing.allocation(seat, room, previous, draft);
        let make = homes.furnish(job, placing.group, &mut new, draft);
        // Another version, another run or other inputs start with all their attempts.
        let is_retry = |one: &Instance| one.is_current == (target == Target::New);
        let retried = troubled.filter(|one| is_retry(one) && !one.has_old_inputs).map(|one| &one.allocation.status);
        let replacement = retried.and_then(|status| status.replacement.as_ref());
        new.spec.crashes =
            retried.filter(|status| status.phase == Phase::Failed).and_then(|status| status.crashes.clone());
        new.spec.input_change = self.course.inputs.change();
        let due = replacement.filter(|replacement| replacement.state == ReplacementState::Due);
        new.spec.attempt = due.map_or(0, |replacement| replacement.attempt);
        if new.spec.attempt > 0 && self.draft.round.may_record {
            new.spec.failed_on = troubled.iter().flat_map(Instance::failed_on).collect();
        }
        let update =
            troubled.filter(|one| one.phase().is_finished()).map(|one| stopped(one.allocation, StopReason::Replaced));
        self.draft.plan.steps.push(Step { create: Some(new), update, unchanged, make, amend: None });
        self.count_on(room);
    }

    fn count_on(&mut self, room: RoomId) {
        self.placed.push(room);
        self.placings.iter_mut().flatten().for_each(|placing| placing.count_on(room, self.draft.capacity));
    }

    fn fits(&mut self, target: Target, room: RoomId, without: Option<&Allocation>) -> bool {
        let (placing, draft) = self.placing(target);
        placing.fits(draft.capacity, room, without)
    }

    fn find(&mut self, target: Target, seat: &Seat, shunned: &[RoomId]) -> Option<RoomId> {
        let (judged, placed) = (self.judged, std::mem::take(&mut self.placed));
        let staying = |capacity: &Capacity| {
            let instances = judged.iter().flat_map(|(seat, _)| seat.slot.wanted());
            let staying = instances.filter(|one| one.is_live() && one.flaw == Flaw::None);
            staying.filter_map(|one| capacity.home_of(one.allocation)).chain(placed.iter().copied()).collect()
        };
        let (placing, draft) = self.placing(target);
        let found = placing.find(seat, draft.capacity, shunned, staying);
        self.placed = placed;
        found
    }

    fn placing(&mut self, target: Target) -> (&mut Placing<'a>, &mut Draft<'b>) {
        let placing = self.placings[target as usize].get_or_insert_with(|| {
            let good = self.course.good.filter(|_| target == Target::Good);
            let name = good.map_or_else(|| self.job.version_name(), |good| good.version.metadata.name.clone());
            let group = good.map_or(self.group, |good| good.group);
            Placing::new(self.job, group, name, self.course.images(target), self.draft.capacity)
        });
        placing.aim(self.index, self.homes, self.draft.capacity);
        (placing, self.draft)
    }
}
