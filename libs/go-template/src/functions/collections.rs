//! Lists and maps.

use crate::arguments::{Function, Outcome, exactly, first_and_rest, one};
use crate::{Convert, Value};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "len" => |arguments| {
            let value = one(arguments)?;
            value
                .length()
                .map(Value::count)
                .ok_or_else(|| value.is_not("a string, list or map"))
        },
        "index" => |arguments| match first_and_rest(arguments)? {
            (Value::Nil, _) => Err(Value::Nil.is_not("a list or map")),
            (all, keys) => keys.iter().try_fold(all.clone(), index),
        },
        "slice" => slice,
        "list" => |arguments| Ok(Value::list(arguments.to_vec())),
        "first" => |arguments| Ok(one(arguments)?.items()?.first().cloned().unwrap_or_default()),
        "last" => |arguments| Ok(one(arguments)?.items()?.last().cloned().unwrap_or_default()),
        "rest" => |arguments| Ok(Value::list(one(arguments)?.items()?.iter().skip(1).cloned())),
        "reverse" => |arguments| Ok(Value::list(one(arguments)?.items()?.iter().rev().cloned())),
        "compact" => |arguments| {
            Ok(Value::list(
                one(arguments)?.items()?.iter().filter(|it| it.is_true()).cloned(),
            ))
        },
        "append" => |arguments| {
            let [list, item] = exactly(arguments)?;
            Ok(Value::list(list.items()?.iter().chain([item]).cloned()))
        },
        "concat" => |lists| {
            Ok(Value::list(
                lists.iter().map(Value::items).collect::<Result<Vec<_>, _>>()?.concat(),
            ))
        },
        "has" => |arguments| match exactly(arguments)? {
            [_, Value::Nil] => Ok(false.into()),
            [item, list] => Ok(list.items()?.contains(item).into()),
        },
        "sortAlpha" => |arguments| {
            let mut texts = one(arguments)?
                .items()?
                .iter()
                .map(Value::to_text)
                .collect::<Result<Vec<_>, _>>()?;
            texts.sort_by(|left, right| left.raw().cmp(&right.raw()));
            Ok(Value::list(texts))
        },
        "dict" => |arguments| {
            let entry = |pair: &[Value]| {
                Ok((
                    pair[0].to_text()?.text()?.to_owned(),
                    pair.get(1).cloned().unwrap_or_else(|| "".into()),
                ))
            };
            Ok(Value::map(
                arguments.chunks(2).map(entry).collect::<Result<Vec<_>, String>>()?,
            ))
        },
        "get" => |arguments| Ok(lookup(arguments)?.unwrap_or_else(|| "".into())),
        "hasKey" => |arguments| Ok(lookup(arguments)?.is_some().into()),
        "keys" => |arguments| {
            Ok(Value::list(
                one(arguments)?
                    .as_map()?
                    .entries()
                    .keys()
                    .map(|key| key.as_str().into()),
            ))
        },
        "values" => |arguments| Ok(Value::list(one(arguments)?.as_map()?.entries().values().cloned())),
        "set" => set,
        "unset" => |arguments| {
            let [map, key] = exactly(arguments)?;
            map.as_map()?.remove(key.text()?);
            Ok(map.clone())
        },
        _ => return None,
    })
}

fn position(value: &Value, below: usize) -> Result<usize, String> {
    usize::try_from(value.integer()?)
        .ok()
        .filter(|index| *index < below)
        .ok_or("the index is out of range".into())
}

fn index(collection: Value, key: &Value) -> Outcome {
    match (&collection, collection.raw()) {
        (Value::Map(_), _) => Ok(collection.as_map()?.get(key.text()?)),
        (Value::Blob(bytes), _) => Ok(Value::Byte(bytes[position(key, bytes.len())?])),
        (Value::List(list), _) => Ok(list[position(key, list.len())?].clone()),
        (_, Ok(bytes)) => Ok(Value::Byte(bytes[position(key, bytes.len())?])),
        _ => Err(collection.is_not("a list or map")),
    }
}

fn slice(arguments: &[Value]) -> Outcome {
    let (whole, bounds) = first_and_rest(arguments)?;
    let length = whole.length().unwrap_or(0);
    let end = bounds.get(1).map_or(Ok(length), |bound| position(bound, length + 1))?;
    let start = bounds.first().map_or(Ok(0), |bound| position(bound, end + 1))?;
    match whole.raw() {
        Ok(bytes) => Ok(Value::bytes(&bytes[start..end])),
        Err(_) => Ok(Value::list(whole.items()?[start..end].to_vec())),
    }
}

fn lookup(arguments: &[Value]) -> Result<Option<Value>, String> {
    match exactly(arguments)? {
        [Value::Nil, _] => Ok(None),
        [map, key] => Ok(map.as_map()?.entries().get(key.text()?).cloned()),
    }
}

fn set(arguments: &[Value]) -> Outcome {
    let [map, key, value] = exactly(arguments)?;
    map.as_map()?.insert(key.text()?, value.clone())?;
    Ok(map.clone())
}
