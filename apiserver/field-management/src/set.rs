//! Sets of paths into an object, as `managedFields` stores them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use crate::shape::{Form, Shape};

/// A tree of paths. No branch is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Fields {
    /// Whether the path to here is in the set.
    is_member: bool,
    children: BTreeMap<String, Fields>,
}

static NONE: Fields = Fields {
    is_member: false,
    children: BTreeMap::new(),
};
const WHOLE: Fields = Fields {
    is_member: true,
    children: BTreeMap::new(),
};

fn is_entry(name: &str) -> bool {
    !name.starts_with("f:")
}

impl Fields {
    fn new(is_member: bool, children: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self {
            is_member,
            children: children.into_iter().filter(|(_, child)| !child.is_empty()).collect(),
        }
    }

    /// All that `value` gives.
    pub(crate) fn of(value: &Value, shape: &Shape) -> Self {
        let Some(parts) = shape.parts(Some(value)) else {
            return WHOLE;
        };
        let children = parts
            .into_iter()
            .map(|(name, (value, shape))| (name, Self::of(value, shape)));
        Self::new(matches!(shape.form, Form::Struct { is_optional: true, .. }), children)
    }

    /// The values that differ, and the list entries that came or went. A default equals no value.
    pub(crate) fn changed(old: Option<&Value>, new: Option<&Value>, shape: &Shape) -> Self {
        let old = old.or(shape.default.as_ref());
        let new = new.or(shape.default.as_ref());
        if old == new {
            return Self::default();
        }
        let (Some(old), Some(new)) = (shape.parts(old), shape.parts(new)) else {
            return WHOLE;
        };
        let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let child = |name: &String| {
            let was = old.get(name);
            let is = new.get(name);
            let mut child = Self::changed(was.map(|part| part.0), is.map(|part| part.0), was.or(is)?.1);
            child.is_member |= is_entry(name) && was.is_some() != is.is_some();
            Some((name.clone(), child))
        };
        Self::new(false, names.into_iter().filter_map(child))
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.is_member && self.children.is_empty()
    }

    fn child(&self, name: &str) -> &Self {
        self.children.get(name).unwrap_or(&NONE)
    }

    fn map(&self, is_member: bool, other: &Self, combine: fn(&Self, &Self) -> Self) -> Self {
        Self::new(
            is_member,
            self.children
                .iter()
                .map(|(name, child)| (name.clone(), combine(child, other.child(name)))),
        )
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.is_member |= other.is_member;
        for (name, child) in &other.children {
            self.children.entry(name.clone()).or_default().add(child);
        }
    }

    pub(crate) fn intersection(&self, other: &Self) -> Self {
        self.map(self.is_member && other.is_member, other, Self::intersection)
    }

    pub(crate) fn difference(&self, other: &Self) -> Self {
        self.map(self.is_member && !other.is_member, other, Self::difference)
    }

    /// Without the members of `changed`, and without all that lies below them.
    pub(crate) fn untouched_by(&self, changed: &Self) -> Self {
        if changed.is_member {
            Self::default()
        } else {
            self.map(self.is_member, changed, Self::untouched_by)
        }
    }

    /// Tells `found` the path of each value in this set that `owned` has a part in.
    pub(crate) fn overlap<'a>(&'a self, owned: &Self, path: &mut Vec<&'a str>, found: &mut impl FnMut(&[&str])) {
        for (name, child) in &self.children {
            let Some(owned) = owned.children.get(name) else {
                continue;
            };
            path.push(name);
            if child.is_member && !is_entry(name) {
                found(path);
            }
            child.overlap(owned, path, found);
            path.pop();
        }
    }

    /// Removes these fields from `value`, except those that are `applied` again or that `others` own. An entry of a
    /// list is kept only by those who own the entry itself: to have scaled a group is not to want it for ever.
    pub(crate) fn remove_from(&self, value: &mut Value, shape: &Shape, applied: &Self, others: &Self) {
        let keeps = |name: &str, value: &mut Value, shape: &Shape| {
            let Some(dropped) = self.children.get(name) else {
                return true;
            };
            let applied = applied.child(name);
            let others = others.child(name);
            let is_shared = if is_entry(name) {
                others.is_member
            } else {
                !others.is_empty()
            };
            dropped.remove_from(value, shape, applied, others);
            !dropped.is_member || !applied.is_empty() || is_shared
        };
        match (value, &shape.form) {
            (Value::Object(fields), _) => {
                fields.retain(|name, value| keeps(&format!("f:{name}"), value, shape.field(name)));
            }
            (Value::Array(entries), Form::List(entry_shape, _)) => {
                let mut names = shape.entry_names(entries).into_iter().flatten();
                entries.retain_mut(|entry| names.next().is_none_or(|name| keeps(&name, entry, entry_shape)));
            }
            _ => {}
        }
    }

    /// Only those that the shape lets anyone own, since a client may write any set.
    pub(crate) fn decode(tree: &Map<String, Value>, shape: &Shape) -> Self {
        let child = |(name, inner): (&String, &Value)| {
            let inner = inner.as_object()?;
            let shape = match (name.split_once(':')?, &shape.form) {
                (("f", field), _) => Some(shape.field(field)).filter(|shape| shape.is_owned)?,
                (("k" | "v", _), Form::List(entry, _)) => entry,
                _ => return None,
            };
            let is_member = inner.is_empty() || inner.contains_key(".");
            Some((
                name.clone(),
                Self {
                    is_member,
                    ..Self::decode(inner, shape)
                },
            ))
        };
        Self::new(false, tree.iter().filter_map(child))
    }

    pub(crate) fn encode(&self) -> Map<String, Value> {
        let itself = (self.is_member && !self.children.is_empty()).then(|| (".".into(), Map::new().into()));
        self.children
            .iter()
            .map(|(name, child)| (name.clone(), child.encode().into()))
            .chain(itself)
            .collect()
    }
}

/// A path as Kubernetes prints it, such as `.spec.groups[name="web"].count`.
pub(crate) fn display(path: &[&str]) -> String {
    let step = |step: &&str| match step.split_at_checked(2).unwrap_or_default() {
        ("k:", key) => {
            let key: Map<String, Value> = serde_json::from_str(key).unwrap_or_default();
            key.iter().map(|(field, value)| format!("[{field}={value}]")).collect()
        }
        ("v:", value) => format!("[={value}]"),
        (_, field) => format!(".{field}"),
    };
    path.iter().map(step).collect()
}
