//! Launches periodic jobs. A launch is a job of its own, made in one transaction with the record that its instant is
//! dealt with, so no failover can repeat or lose one.

#[cfg(test)]
mod tests;

use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{
    ConditionType, ControllerName, Job, JobSpec, Kind, Launches, Missed, Object, ObjectKey, ObjectMeta, Overlap,
    OwnerReference, Periodic, Resource, Time, Timetable,
};

use super::{Controller, Decision, Notice, Pass};
use crate::engine::{Queue, Subject, World};

/// A launch that is later than this, which outlasts a failover, counts as missed.
const GRACE: Duration = Duration::from_secs(60);
/// The wall clock can be set, so no wait relies on it for longer.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A launch in which nothing has run for this long gives way to the next.
const LONGEST_IDLE: Duration = Duration::from_secs(600);
const SUCCEEDED_KEPT: usize = 3;
const FAILED_KEPT: usize = 3;
/// Bounds `overlap: allow` when launches never end.
const MOST_ACTIVE: usize = 100;

pub(super) struct PeriodicController;

impl Controller for PeriodicController {
    fn notice(&mut self, notice: &Notice, queue: &mut Queue) {
        let Object::Job(job) = notice.object else { return };
        if job.spec.periodic.is_some() || job.status.launches.is_some() {
            queue.add(notice.subject(), notice.now);
        } else if let Some(parent) = job.metadata.labels.get(Periodic::LAUNCH_LABEL).filter(|_| !is_active(job)) {
            queue.add((Kind::Job, ObjectKey::new(&job.metadata.namespace, parent)), notice.now);
        }
    }

    fn decide(&mut self, (_, key): &Subject, pass: &mut Pass) -> Decision {
        let mut decision = Decision::default();
        let Some(job) = pass.world.get::<Job>(key).filter(|job| job.metadata.deletion_timestamp.is_none()) else {
            return decision;
        };
        let launches = launches_of(job, pass.world, pass.clock.wall);
        let (mut next, mut writes) = (job.clone(), Vec::new());
        next.status.launches = job.spec.periodic.as_ref().map(|periodic| {
            let (record, occasion) = advance(job, periodic, pass.clock.wall);
            writes = occasion.map(|occasion| act(job, periodic, occasion, &launches, pass)).unwrap_or_default();
            let launched = writes.last().filter(|write| write.resource == Kind::Job);
            let last = launched.map_or(record.last.clone(), |write| write.key.name.to_string());
            Box::new(Launches { last, ..record })
        });
        if let Some(due_at) = next.status.launches.as_ref().and_then(|record| record.next) {
            decision.again_within(due_at.since(pass.clock.wall).clamp(Duration::from_millis(1), LONGEST_WAIT));
        }
        if next != *job {
            writes.push(Write::update_status(&next));
            decision.transactions.push(writes);
        }
        tidy(job, &launches, &mut decision);
        decision
    }
}

#[derive(Clone, Copy)]
enum Occasion {
    Due(Time),
    Missed(Time),
    /// `orchctl run`, with the count of such orders.
    Ordered(u32),
}

/// The record after the next thing that there is to deal with, and that thing.
fn advance(job: &Job, periodic: &Periodic, now: Time) -> (Launches, Option<Occasion>) {
    let timetable = Timetable::of(periodic).ok().filter(|_| !job.spec.stopped);
    let mut record = job.status.launches.as_deref().cloned().unwrap_or_default();
    let is_new = record.generation != job.metadata.generation;
    // The clock has come back by more than two leaders differ. An instant whose launch is still kept is not repeated.
    let is_set_back = record.through.take_if(|through| *through > now + GRACE).is_some();
    // An edit that leaves the awaited instant in the schedule must not lose it.
    let awaited = record.next.filter(|at| !is_new || timetable.as_ref().is_some_and(|timetable| timetable.has(*at)));
    let mut occasion = None;
    (record.generation, record.next) = (job.metadata.generation, awaited);
    match (&timetable, awaited.filter(|at| *at <= now)) {
        (Some(timetable), Some(first)) => {
            // Of the instants that have passed, only the latest is worth a launch, unless all are recent.
            let instant = if now.since(first) <= GRACE { first } else { timetable.latest_by(now).unwrap_or(first) };
            let is_missed = now.since(instant) > GRACE && periodic.missed == Missed::Skip;
            occasion = Some(if is_missed { Occasion::Missed(instant) } else { Occasion::Due(instant) });
            (record.through, record.next) = (Some(instant), timetable.first_after(instant));
        }
        // A clock that is a little behind must not bring back an instant that another leader has dealt with.
        (Some(timetable), None) => {
            let next = timetable.first_after(now.max(record.through.unwrap_or(now)));
            let is_too_far = next.zip(awaited).is_some_and(|(next, awaited)| next + GRACE < awaited);
            record.next = if is_new || is_set_back || is_too_far { next } else { awaited };
        }
        _ => {}
    }
    if occasion.is_none() && record.run != job.status.controls.run {
        record.run = job.status.controls.run;
        occasion = (!job.spec.stopped).then_some(Occasion::Ordered(record.run));
    }
    (record, occasion)
}

