//! Amounts of CPU and memory, written as Kubernetes writes them.

use std::borrow::Cow;
use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Sub};
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::decimal::Decimal;
use crate::ids::{serde_as_text, string_schema};

/// CPU in thousandths of a core, written as `0.5` or `500m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cpu(pub u64);
string_schema!(Cpu, {"x-kubernetes-int-or-string": true, "format": "quantity"});
serde_as_text!(Cpu);

/// A number of bytes, written as `1Gi` or `1G`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);
string_schema!(Bytes, {"x-kubernetes-int-or-string": true, "format": "quantity"});
serde_as_text!(Bytes);

const BYTE_UNITS: [(&str, u64); 11] = [
    ("Pi", 1 << 50),
    ("P", 1_000_000_000_000_000),
    ("Ti", 1 << 40),
    ("T", 1_000_000_000_000),
    ("Gi", 1 << 30),
    ("G", 1_000_000_000),
    ("Mi", 1 << 20),
    ("M", 1_000_000),
    ("Ki", 1 << 10),
    ("k", 1000),
    ("", 1),
];

/// Reads a decimal number and a unit exactly, rounding up to a whole amount.
fn parse(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let (number, unit) = Decimal::read(text.trim())?;
    let (_, size) = units.iter().find(|(name, _)| *name == unit.trim_start())?;
    number.times(*size)?.try_into().ok()
}

impl FromStr for Cpu {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let amount = parse(text, &[("m", 1), ("", 1000)]);
        amount
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not an amount of CPU such as 2, 0.5 or 500m"))
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.0 % 1000 {
            0 => write!(formatter, "{}", self.0 / 1000),
            _ => write!(formatter, "{}m", self.0),
        }
    }
}

impl Bytes {
    pub const fn mebibytes(count: u64) -> Self {
        Self(count << 20)
    }

    /// Rounded for people, such as `1.5Gi`.
    pub fn approximate(self) -> String {
        let binary = BYTE_UNITS
            .iter()
            .find(|(unit, size)| unit.ends_with('i') && self.0 >= *size);
        let (unit, size) = binary.copied().unwrap_or(("", 1));
        format!("{}{unit}", (self.0 as f64 / size as f64 * 10.0).floor() / 10.0)
    }
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let amount = parse(text, &BYTE_UNITS);
        amount
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a size such as 256Mi, 1Gi or 1G"))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let exact = BYTE_UNITS
            .iter()
            .find(|(_, size)| self.0 >= *size && self.0.is_multiple_of(*size));
        let (unit, size) = exact.copied().unwrap_or(("", 1));
        write!(formatter, "{}{unit}", self.0 / size)
    }
}

/// CPU and memory together. Sums and differences saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct Resources {
    /// Cores, such as `2` or `500m`.
    pub cpu: Cpu,
    /// Bytes, such as `256Mi`.
    pub memory: Bytes,
}

impl Resources {
    pub fn fits_in(self, room: Resources) -> bool {
        self.cpu <= room.cpu && self.memory <= room.memory
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cpu: Cpu(self.cpu.0.saturating_add(other.cpu.0)),
            memory: Bytes(self.memory.0.saturating_add(other.memory.0)),
        }
    }
}

impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            cpu: Cpu(self.cpu.0.saturating_sub(other.cpu.0)),
            memory: Bytes(self.memory.0.saturating_sub(other.memory.0)),
        }
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_amounts_have_one_written_form() {
        for (written, canonical) in [
            ("0.5", "500m"),
            (".5", "500m"),
            ("500m", "500m"),
            ("2000m", "2"),
            ("0.0001", "1m"),
        ] {
            assert_eq!(written.parse::<Cpu>().unwrap().to_string(), canonical);
        }
        for (written, canonical) in [
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("1000M", "1G"),
            ("1 Gi", "1Gi"),
            ("0", "0"),
        ] {
            assert_eq!(written.parse::<Bytes>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn malformed_amounts_are_refused() {
        for written in [
            "",
            ".",
            "-1",
            "1.2.3",
            "1GB",
            "512m",
            "1,5Gi",
            "99999999999999999999Pi",
            "Gi",
        ] {
            assert!(written.parse::<Bytes>().is_err(), "{written}");
        }
    }
}
