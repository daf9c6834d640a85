//! Launches periodic jobs. A launch is a job of its own, made in one transaction with the record that its instant is
//! dealt with, so no failover can repeat or lose one.

mod launches;
mod schedule;
#[cfg(test)]
mod tests;

use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{ControllerName, Job, JobSpec, Kind, Object, ObjectKey, Overlap, Periodic, Time};

use self::launches::{is_active, launches_of, new_launch, prune_launches, stop_launch};
use self::schedule::{Trigger, next_trigger};
use crate::controller::{Change, Context, Controller, Decision};
use crate::queue::{Queue, Subject};

/// The wall clock can be set, so no wait relies on it for longer.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A launch in which nothing has run for this long gives way to the next.
const LONGEST_IDLE: Duration = Duration::from_secs(600);

/// Bounds `overlap: allow` when launches never end.
const MOST_ACTIVE: usize = 100;
/// How many earlier launches the transaction of a new one stops.
const MOST_STOPPED: usize = 20;

pub(super) struct PeriodicController;

impl Controller for PeriodicController {
    fn on_change(&mut self, change: &Change, queue: &mut Queue) {
        let Object::Job(job) = change.object else { return };
        if job.spec.periodic.is_some() || job.status.launches.is_some() {
            queue.add(change.subject(), change.now);
        } else if let Some(parent) = job.metadata.labels.get(Periodic::LAUNCH_LABEL)
            && !is_active(job)
        {
            queue.add((Kind::Job, ObjectKey::new(&job.metadata.namespace, parent)), change.now);
        }
    }

    fn reconcile(&mut self, (_, key): &Subject, context: &mut Context) -> Decision {
        let mut decision = Decision::default();
        let Some(job) = context
            .cache
            .get::<Job>(key)
            .filter(|job| job.metadata.deletion_timestamp.is_none())
        else {
            return decision;
        };
        let launches = launches_of(job, context.cache, context.clock.wall);
        let mut next = job.clone();
        let mut writes = Vec::new();
        next.status.launches = None;
        if let Some(periodic) = &job.spec.periodic {
            let (mut record, trigger) = next_trigger(job, periodic, context.clock.wall);
            if let Some(trigger) = trigger {
                writes = launch_or_skip(job, periodic, trigger, &launches, context);
            }
            if let Some(launched) = writes.last().filter(|write| write.resource == Kind::Job) {
                record.last = launched.key.name.to_string();
            }
            next.status.launches = Some(Box::new(record));
        }
        if let Some(due_at) = next.status.launches.as_ref().and_then(|record| record.next) {
            decision.requeue_within(
                due_at
                    .since(context.clock.wall)
                    .clamp(Duration::from_millis(1), LONGEST_WAIT),
            );
        }
        if next != *job {
            writes.push(Write::update_status(&next));
            decision.transactions.push(writes);
        }
        prune_launches(job, &launches, &mut decision);
        decision
    }
}

/// The writes that launch the job, with the new launch last, or the event that says why it is not.
fn launch_or_skip(
    job: &Job,
    periodic: &Periodic,
    trigger: Trigger,
    launches: &[&Job],
    context: &mut Context,
) -> Vec<Write> {
    let is_stuck = |launch: &&Job| {
        let is_outdated = launch.spec
            != JobSpec {
                periodic: None,
                ..job.spec.clone()
            };
        let is_over = |since| is_outdated || context.timeline.left(since, LONGEST_IDLE).is_zero();
        launch.is_observed() && launch.status.idle_since.is_some_and(is_over)
    };
    let (stuck, active): (Vec<_>, Vec<_>) = launches.iter().copied().filter(|it| is_active(it)).partition(is_stuck);
    let (suffix, which) = match trigger {
        Trigger::Due(at) | Trigger::Missed(at) => {
            (at.since(Time::default()).as_secs().to_string(), format!("for {at}"))
        }
        Trigger::Ordered(count) => (format!("run{count}"), "that was ordered".into()),
    };
    let new = new_launch(job, &suffix);
    let obstacle = match (trigger, periodic.overlap, active.first()) {
        (Trigger::Missed(_), ..) => Some("its time had passed".into()),
        _ if context.cache.get::<Job>(&new.metadata.key()).is_some() => Some(format!("{} exists", new.metadata.name)),
        (_, Overlap::Forbid, Some(earlier)) => Some(format!("{} has not ended", earlier.metadata.name)),
        _ if active.len() >= MOST_ACTIVE => Some(format!("{MOST_ACTIVE} launches have not ended")),
        _ => None,
    };
    if let Some(obstacle) = obstacle {
        let message = format!("skipped the launch {which}, as {obstacle}");
        return vec![context.warning(ControllerName::Periodic, job, "LaunchSkipped", message)];
    }
    let overlapped = if periodic.overlap == Overlap::Replace {
        active.as_slice()
    } else {
        &[]
    };
    let replaced = overlapped.iter().chain(&stuck).take(MOST_STOPPED);
    let event = stuck.first().map(|earlier| {
        let message = format!(
            "{} could not start its work, and gives way to the launch {which}",
            earlier.metadata.name
        );
        context.warning(ControllerName::Periodic, job, "LaunchGivenUp", message)
    });
    replaced
        .map(|earlier| stop_launch(earlier))
        .chain(event)
        .chain([Write::create(&new)])
        .collect()
}
