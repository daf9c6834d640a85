//! Comparisons, defaults and failing on purpose.

use std::cmp::Ordering;

use crate::Value;
use crate::arguments::{Function, Outcome, exactly, first_and_rest, one, texts};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "not" | "empty" => |arguments| Ok((!one(arguments)?.is_true()).into()),
        "eq" => equals_any,
        "ne" => |arguments| exactly(arguments).and_then(|[left, right]| Ok((!equal(left, right)?).into())),
        "lt" => |arguments| compare(arguments, |order| order.is_some_and(Ordering::is_lt)),
        "le" => |arguments| compare(arguments, |order| order.is_some_and(Ordering::is_le)),
        // Go negates the opposite, so these hold for NaN.
        "gt" => |arguments| compare(arguments, |order| order.is_none_or(Ordering::is_gt)),
        "ge" => |arguments| compare(arguments, |order| order.is_none_or(Ordering::is_ge)),
        "default" => |arguments| {
            let (default, given) = first_and_rest(arguments)?;
            Ok(given.first().filter(|value| value.is_true()).unwrap_or(default).clone())
        },
        "coalesce" => |arguments| {
            Ok(arguments
                .iter()
                .find(|value| value.is_true())
                .cloned()
                .unwrap_or_default())
        },
        "ternary" => |arguments| match exactly(arguments)? {
            [yes, no, Value::Bool(truth)] => Ok(if *truth { yes } else { no }.clone()),
            [.., other] => Err(other.is_not("a boolean")),
        },
        "fail" => |arguments| Err(texts::<1>(arguments)?[0].into()),
        "required" => |arguments| match exactly(arguments)? {
            [message, value] if *value == Value::Nil || value.text() == Ok("") => Err(message.text()?.into()),
            [_, value] => Ok(value.clone()),
        },
        "kindOf" => |arguments| Ok(kind(one(arguments)?).into()),
        "kindIs" => {
            |arguments| exactly(arguments).and_then(|[name, value]| Ok((name.raw()? == kind(value).as_bytes()).into()))
        }
        _ => return None,
    })
}

fn kind(value: &Value) -> &'static str {
    if *value == Value::Nil { "invalid" } else { value.kind() }
}

fn equals_any(arguments: &[Value]) -> Outcome {
    let [left, others @ ..] = arguments else {
        return Err("needs two arguments".into());
    };
    first_and_rest(others)?;
    others
        .iter()
        .try_fold(false, |found, right| Ok(found || equal(left, right)?))
        .map(Value::Bool)
}

fn equal(left: &Value, right: &Value) -> Result<bool, String> {
    match (left, right) {
        (Value::Nil, _) | (_, Value::Nil) => Ok(left.is_nil() && right.is_nil()),
        _ if left.kind() == right.kind() && (left.is_nil() || right.is_nil()) => Ok(left.is_nil() == right.is_nil()),
        (Value::Bool(_), Value::Bool(_)) => Ok(left == right),
        (Value::Map(_), Value::Map(_)) if left.kind() != "map" => Err("comparing objects is not supported".into()),
        _ => Ok(order(left, right)? == Some(Ordering::Equal)),
    }
}

fn compare(arguments: &[Value], holds: fn(Option<Ordering>) -> bool) -> Outcome {
    let [left, right] = exactly(arguments)?;
    Ok(holds(order(left, right)?).into())
}

fn order(left: &Value, right: &Value) -> Result<Option<Ordering>, String> {
    match (left, right, left.raw(), right.raw()) {
        _ if let Some((left, right)) = left.whole().zip(right.whole()) => Ok(left.partial_cmp(&right)),
        (Value::Float(left), Value::Float(right), ..) => Ok(left.partial_cmp(right)),
        (.., Ok(left), Ok(right)) => Ok(left.partial_cmp(right)),
        _ => Err(format!("cannot compare {} with {}", left.kind(), right.kind())),
    }
}
