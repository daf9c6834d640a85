//! HCL's values, which turn into one another where a type is asked for.

use serde_json::Value;

const DEEPEST: usize = 32;

fn mismatch<T>(wanted: &str, value: &Value) -> Result<T, String> {
    Err(format!("expected {wanted}, but found {:.60}", value.to_string()))
}

pub(crate) fn text(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => mismatch("text", value),
    }
}

pub(crate) fn number(value: &Value) -> Result<f64, String> {
    value
        .as_f64()
        .or_else(|| value.as_str()?.parse().ok())
        .map_or_else(|| mismatch("a number", value), Ok)
}

pub(crate) fn flag(value: &Value) -> Result<bool, String> {
    value
        .as_bool()
        .or_else(|| value.as_str()?.parse().ok())
        .map_or_else(|| mismatch("true or false", value), Ok)
}

pub(crate) fn list(value: &Value) -> Result<&[Value], String> {
    value
        .as_array()
        .map(Vec::as_slice)
        .map_or_else(|| mismatch("a list", value), Ok)
}

pub(crate) fn map(value: &Value) -> Result<&serde_json::Map<String, Value>, String> {
    value.as_object().map_or_else(|| mismatch("a map", value), Ok)
}

/// A whole number is written without a point.
pub(crate) fn numeric(number: f64) -> Result<Value, String> {
    match number {
        _ if !number.is_finite() => Err("the result is no number".into()),
        _ if number.fract() == 0.0 && number.abs() < 9e18 => Ok((number as i64).into()),
        _ => Ok(number.into()),
    }
}

/// Roughly its bytes in memory; more than any budget if it is nested too deeply.
pub(crate) fn weight(value: &Value, depth: usize) -> usize {
    let inner = |value| weight(value, depth + 1);
    match value {
        _ if depth > DEEPEST => usize::MAX,
        Value::String(text) => 32 + text.len(),
        Value::Array(items) => items.iter().map(inner).fold(32, usize::saturating_add),
        Value::Object(map) => map
            .iter()
            .flat_map(|(key, it)| [key.len(), inner(it)])
            .fold(256, usize::saturating_add),
        _ => 32,
    }
}
