//! Instants and lengths of time, as objects hold them.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::decimal::Decimal;
use crate::ids::{serde_as_text, string_schema};

/// A wall-clock instant, to the millisecond, written as RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time {
    unix_milliseconds: i64,
}
string_schema!(Time, {"type": "string", "format": "date-time"});
serde_as_text!(Time);

impl Time {
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// The time from `earlier` to this, or zero if it is not earlier.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(
            self.unix_milliseconds
                .saturating_sub(earlier.unix_milliseconds)
                .try_into()
                .unwrap_or(0),
        )
    }

    pub(crate) fn in_zone(self, zone: &jiff::tz::TimeZone) -> jiff::ZonedDateTime {
        jiff::Timestamp::from_millisecond(self.unix_milliseconds)
            .unwrap_or(jiff::Timestamp::MAX)
            .to_zoned_datetime(zone.clone())
    }

    pub fn whole_seconds(self) -> Self {
        Self {
            unix_milliseconds: self.unix_milliseconds / 1000 * 1000,
        }
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self::default() + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, duration: Duration) -> Time {
        let milliseconds = i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
        Self {
            unix_milliseconds: self.unix_milliseconds.saturating_add(milliseconds),
        }
    }
}

impl Sub<Duration> for Time {
    type Output = Time;

    fn sub(self, duration: Duration) -> Time {
        let milliseconds = i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
        Self {
            unix_milliseconds: self.unix_milliseconds.saturating_sub(milliseconds),
        }
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.parse::<jiff::Timestamp>();
        let timestamp = parsed.map_err(|_| format!("{text:?} is not a time such as 2030-01-31T12:00:00Z"))?;
        Ok(Self {
            unix_milliseconds: timestamp.as_millisecond(),
        })
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        jiff::Timestamp::from_millisecond(self.unix_milliseconds)
            .unwrap_or(jiff::Timestamp::MAX)
            .fmt(formatter)
    }
}

/// A length of time, written as `90s` or `1m30s`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);
string_schema!(Span, {"type": "string", "format": "duration"});
serde_as_text!(Span);

impl Span {
    /// Ten years: longer than any real wait, and safe to add to any clock.
    const MAX: Duration = Duration::from_secs(3650 * 86_400);

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('M') {
            return Err(format!("{text:?} is ambiguous: write m for minutes, or d for days"));
        }
        match nanoseconds(text.trim()) {
            Some(total) if total > Self::MAX.as_nanos() => Err(format!("{text:?} is longer than the limit of 3650d")),
            Some(total) if total % 1_000_000 != 0 => Err(format!("{text:?} is finer than 1ms")),
            Some(total) => Ok(Self(Duration::from_nanos_u128(total))),
            None if text.parse::<u64>().is_ok() => Err(format!("{text} needs a unit, such as {text}s")),
            None => Err(format!("{text:?} is not a duration such as 500ms, 90s or 1m30s")),
        }
    }
}

/// Adds up numbers with units. The humantime crate would not do: some large sums make it panic, and it reads `1 5s` as
/// `15s`.
fn nanoseconds(mut text: &str) -> Option<u128> {
    if text == "0" {
        return Some(0);
    }
    let mut total: u128 = 0;
    loop {
        let (number, rest) = Decimal::read(text)?;
        let rest = rest.trim_start();
        let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len()));
        total = total.checked_add(number.times(nanoseconds_in(unit)?)?)?;
        text = rest.trim_start();
        if text.is_empty() {
            return Some(total);
        }
    }
}

fn nanoseconds_in(unit: &str) -> Option<u64> {
    const SECOND: u64 = 1_000_000_000;
    const DAY: u64 = 86_400 * SECOND;
    Some(match unit {
        "ns" | "nsec" | "nanos" => 1,
        "us" | "µs" | "usec" => 1000,
        "ms" | "msec" | "millis" => 1_000_000,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "m" | "min" | "mins" | "minute" | "minutes" => 60 * SECOND,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600 * SECOND,
        "d" | "day" | "days" => DAY,
        "w" | "wk" | "wks" | "week" | "weeks" => 7 * DAY,
        "month" | "months" => DAY / 100 * 3044,
        "y" | "yr" | "yrs" | "year" | "years" => DAY / 100 * 36_525,
        _ => return None,
    })
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut left = self.0.as_millis();
        if left == 0 {
            return formatter.write_str("0s");
        }
        for (unit, size) in [("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)] {
            if left >= size {
                write!(formatter, "{}{unit}", left / size)?;
                left %= size;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_have_one_written_form() {
        for (written, canonical) in [
            ("90s", "1m30s"),
            ("1m30s", "1m30s"),
            ("1m 30s", "1m30s"),
            ("1.5s", "1s500ms"),
            ("0", "0s"),
            ("2d", "48h"),
            ("0.001h", "3s600ms"),
        ] {
            assert_eq!(written.parse::<Span>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn bad_spans_name_the_cause() {
        for (written, cause) in [
            ("30", "needs a unit"),
            ("-1s", "not a duration"),
            ("5M", "ambiguous"),
            ("11y", "limit"),
            ("1us", "finer"),
            ("18446744073709551615s 1000ms", "limit"),
            ("1 5s", "not a duration"),
        ] {
            assert!(written.parse::<Span>().unwrap_err().contains(cause), "{written}");
        }
    }
}
