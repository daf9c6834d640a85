//! Floats, and runs of integers.

use orch_template::Value;

use super::{LARGEST_COUNT, Outcome, Table, exactly, first_and_rest};

pub(super) const FUNCTIONS: Table = &[
    ("addf", |arguments| fold(arguments, |left, right| left + right)),
    ("subf", |arguments| fold(arguments, |left, right| left - right)),
    ("mulf", |arguments| fold(arguments, |left, right| left * right)),
    ("divf", |arguments| fold(arguments, |left, right| left / right)),
    ("maxf", |arguments| fold(arguments, f64::max)),
    ("minf", |arguments| fold(arguments, f64::min)),
    ("round", |arguments| {
        let [number, places] = exactly(arguments)?;
        let scale = 10_f64.powf(places.integer()? as f64);
        Ok(Value::Float((float(number) * scale).round() / scale))
    }),
    ("untilStep", |arguments| {
        let [start, end, step] = exactly(arguments)?;
        Ok(Value::list(run(start.integer()?, end.integer()?, step.integer()?)?))
    }),
    ("seq", |arguments| {
        let (start, step, last) = match arguments.iter().map(Value::integer).collect::<Result<Vec<_>, _>>()?[..] {
            [last] => (1, None, last),
            [start, last] => (start, None, last),
            [start, step, last] => (start, Some(step), last),
            _ => return Err("takes 1 to 3 arguments".into()),
        };
        let direction = if last < start { -1 } else { 1 };
        let numbers = run(start, last.saturating_add(direction), step.unwrap_or(direction))?;
        Ok(numbers.iter().map(Value::to_text).collect::<Vec<_>>().join(" ").into())
    }),
];

fn float(value: &Value) -> f64 {
    if *value == Value::Bool(true) { 1.0 } else { value.to_text().parse().unwrap_or(0.0) }
}

/// Helm computes in decimals, where 0.1 and 0.2 make 0.3. Rounding to 15 digits comes close to that.
fn fold(arguments: &[Value], operation: fn(f64, f64) -> f64) -> Outcome {
    let (first, rest) = first_and_rest(arguments)?;
    let result = format!("{:.14e}", rest.iter().map(float).fold(float(first), operation)).parse().ok();
    result.filter(|result: &f64| result.is_finite()).map(Value::Float).ok_or("the result is not finite".into())
}

fn run(start: i64, end: i64, step: i64) -> Result<Vec<Value>, String> {
    let numbers = std::iter::successors(Some(start), |number| number.checked_add(step));
    let numbers = numbers.take_while(|number| (step > 0 && *number < end) || (step < 0 && *number > end));
    let numbers: Vec<_> = numbers.take(LARGEST_COUNT + 1).map(Value::Integer).collect();
    if numbers.len() > LARGEST_COUNT { Err(format!("the result has over {LARGEST_COUNT} items")) } else { Ok(numbers) }
}
