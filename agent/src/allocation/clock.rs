//! Keeps every wait of an allocation as long as it was, when the wall clock is set. No I/O.

use orch_api::Time;

use super::Record;
use super::halt::Stage;
use crate::machine::is_step;

impl Record {
    /// Moves each of its times along with the clock, which now dates the boot `booted_at`. Returns whether it had to.
    pub(super) fn follow_clock(&mut self, booted_at: Time) -> bool {
        let earlier = *self.booted_at.get_or_insert(booted_at);
        if !is_step(earlier, booted_at) {
            return false;
        }
        self.booted_at = Some(booted_at);
        let shift = |time: &mut Time| *time = *time + booted_at.since(earlier) - earlier.since(booted_at);
        self.first_start.iter_mut().chain(self.health.times()).for_each(shift);
        for task in &mut self.tasks {
            let times = [&mut task.status.started_at, &mut task.status.finished_at, &mut task.due, &mut task.deadline];
            times.into_iter().flatten().chain([&mut task.window.began]).for_each(shift);
            if let Some(halt) = &mut task.halt {
                shift(&mut halt.began);
                if let Stage::DelayingUntil(until) = &mut halt.stage {
                    shift(until);
                }
            }
        }
        true
    }
}
