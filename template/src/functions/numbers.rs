//! Integer arithmetic. As in Sprig, it wraps around, and what is no number counts as 0.

use super::{Function, Outcome, exactly, first_and_rest, one, texts, within_limit};
use crate::Value;
use crate::lexer::parse_integer;
use crate::value::OVERHEAD;

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "int" | "int64" => |arguments| Ok(Value::Integer(integer(one(arguments)?))),
        "atoi" => |arguments| Ok(Value::Integer(texts::<1>(arguments)?[0].parse().unwrap_or(0))),
        "float64" => |arguments| Ok(Value::Float(float(one(arguments)?))),
        "add1" => |arguments| Ok(Value::Integer(integer(one(arguments)?).wrapping_add(1))),
        "add" => |arguments| fold(arguments, i64::wrapping_add),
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
        "floor" => |arguments| Ok(Value::Float(float(one(arguments)?).floor())),
        "ceil" => |arguments| Ok(Value::Float(float(one(arguments)?).ceil())),
        "until" => |arguments| {
            let end = one(arguments)?.integer()?;
            within_limit(usize::try_from(end.unsigned_abs()).unwrap_or(usize::MAX).saturating_mul(OVERHEAD))?;
            Ok(Value::list((0..end.abs()).map(|step| Value::Integer(step * end.signum()))))
        },
        _ => return None,
    })
}

fn integer(value: &Value) -> i64 {
    match value {
        Value::Integer(number) => *number,
        Value::Float(number) => *number as i64,
        Value::Bool(truth) => i64::from(*truth),
        Value::Text(text) => parse_integer(text).unwrap_or(0),
        _ => 0,
    }
}

fn float(value: &Value) -> f64 {
    match value {
        Value::Float(number) => *number,
        Value::Text(text) => text.parse().unwrap_or(0.0),
        other => integer(other) as f64,
    }
}

fn fold(arguments: &[Value], operation: fn(i64, i64) -> i64) -> Outcome {
    let (first, rest) = first_and_rest(arguments)?;
    Ok(Value::Integer(rest.iter().map(integer).fold(integer(first), operation)))
}

fn divide(arguments: &[Value], operation: fn(i64, i64) -> i64) -> Outcome {
    let [_, divisor] = exactly(arguments)?;
    if integer(divisor) == 0 { Err("division by zero".into()) } else { fold(arguments, operation) }
}

fn swapped(arguments: &[Value]) -> Result<[Value; 2], String> {
    exactly(arguments).map(|[right, left]| [left.clone(), right.clone()])
}
