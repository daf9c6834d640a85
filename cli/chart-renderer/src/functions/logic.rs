//! Tests and copies of values of any type.

use orch_go_template::{Type, Value};

use super::call::{Outcome, Table, exactly, one};

pub(super) const FUNCTIONS: Table = &[
    ("all", |arguments, _| Ok(arguments.iter().all(Value::is_true).into())),
    ("any", |arguments, _| Ok(arguments.iter().any(Value::is_true).into())),
    ("typeOf", |arguments, _| Ok(one(arguments)?.type_name().into())),
    ("typeIs", |arguments, _| {
        exactly(arguments).and_then(|[name, value]| Ok((name.raw()? == value.type_name().as_bytes()).into()))
    }),
    ("deepEqual", |arguments, _| {
        exactly(arguments).map(|[left, right]| (left == right).into())
    }),
    ("deepCopy", |arguments, _| deep_copy(one(arguments)?)),
    ("mustDeepCopy", |arguments, _| deep_copy(one(arguments)?)),
];

fn deep_copy(value: &Value) -> Outcome {
    if *value == Value::Nil {
        Err("cannot copy nil".into())
    } else {
        Ok(copy(value))
    }
}

fn copy(value: &Value) -> Value {
    let copied = match value {
        Value::List(list) => Value::list(list.iter().map(copy)),
        Value::Map(map) => Value::map(map.entries().iter().map(|(key, value)| (key, copy(value)))),
        other => other.clone(),
    };
    copied.typed(value.go_type().unwrap_or(&Type::MAP))
}
