//! Which instant of a periodic job, or which order, is to be dealt with next.

use std::time::Duration;

use orch_api::{CronSchedule, Job, Launches, Missed, Periodic, Time};

/// A launch that is later than this, which outlasts a failover, counts as missed.
pub(super) const MISSED_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(super) enum Trigger {
    Due(Time),
    Missed(Time),
    /// `orchctl run`, with the count of such orders.
    Ordered(u32),
}

/// The record after the next thing that there is to deal with, and that thing.
pub(super) fn next_trigger(job: &Job, periodic: &Periodic, now: Time) -> (Launches, Option<Trigger>) {
    let cron_schedule = if job.spec.stopped {
        None
    } else {
        CronSchedule::of(periodic).ok()
    };
    let mut record = job.status.launches.as_deref().cloned().unwrap_or_default();
    let is_new = record.generation != job.metadata.generation;
    // The clock has come back by more than two leaders differ. An instant whose launch is still kept is not repeated.
    let is_set_back = record
        .through
        .take_if(|through| *through > now + MISSED_AFTER)
        .is_some();
    // An edit that leaves the awaited instant in the schedule must not lose it.
    let awaited = record.next.filter(|at| {
        !is_new
            || cron_schedule
                .as_ref()
                .is_some_and(|cron_schedule| cron_schedule.has(*at))
    });
    let mut trigger = None;
    record.generation = job.metadata.generation;
    record.next = awaited;
    match (&cron_schedule, awaited.filter(|at| *at <= now)) {
        (Some(cron_schedule), Some(first)) => {
            // Of the instants that have passed, only the latest is worth a launch, unless all are recent.
            let instant = if now.since(first) <= MISSED_AFTER {
                first
            } else {
                cron_schedule.latest_by(now).unwrap_or(first)
            };
            let is_missed = now.since(instant) > MISSED_AFTER && periodic.missed == Missed::Skip;
            trigger = Some(if is_missed {
                Trigger::Missed(instant)
            } else {
                Trigger::Due(instant)
            });
            record.through = Some(instant);
            record.next = cron_schedule.first_after(instant);
        }
        // A clock that is a little behind must not bring back an instant that another leader has dealt with.
        (Some(cron_schedule), None) => {
            let next = cron_schedule.first_after(now.max(record.through.unwrap_or(now)));
            let is_too_far = next
                .zip(awaited)
                .is_some_and(|(next, awaited)| next + MISSED_AFTER < awaited);
            record.next = if is_new || is_set_back || is_too_far {
                next
            } else {
                awaited
            };
        }
        _ => {}
    }
    if trigger.is_none() && record.run != job.status.controls.run {
        record.run = job.status.controls.run;
        trigger = (!job.spec.stopped).then_some(Trigger::Ordered(record.run));
    }
    (record, trigger)
}
