//! Integer arithmetic. As in Sprig, it wraps around, and what is no number counts as 0.

use std::num::IntErrorKind;

use crate::arguments::{Function, Outcome, exactly, first_and_rest, one};
use crate::budget::within_limit;
use crate::value::OVERHEAD;
use crate::{Convert, Value};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "int" | "int64" => |arguments| Ok(Value::Integer(one(arguments)?.to_integer())),
        "atoi" => |arguments| Ok(Value::Integer(decimal(one(arguments)?.raw()?))),
        "float64" => |arguments| Ok(Value::Float(one(arguments)?.to_float())),
        "add1" => |arguments| Ok(Value::Integer(one(arguments)?.to_integer().wrapping_add(1))),
        "add" => |arguments| {
            Ok(Value::Integer(
                arguments.iter().map(Value::to_integer).fold(0, i64::wrapping_add),
            ))
        },
        "sub" => |arguments| fold(exactly::<2>(arguments)?, i64::wrapping_sub),
        "mul" => |arguments| fold(arguments, i64::wrapping_mul),
        "max" => |arguments| fold(arguments, i64::max),
        "min" => |arguments| fold(arguments, i64::min),
        "div" => |arguments| divide(arguments, i64::wrapping_div),
        "mod" => |arguments| divide(arguments, i64::wrapping_rem),
        // Nomad's take the left operand last.
        "subtract" => |arguments| fold(&swapped(arguments)?, i64::wrapping_sub),
        "divide" => |arguments| divide(&swapped(arguments)?, i64::wrapping_div),
        "modulo" => |arguments| divide(&swapped(arguments)?, i64::wrapping_rem),
        "floor" => |arguments| Ok(Value::Float(one(arguments)?.to_float().floor())),
        "ceil" => |arguments| Ok(Value::Float(one(arguments)?.to_float().ceil())),
        "until" => |arguments| {
            let end = one(arguments)?.integer()?;
            within_limit(
                usize::try_from(end.unsigned_abs())
                    .unwrap_or(usize::MAX)
                    .saturating_mul(OVERHEAD),
            )?;
            Ok(Value::list(
                (0..end.abs()).map(|step| Value::Integer(step * end.signum())),
            ))
        },
        _ => return None,
    })
}

/// Unlike `int`, `atoi` gives the nearest integer for one that is too large.
fn decimal(text: &[u8]) -> i64 {
    String::from_utf8_lossy(text)
        .parse::<i64>()
        .unwrap_or_else(|error| match error.kind() {
            IntErrorKind::PosOverflow => i64::MAX,
            IntErrorKind::NegOverflow => i64::MIN,
            _ => 0,
        })
}

fn fold(arguments: &[Value], operation: fn(i64, i64) -> i64) -> Outcome {
    let (first, rest) = first_and_rest(arguments)?;
    Ok(Value::Integer(
        rest.iter().map(Value::to_integer).fold(first.to_integer(), operation),
    ))
}

fn divide(arguments: &[Value], operation: fn(i64, i64) -> i64) -> Outcome {
    let [_, divisor] = exactly(arguments)?;
    if divisor.to_integer() == 0 {
        Err("division by zero".into())
    } else {
        fold(arguments, operation)
    }
}

fn swapped(arguments: &[Value]) -> Result<[Value; 2], String> {
    exactly(arguments).map(|[right, left]| [left.clone(), right.clone()])
}
