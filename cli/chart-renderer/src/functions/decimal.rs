//! Helm computes with floats as exact decimals, in which 0.1 and 0.2 make 0.3.

use num_bigint::{BigInt, Sign};
use orch_go_template::{Budget, Convert, Value, shortest};

use super::call::Outcome;

/// Of a quotient.
const PLACES: i32 = 16;
/// Bounds the digits and the exponent, far beyond what a float holds.
const LONGEST: u64 = 10_000;

/// `digits` times ten to the `exponent`.
pub(super) struct Decimal {
    digits: BigInt,
    exponent: i32,
}

pub(super) fn fold(
    arguments: &[Value],
    operation: fn(Decimal, Decimal) -> Option<Decimal>,
    budget: &mut Budget,
) -> Outcome {
    let read = |value: &Value| Decimal::of(value.to_float()).ok_or("a number is not finite");
    let Some((first, rest)) = arguments.split_first() else {
        return Ok(Value::Float(0.0));
    };
    let mut result = read(first)?;
    for value in rest {
        result = operation(result, read(value)?).ok_or("division by zero")?;
        let length = result.digits.bits() / 3 + u64::from(result.exponent.unsigned_abs());
        if length > LONGEST {
            return Err(format!("a number of over {LONGEST} digits is not supported"));
        }
        budget.spend(length as usize * 8)?;
    }
    Ok(Value::Float(
        format!("{}e{}", result.digits, result.exponent)
            .parse()
            .unwrap_or_default(),
    ))
}

impl Decimal {
    /// The shortest that reads back as that float.
    fn of(number: f64) -> Option<Self> {
        let text = shortest(number, true);
        let (mantissa, exponent) = text.split_once('e')?;
        let places = mantissa
            .split_once('.')
            .map_or(0, |(_, fraction)| fraction.len() as i32);
        Some(Self {
            digits: mantissa.replace('.', "").parse().ok()?,
            exponent: exponent.parse::<i32>().ok()? - places,
        })
    }

    /// Its digits for an exponent that is no larger than its own.
    fn digits_at(&self, exponent: i32) -> BigInt {
        &self.digits * BigInt::from(10).pow(self.exponent.abs_diff(exponent))
    }

    pub(super) fn add(self, other: Self) -> Option<Self> {
        let exponent = self.exponent.min(other.exponent);
        Some(Self {
            digits: self.digits_at(exponent) + other.digits_at(exponent),
            exponent,
        })
    }

    pub(super) fn subtract(self, other: Self) -> Option<Self> {
        self.add(Self {
            digits: -other.digits,
            ..other
        })
    }

    pub(super) fn multiply(self, other: Self) -> Option<Self> {
        Some(Self {
            digits: self.digits * other.digits,
            exponent: self.exponent + other.exponent,
        })
    }

    /// A half is rounded away from zero.
    pub(super) fn divide(mut self, other: Self) -> Option<Self> {
        self.exponent += PLACES;
        let exponent = self.exponent.min(other.exponent);
        let halves = (self.digits_at(exponent) * 2_u8).checked_div(&other.digits_at(exponent))?;
        let away = if halves.sign() == Sign::Minus { -1 } else { 1 };
        Some(Self {
            digits: (halves + away) / 2,
            exponent: -PLACES,
        })
    }
}
