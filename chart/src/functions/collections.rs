//! Lists, maps and types.

use orch_template::{Map, Value};

use super::{Outcome, Table, count, exactly, first_and_rest, one};

pub(super) const FUNCTIONS: Table = &[
    ("merge", |maps| merge_all(maps, false)),
    ("mustMerge", |maps| merge_all(maps, false)),
    ("mergeOverwrite", |maps| merge_all(maps, true)),
    ("mustMergeOverwrite", |maps| merge_all(maps, true)),
    ("deepCopy", |arguments| one(arguments).map(copy)),
    ("mustDeepCopy", |arguments| one(arguments).map(copy)),
    ("deepEqual", |arguments| exactly(arguments).map(|[left, right]| (left == right).into())),
    ("pick", |arguments| filter_keys(arguments, true)),
    ("omit", |arguments| filter_keys(arguments, false)),
    ("keys", |arguments| {
        let keys = |map: &Map| map.entries().keys().map(|key| key.as_str().into()).collect::<Vec<_>>();
        Ok(Value::list(maps(arguments)?.into_iter().flat_map(keys)))
    }),
    ("pluck", |arguments| {
        let (key, rest) = first_and_rest(arguments)?;
        let key = key.text()?;
        Ok(Value::list(maps(rest)?.iter().filter_map(|map| map.entries().get(key).cloned())))
    }),
    ("dig", dig),
    ("tuple", |items| Ok(Value::list(items.to_vec()))),
    ("prepend", |arguments| {
        let [list, item] = exactly(arguments)?;
        Ok(Value::list([item].into_iter().chain(list.items()?).cloned()))
    }),
    ("initial", |arguments| {
        Ok(Value::list(one(arguments)?.items()?.split_last().map(|(_, rest)| rest.to_vec()).unwrap_or_default()))
    }),
    ("without", |arguments| {
        let (list, unwanted) = first_and_rest(arguments)?;
        Ok(Value::list(list.items()?.iter().filter(|item| !unwanted.contains(item)).cloned()))
    }),
    ("uniq", |arguments| {
        let items = one(arguments)?.items()?;
        Ok(Value::list((0..items.len()).filter(|at| !items[..*at].contains(&items[*at])).map(|at| items[at].clone())))
    }),
    ("chunk", |arguments| {
        let [size, list] = exactly(arguments)?;
        Ok(Value::list(list.items()?.chunks(count(size)?.max(1)).map(|chunk| Value::list(chunk.to_vec()))))
    }),
    ("toStrings", |arguments| {
        let items = one(arguments)?.items()?.iter().filter(|item| **item != Value::Nil);
        Ok(Value::list(items.map(|item| item.to_text().into())))
    }),
    ("all", |arguments| Ok(arguments.iter().all(Value::is_true).into())),
    ("any", |arguments| Ok(arguments.iter().any(Value::is_true).into())),
    ("typeOf", |arguments| Ok(type_name(one(arguments)?).into())),
    ("typeIs", |arguments| exactly(arguments).and_then(|[name, value]| Ok(has_type(name.text()?, value).into()))),
];

fn maps(arguments: &[Value]) -> Result<Vec<&Map>, String> {
    arguments.iter().filter(|map| **map != Value::Nil).map(Value::as_map).collect()
}

fn merge_all(arguments: &[Value], overwrites: bool) -> Outcome {
    let (target, sources) = first_and_rest(arguments)?;
    let target = if *target == Value::Nil { Value::map::<&str>([]) } else { target.clone() };
    maps(sources)?.into_iter().try_for_each(|source| merge(target.as_map()?, source, overwrites))?;
    Ok(target)
}

/// Changes `target` itself. Even without `overwrites`, what is empty there gives way.
fn merge(target: &Map, source: &Map, overwrites: bool) -> Result<(), String> {
    let entries = source.entries().clone();
    for (key, value) in entries {
        match (target.get(&key), &value) {
            (Value::Map(inner), Value::Map(source)) if !inner.entries().is_empty() => {
                merge(&inner, source, overwrites)?
            }
            (_, Value::Nil) if !overwrites => {}
            (present, _) if overwrites || !present.is_true() => target.insert(&key, value)?,
            _ => {}
        }
    }
    Ok(())
}

fn copy(value: &Value) -> Value {
    match value {
        Value::List(list) => Value::list(list.iter().map(copy)),
        Value::Map(map) => Value::object(map.entries().iter().map(|(key, value)| (key, copy(value))), map.methods()),
        other => other.clone(),
    }
}

fn filter_keys(arguments: &[Value], keeps: bool) -> Outcome {
    let (map, keys) = first_and_rest(arguments)?;
    let mut entries = if *map == Value::Nil { Default::default() } else { map.as_map()?.entries().clone() };
    entries.retain(|key, _| keys.contains(&key.as_str().into()) == keeps);
    Ok(Value::map(entries))
}

fn dig(arguments: &[Value]) -> Outcome {
    let [keys @ .., default, map] = arguments else { return Err("takes keys, a default and a map".into()) };
    let mut value = map.clone();
    for key in keys {
        let Some(inner) = value.as_map()?.entries().get(key.text()?).cloned() else { return Ok(default.clone()) };
        value = inner;
    }
    Ok(value)
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Nil => "<nil>",
        Value::List(_) => "[]interface {}",
        Value::Map(_) => "map[string]interface {}",
        other => other.kind(),
    }
}

/// The engine has one type of integer.
fn has_type(name: &str, value: &Value) -> bool {
    type_name(value) == if name == "int64" { "int" } else { name }
}
