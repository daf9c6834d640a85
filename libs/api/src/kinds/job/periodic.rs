//! When a periodic job launches.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::ZonedDateTime;
use jiff::tz::TimeZone;

use crate::Cause;
use crate::kinds::prelude::*;

fields! {
    pub struct Periodic {
        /// 1 to 32 cron expressions, such as `30 2 * * *` or `@daily`. A sixth field in front gives the seconds.
        pub schedules: Vec<String>,
        /// The zone of the schedules, such as `Europe/Berlin`. Default UTC.
        pub time_zone: String,
        /// If the last launch still runs: `forbid` (default) skips the new one, `allow` starts it, `replace` does
        /// so after stopping the last.
        pub overlap: Overlap,
        /// For instants that passed while nothing could launch: `runOnce` (default) or `skip`.
        pub missed: Missed,
    }

    /// How far the `periodic` controller has come.
    pub struct Launches {
        /// The `metadata.generation` that `next` was worked out for.
        pub generation: u64,
        /// The last instant that was launched or skipped.
        pub through: Option<Time>,
        pub next: Option<Time>,
        /// The name of the job that was launched last.
        pub last: String,
        /// The `controls.run` that was acted on.
        pub run: u32,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Overlap {
    /// Skips a launch while an earlier one has not ended.
    #[default]
    Forbid,
    /// Starts it beside the earlier one.
    Allow,
    /// Stops the earlier one first.
    Replace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Missed {
    /// Launches the latest of those instants only.
    #[default]
    RunOnce,
    /// Waits for the next instant.
    Skip,
}

impl Periodic {
    /// On each launch: the name of the periodic job.
    pub const LAUNCH_LABEL: &str = "orch.dev/launched-by";
    const MOST_SCHEDULES: usize = 32;
}

/// The instants of a periodic job. On the days that the clocks change, a fixed time of day still comes once.
pub struct CronSchedule {
    schedules: Vec<Cron>,
    zone: TimeZone,
}

impl CronSchedule {
    pub fn of(periodic: &Periodic) -> Result<Self, Cause> {
        let cause = |field: &str, message| Cause {
            field: format!("spec.periodic.{field}"),
            message,
        };
        let zone = match periodic.time_zone.as_str() {
            "" => TimeZone::UTC,
            name => TimeZone::get(name)
                .map_err(|_| cause("timeZone", format!("{name:?} is not a time zone such as Europe/Berlin")))?,
        };
        if !(1..=Periodic::MOST_SCHEDULES).contains(&periodic.schedules.len()) {
            return Err(cause(
                "schedules",
                format!("must have 1 to {} entries", Periodic::MOST_SCHEDULES),
            ));
        }
        let parser = CronParser::builder()
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .sloppy_ranges(true)
            .build();
        let start = Time::default().in_zone(&TimeZone::UTC);
        let parse = |(index, text): (usize, &String)| {
            let refusal =
                |why: &dyn std::fmt::Display| cause(&format!("schedules[{index}]"), format!("{text:?} {why}"));
            if text.len() > 256 || !text.is_ascii() {
                return Err(refusal(&"must be at most 256 ASCII characters"));
            }
            let cron = parser
                .parse(text)
                .map_err(|error| refusal(&format_args!("is not like \"30 2 * * *\": {error}")))?;
            cron.find_next_occurrence(&start, true)
                .map(|_| cron)
                .map_err(|_| refusal(&"never comes"))
        };
        Ok(Self {
            schedules: periodic
                .schedules
                .iter()
                .enumerate()
                .map(parse)
                .collect::<Result<_, _>>()?,
            zone,
        })
    }

    fn search(
        &self,
        from: Time,
        find: fn(&Cron, &ZonedDateTime) -> Option<ZonedDateTime>,
    ) -> impl Iterator<Item = Time> {
        let from = from.whole_seconds().in_zone(&self.zone);
        let found = self.schedules.iter().filter_map(move |cron| find(cron, &from));
        found
            .filter_map(|found| std::time::SystemTime::try_from(found).ok())
            .map(Time::from)
    }

    pub fn first_after(&self, time: Time) -> Option<Time> {
        self.search(time, |cron, from| cron.find_next_occurrence(from, false).ok())
            .min()
    }

    /// The last instant at or before `time`.
    pub fn latest_by(&self, time: Time) -> Option<Time> {
        self.search(time, |cron, from| cron.find_previous_occurrence(from, true).ok())
            .max()
    }

    pub fn has(&self, time: Time) -> bool {
        self.latest_by(time) == Some(time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cron_schedule(schedule: &str, zone: &str) -> Result<CronSchedule, Cause> {
        CronSchedule::of(&Periodic {
            schedules: vec![schedule.into()],
            time_zone: zone.into(),
            ..Periodic::default()
        })
    }

    #[test]
    fn a_daily_time_comes_once_on_both_days_that_the_clocks_change() {
        for (schedule, from, instants) in [
            (
                "30 2 * * *",
                "2026-03-28T00:00:00Z",
                ["2026-03-28T01:30:00Z", "2026-03-29T01:00:00Z", "2026-03-30T00:30:00Z"],
            ),
            (
                "30 2 * * *",
                "2026-10-24T00:00:00Z",
                ["2026-10-24T00:30:00Z", "2026-10-25T00:30:00Z", "2026-10-26T01:30:00Z"],
            ),
            (
                "30 * * * *",
                "2026-10-25T00:00:00Z",
                ["2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z", "2026-10-25T02:30:00Z"],
            ),
        ] {
            let cron_schedule = cron_schedule(schedule, "Europe/Berlin").unwrap();
            let mut time = from.parse().unwrap();
            for expected in instants {
                let before = std::mem::replace(&mut time, expected.parse().unwrap());
                assert_eq!(cron_schedule.first_after(before), Some(time), "{schedule}");
                assert_eq!(
                    cron_schedule.latest_by(time + std::time::Duration::from_secs(3599)),
                    Some(time),
                    "{schedule}"
                );
                assert!(cron_schedule.has(time), "{expected}");
            }
        }
    }

    #[test]
    fn a_bad_schedule_or_zone_is_named() {
        for (schedule, zone, cause) in [
            ("61 * * * *", "", "is not like"),
            ("0 0 30 2 *", "", "never"),
            ("@daily", "Berlin", "time zone"),
            ("", "", "is not like"),
        ] {
            assert!(
                cron_schedule(schedule, zone).err().unwrap().message.contains(cause),
                "{schedule}"
            );
        }
    }
}
