//! Merges that know which lists have named entries: that of server-side apply, and the strategic merge patch.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use crate::shape::{Form, Shape};

/// Lays a manifest over an object. Null says nothing, and lists take the manifest's order.
pub(crate) fn overlay(target: &mut Value, manifest: &Value, shape: &Shape) {
    match (manifest, &shape.form) {
        (Value::Object(given), Form::Struct { .. } | Form::Map(_)) => {
            let mut fields = take_fields(target);
            for (name, value) in given.iter().filter(|(_, value)| !value.is_null()) {
                overlay(fields.entry(name).or_insert(Value::Null), value, shape.field(name));
            }
            *target = fields.into();
        }
        (Value::Array(given), Form::List(entry_shape, _)) => {
            let Some(names) = shape.entry_names(given) else {
                let mut entries = vec![Value::Null; given.len()];
                for (entry, given) in entries.iter_mut().zip(given) {
                    overlay(entry, given, entry_shape);
                }
                return *target = entries.into();
            };
            let mut list = NamedList::take(target, shape);
            for (name, entry) in names.iter().zip(given) {
                overlay(list.entry(name), entry, entry_shape);
            }
            *target = list.in_order(&names);
        }
        _ => *target = manifest.clone(),
    }
}

/// Like a JSON merge patch, but named entries of lists are merged, and keys that start with `$` give orders.
pub(crate) fn strategic_merge(target: &mut Value, patch: &Value, shape: &Shape) -> Result<(), String> {
    match (patch, &shape.form) {
        (Value::Object(patch), _) => merge_fields(target, patch, shape),
        (Value::Array(patch), Form::List(entry_shape, _)) => {
            let is_marker = |entry: &Value| entry["$patch"] == "replace" && entry.as_object().map(Map::len) == Some(1);
            if patch.iter().any(is_marker) {
                *target = Value::Null;
            }
            let entries: Vec<_> = patch.iter().filter(|entry| !is_marker(entry)).cloned().collect();
            let Some(names) = shape.entry_names(&entries) else {
                *target = entries.into();
                return Ok(());
            };
            let mut list = NamedList::take(target, shape);
            for (name, entry) in names.iter().zip(&entries) {
                if entry["$patch"] == "delete" {
                    list.entries.remove(name);
                } else {
                    strategic_merge(list.entry(name), entry, entry_shape)?;
                }
            }
            *target = list.in_order(&[]);
            Ok(())
        }
        _ => {
            *target = patch.clone();
            Ok(())
        }
    }
}

fn merge_fields(target: &mut Value, patch: &Map<String, Value>, shape: &Shape) -> Result<(), String> {
    let mut fields = take_fields(target);
    match patch.get("$patch") {
        Some(order) if order == "replace" => fields.clear(),
        Some(order) if order != "merge" => return Err("$patch must be merge or replace here".into()),
        _ => {}
    }
    for (name, value) in patch.iter().filter(|(name, _)| !name.starts_with('$')) {
        if value.is_null() || value["$patch"] == "delete" {
            fields.remove(name);
        } else {
            strategic_merge(fields.entry(name).or_insert(Value::Null), value, shape.field(name))?;
        }
    }
    for (order, listed) in patch
        .iter()
        .filter(|(name, _)| name.starts_with('$') && *name != "$patch")
    {
        let listed = listed.as_array().ok_or_else(|| format!("{order} must be a list"))?;
        let texts = || listed.iter().filter_map(Value::as_str).collect::<BTreeSet<_>>();
        match order.split_once('/').unwrap_or((order, "")) {
            ("$retainKeys", "") => {
                let kept = texts();
                fields.retain(|name, _| kept.contains(name.as_str()));
            }
            ("$deleteFromPrimitiveList", name) => {
                if let Some(Value::Array(entries)) = fields.get_mut(name) {
                    let gone = texts();
                    entries.retain(|entry| entry.as_str().is_none_or(|text| !gone.contains(text)));
                }
            }
            ("$setElementOrder", name) => {
                let shape = shape.field(name);
                if let (Some(list), Some(names)) = (fields.get_mut(name), shape.entry_names(listed))
                    && list
                        .as_array()
                        .is_some_and(|entries| shape.entry_names(entries).is_some())
                {
                    *list = NamedList::take(list, shape).in_order(&names);
                }
            }
            _ => return Err(format!("{order} is not a directive of a strategic merge patch")),
        }
    }
    *target = fields.into();
    Ok(())
}

fn take_fields(value: &mut Value) -> Map<String, Value> {
    value.as_object_mut().map(std::mem::take).unwrap_or_default()
}

struct NamedList {
    order: Vec<String>,
    entries: BTreeMap<String, Value>,
}

impl NamedList {
    /// Empty if the entries of `list` cannot be told apart, so that it is replaced.
    fn take(list: &mut Value, shape: &Shape) -> Self {
        let entries = list.as_array_mut().map(std::mem::take).unwrap_or_default();
        let order = shape.entry_names(&entries).unwrap_or_default();
        Self {
            entries: order.iter().cloned().zip(entries).collect(),
            order,
        }
    }

    fn entry(&mut self, name: &str) -> &mut Value {
        self.entries.entry(name.into()).or_insert_with(|| {
            self.order.push(name.into());
            Value::Null
        })
    }

    /// The entries that `wanted` names come in its order. Each of the others stays behind the one that it followed.
    fn in_order(mut self, wanted: &[String]) -> Value {
        let ranks: BTreeMap<_, _> = wanted.iter().zip(1..).collect();
        let mut rank = 0;
        let mut ranked = Vec::new();
        for name in &self.order {
            rank = ranks.get(name).copied().unwrap_or(rank);
            ranked.extend(self.entries.remove(name).map(|entry| (rank, entry)));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, entry)| entry).collect()
    }
}
