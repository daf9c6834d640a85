//! Maps.

use orch_go_template::{Map, Type, Value};

use super::call::{Outcome, Table, first_and_rest};

pub(super) const FUNCTIONS: Table = &[
    ("merge", |maps, _| merge_all(maps, false)),
    ("mustMerge", |maps, _| merge_all(maps, false)),
    ("mergeOverwrite", |maps, _| merge_all(maps, true)),
    ("mustMergeOverwrite", |maps, _| merge_all(maps, true)),
    ("pick", |arguments, _| {
        let (map, keys) = map_and_keys(arguments)?;
        Ok(Value::map(
            keys.into_iter()
                .filter_map(|key| Some((key, map.entries().get(key)?.clone()))),
        ))
    }),
    ("omit", |arguments, _| {
        let (map, keys) = map_and_keys(arguments)?;
        let mut entries = map.entries().clone();
        for key in keys {
            entries.remove(key);
        }
        Ok(Value::map(entries))
    }),
    ("keys", |arguments, _| {
        let keys = |map: &Map| map.entries().keys().map(|key| key.as_str().into()).collect::<Vec<_>>();
        Ok(Value::list(maps(arguments)?.into_iter().flat_map(keys)))
    }),
    ("pluck", |arguments, _| {
        let (key, rest) = first_and_rest(arguments)?;
        let key = key.text()?;
        Ok(Value::list(
            maps(rest)?.iter().filter_map(|map| map.entries().get(key).cloned()),
        ))
    }),
    ("dig", |arguments, _| dig(arguments)),
];

fn maps(arguments: &[Value]) -> Result<Vec<&Map>, String> {
    arguments.iter().map(Value::as_map).collect()
}

fn map_and_keys(arguments: &[Value]) -> Result<(&Map, Vec<&str>), String> {
    let (map, keys) = first_and_rest(arguments)?;
    Ok((map.as_map()?, keys.iter().map(Value::text).collect::<Result<_, _>>()?))
}

fn merge_all(arguments: &[Value], overwrites: bool) -> Outcome {
    let (target, sources) = first_and_rest(arguments)?;
    let is_made = target.is_nil() && !sources.iter().all(Value::is_nil);
    let target = if is_made {
        Value::map::<&str>([])
    } else {
        target.clone()
    };
    for source in maps(sources)? {
        merge(target.as_map()?, source, overwrites)?;
    }
    Ok(target)
}

/// Changes `target` itself. Even without `overwrites`, what is empty there gives way.
fn merge(target: &Map, source: &Map, overwrites: bool) -> Result<(), String> {
    let entries = source.entries().clone();
    for (key, value) in entries {
        let present = target.get(&key);
        if let (Ok(inner), Ok(source)) = (present.as_map(), value.as_map())
            && !present.is_nil()
        {
            if !inner.go_type().holds_any() && inner.go_type() != source.go_type() {
                return Err(format!(
                    "merging a {} into a {} is not supported",
                    value.type_name(),
                    present.type_name()
                ));
            }
            merge(inner, source, overwrites)?;
            if present.is_true() {
                continue;
            }
        }
        if overwrites || !(present.is_true() || value == Value::Nil) {
            target.insert(&key, value)?;
        }
    }
    Ok(())
}

fn dig(arguments: &[Value]) -> Outcome {
    let [keys @ .., default, map] = arguments else {
        return Err("takes keys, a default and a map".into());
    };
    first_and_rest(keys)?;
    let mut value = map.clone();
    for key in keys.iter().map(Value::text).collect::<Result<Vec<_>, _>>()? {
        match value.type_name() {
            name if name == Type::MAP.name => {}
            name if name == Type::VALUES.name => return Err("as in Helm, write .Values.AsMap here".into()),
            name => return Err(format!("expected a map such as `dict` makes, not {name}")),
        }
        let Some(inner) = value.as_map()?.entries().get(key).cloned() else {
            return Ok(default.clone());
        };
        value = inner;
    }
    Ok(value)
}