fn act(job: &Job, periodic: &Periodic, occasion: Occasion, launches: &[&Job], pass: &mut Pass) -> Vec<Write> {
    let is_stuck = |launch: &&Job| {
        let is_outdated = launch.spec != JobSpec { periodic: None, ..job.spec.clone() };
        let is_over = |since| is_outdated || pass.timeline.left(since, LONGEST_IDLE).is_zero();
        launch.is_observed() && launch.status.idle_since.is_some_and(is_over)
    };
    let (stuck, active): (Vec<_>, Vec<_>) = launches.iter().copied().filter(|it| is_active(it)).partition(is_stuck);
    let (suffix, which) = match occasion {
        Occasion::Due(at) | Occasion::Missed(at) => {
            (at.since(Time::default()).as_secs().to_string(), format!("for {at}"))
        }
        Occasion::Ordered(count) => (format!("run{count}"), "that was ordered".into()),
    };
    let new = launch(job, &suffix);
    let obstacle = match (occasion, periodic.overlap, active.first()) {
        (Occasion::Missed(_), ..) => Some("its time had passed".into()),
        _ if pass.world.get::<Job>(&new.metadata.key()).is_some() => Some(format!("{} exists", new.metadata.name)),
        (_, Overlap::Forbid, Some(earlier)) => Some(format!("{} has not ended", earlier.metadata.name)),
        _ if active.len() >= MOST_ACTIVE => Some(format!("{MOST_ACTIVE} launches have not ended")),
        _ => None,
    };
    if let Some(obstacle) = obstacle {
        let message = format!("skipped the launch {which}, as {obstacle}");
        return vec![pass.warning(ControllerName::Periodic, job, "LaunchSkipped", message)];
    }
    let replaced = active.iter().filter(|_| periodic.overlap == Overlap::Replace).chain(&stuck).take(20);
    let event = stuck.first().map(|earlier| {
        let message =
            format!("{} could not start its work, and gives way to the launch {which}", earlier.metadata.name);
        pass.warning(ControllerName::Periodic, job, "LaunchGivenUp", message)
    });
    replaced.map(|earlier| stop(earlier)).chain(event).chain([Write::create(&new)]).collect()
}

/// What the names of a job's launches start with. The rest must fit into the 63 characters of a job's name.
fn stem(job: &Job) -> String {
    let ObjectMeta { name, uid, .. } = &job.metadata;
    if name.len() <= 49 { format!("{name}-") } else { format!("{}-{}-", &name[..40], uid.short()) }
}

fn launch(job: &Job, suffix: &str) -> Job {
    let ObjectMeta { name, namespace, uid, labels, .. } = &job.metadata;
    let owner = OwnerReference {
        api_version: Job::INFO.api_version.into(),
        kind: Job::INFO.name.into(),
        name: name.to_string(),
        uid: *uid,
        controller: true,
        block_owner_deletion: true,
    };
    let metadata = ObjectMeta {
        labels: labels.iter().chain([(Periodic::LAUNCH_LABEL, name.as_str())]).collect(),
        owner_references: [owner].into_iter().collect(),
        ..ObjectMeta::named(ObjectKey::new(namespace, &format!("{}{suffix}", stem(job))))
    };
    Job { metadata, spec: JobSpec { periodic: None, ..job.spec.clone() }, ..Job::default() }
}

/// Newest first. Those that a clock dated far ahead come last, or they would outlast every later one.
fn launches_of<'a>(job: &'a Job, world: &'a World, now: Time) -> Vec<&'a Job> {
    let named = world.named_like(Kind::Job, ObjectKey::new(&job.metadata.namespace, &stem(job)));
    let is_own = |other: &&Job| other.metadata.owner_references.iter().any(|owner| owner.uid == job.metadata.uid);
    let mut launches: Vec<&Job> = named.filter_map(|object| object.try_into().ok()).filter(is_own).collect();
    launches.sort_by_key(|Job { metadata, .. }| {
        std::cmp::Reverse((metadata.creation_timestamp.filter(|at| *at <= now + GRACE), &metadata.name))
    });
    launches
}

fn is_active(launch: &Job) -> bool {
    let has_ended =
        [ConditionType::Complete, ConditionType::Failed].into_iter().any(|one| launch.status.conditions.is_true(one));
    !(launch.spec.stopped || (has_ended && launch.is_observed()))
}

fn stop(launch: &Job) -> Write {
    let mut stopped = launch.clone();
    stopped.spec.stopped = true;
    Write::update(&stopped)
}

/// Stops the launches of a stopped job, and removes all but the last few that have ended.
fn tidy(job: &Job, launches: &[&Job], decision: &mut Decision) {
    let (active, ended): (Vec<&Job>, Vec<_>) = launches.iter().partition(|launch| is_active(launch));
    active.into_iter().filter(|_| job.spec.stopped).for_each(|launch| decision.write(stop(launch)));
    let (succeeded, failed): (Vec<_>, Vec<_>) =
        ended.into_iter().partition(|launch| launch.status.conditions.is_true(ConditionType::Complete));
    let old = succeeded.into_iter().skip(SUCCEEDED_KEPT).chain(failed.into_iter().skip(FAILED_KEPT));
    old.filter(|launch| launch.metadata.deletion_timestamp.is_none())
        .for_each(|launch| decision.write(Write::delete(launch)));
}
