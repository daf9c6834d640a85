//! Keeps every wait of an allocation as long as it was, when the wall clock is set.

use orch_api::Time;

use super::Record;
use super::stop::StopStage;
use crate::clock::is_clock_step;

/// Moves each of its times along with the clock, which now dates the boot `booted_at`. Returns whether it had to.
pub(crate) fn follow_clock(record: &mut Record, booted_at: Time) -> bool {
    let earlier = *record.booted_at.get_or_insert(booted_at);
    if !is_clock_step(earlier, booted_at) {
        return false;
    }
    record.booted_at = Some(booted_at);
    let mut times = Vec::from_iter(record.first_start.iter_mut().chain(record.health.times()));
    for task in &mut record.tasks {
        let optional = [
            &mut task.status.started_at,
            &mut task.status.finished_at,
            &mut task.due,
            &mut task.deadline,
        ];
        times.extend(optional.into_iter().flatten());
        times.push(&mut task.window.began);
        if let Some(stop) = &mut task.stop {
            times.push(&mut stop.began);
            if let StopStage::DelayingUntil(until) = &mut stop.stage {
                times.push(until);
            }
        }
    }
    for time in times {
        *time = *time + booted_at.since(earlier) - earlier.since(booted_at);
    }
    true
}
