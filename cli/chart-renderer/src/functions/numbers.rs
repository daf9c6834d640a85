//! Floats, and runs of integers.

use orch_go_template::{Convert, Value};

use super::call::{LARGEST_COUNT, Outcome, Table, exactly};
use super::decimal::{Decimal, fold};

pub(super) const FUNCTIONS: Table = &[
    ("addf", |arguments, budget| fold(arguments, Decimal::add, budget)),
    ("subf", |arguments, budget| fold(arguments, Decimal::subtract, budget)),
    ("mulf", |arguments, budget| fold(arguments, Decimal::multiply, budget)),
    ("divf", |arguments, budget| fold(arguments, Decimal::divide, budget)),
    ("maxf", |arguments, _| {
        Ok(Value::Float(largest(arguments.iter().map(Value::to_float))))
    }),
    ("minf", |arguments, _| {
        Ok(Value::Float(-largest(arguments.iter().map(|value| -value.to_float()))))
    }),
    ("round", |arguments, _| round(arguments)),
    ("untilStep", |arguments, _| {
        let [start, end, step] = exactly(arguments)?;
        Ok(Value::list(
            run(start.integer()?, end.integer()?, step.integer()?)?
                .into_iter()
                .map(Value::Integer),
        ))
    }),
    ("seq", |arguments, _| {
        let (start, step, last) = match arguments.iter().map(Value::integer).collect::<Result<Vec<_>, _>>()?[..] {
            [last] => (1, None, last),
            [start, last] => (start, None, last),
            [start, step, last] => (start, Some(step), last),
            _ => return Ok("".into()),
        };
        let direction = if last < start { -1 } else { 1 };
        let numbers = run(start, last.saturating_add(direction), step.unwrap_or(direction))?;
        Ok(numbers.iter().map(i64::to_string).collect::<Vec<_>>().join(" ").into())
    }),
];

/// Infinity wins over NaN, and NaN over all else.
fn largest(numbers: impl Iterator<Item = f64>) -> f64 {
    let rank = |number: &f64| (*number == f64::INFINITY, number.is_nan());
    numbers
        .max_by(|left, right| rank(left).cmp(&rank(right)).then(left.total_cmp(right)))
        .unwrap_or_default()
}

/// Up if the fraction reaches the third argument, and else down. A negative number's never reaches a half.
fn round(arguments: &[Value]) -> Outcome {
    let [number, places, rest @ ..] = arguments else {
        return Err("takes a number and its places".into());
    };
    let scale = 10_f64.powi(places.integer()?.clamp(-400, 400) as i32);
    let scaled = number.to_float() * scale;
    let threshold = rest.first().map_or(0.5, Value::to_float);
    Ok(Value::Float(
        if scaled.fract() >= threshold {
            scaled.ceil()
        } else {
            scaled.floor()
        } / scale,
    ))
}

fn run(start: i64, end: i64, step: i64) -> Result<Vec<i64>, String> {
    let numbers = std::iter::successors(Some(start), |number| number.checked_add(step));
    let numbers = numbers.take_while(|number| (step > 0 && *number < end) || (step < 0 && *number > end));
    let numbers: Vec<_> = numbers.take(LARGEST_COUNT + 1).collect();
    if numbers.len() > LARGEST_COUNT {
        Err(format!("the result has over {LARGEST_COUNT} items"))
    } else {
        Ok(numbers)
    }
}
