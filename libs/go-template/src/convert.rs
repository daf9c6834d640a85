//! Any value as text, JSON or a number, as Sprig converts it.

use crate::cast::{parse_float, parse_integer, without_zero_fraction};
use crate::{Value, json, print};

/// Weigh a value before any of these. What is no number counts as 0.
pub trait Convert {
    /// As `toString` gives it.
    fn to_text(&self) -> Result<Value, String>;
    /// None if it holds a number that is not finite.
    fn to_json(&self) -> Result<Option<String>, String>;
    /// As `int64` gives it.
    fn to_integer(&self) -> i64;
    /// As `float64` gives it.
    fn to_float(&self) -> f64;
}

impl Convert for Value {
    fn to_text(&self) -> Result<Value, String> {
        match self {
            Self::Text(_) | Self::Bytes(_) => Ok(self.clone()),
            Self::Blob(bytes) => Ok(Self::bytes(bytes)),
            _ => Ok(Self::bytes(&print::plain(self)?)),
        }
    }

    fn to_json(&self) -> Result<Option<String>, String> {
        json::write(self, json::Style::Raw)
    }

    fn to_integer(&self) -> i64 {
        match self {
            Self::Float(number) if number.abs() < i64::MAX as f64 => *number as i64,
            // Go leaves this to the processor, and this is amd64's answer.
            Self::Float(_) => i64::MIN,
            Self::Bool(truth) => i64::from(*truth),
            Self::Text(text) => parse_integer(without_zero_fraction(text)).unwrap_or(0),
            other => other.whole().unwrap_or(0) as i64,
        }
    }

    fn to_float(&self) -> f64 {
        match self {
            Self::Float(number) => *number,
            Self::Bool(truth) => f64::from(*truth),
            Self::Text(text) => parse_float(text).unwrap_or(0.0),
            other => other.whole().unwrap_or(0) as f64,
        }
    }
}
