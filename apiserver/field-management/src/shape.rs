//! What merging and ownership need to know of a kind's schema.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use orch_api::Kind;
use serde_json::{Value, json};

/// Nobody owns these: they name the object, or the server sets them.
const UNOWNED: &[&str] = &[
    ".apiVersion",
    ".kind",
    ".status",
    ".metadata.name",
    ".metadata.generateName",
    ".metadata.namespace",
    ".metadata.uid",
    ".metadata.resourceVersion",
    ".metadata.generation",
    ".metadata.creationTimestamp",
    ".metadata.deletionTimestamp",
    ".metadata.managedFields",
];

pub(crate) struct Shape {
    pub(crate) form: Form,
    /// What an absent value means, if it means more than nothing.
    pub(crate) default: Option<Value>,
    pub(crate) is_owned: bool,
}

pub(crate) enum Form {
    Leaf,
    /// `metadata`, `spec` and the object itself are not optional: they stay when a manifest leaves them out.
    Struct {
        fields: BTreeMap<String, Shape>,
        is_optional: bool,
    },
    Map(Box<Shape>),
    List(Box<Shape>, ListKey),
}

/// What tells the entries of a list apart.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ListKey {
    /// Nothing: the list is one value.
    None,
    Field(&'static str),
    Value,
}

/// A part of a value, under its name in a set of fields.
pub(crate) type Parts<'a> = BTreeMap<String, (&'a Value, &'a Shape)>;

static LEAF: Shape = Shape {
    form: Form::Leaf,
    default: None,
    is_owned: true,
};

impl Shape {
    pub(crate) fn of(kind: Kind) -> &'static Self {
        static SHAPES: [OnceLock<Shape>; Kind::ALL.len()] = [const { OnceLock::new() }; Kind::ALL.len()];
        SHAPES[kind as usize].get_or_init(|| Self::new(&kind.schema(), ""))
    }

    fn new(outer: &Value, path: &str) -> Self {
        // An optional or documented field may wrap its type.
        let wrapped = ["allOf", "anyOf"].into_iter().find_map(|keyword| outer[keyword].get(0));
        let schema = wrapped.unwrap_or(outer);
        let form = match (schema["type"].as_str(), &schema["additionalProperties"]) {
            (Some("object"), Value::Bool(false)) => {
                let properties = schema["properties"].as_object().into_iter().flatten();
                let fields =
                    properties.map(|(name, field)| (name.clone(), Self::new(field, &format!("{path}.{name}"))));
                Form::Struct {
                    fields: fields.collect(),
                    is_optional: path.matches('.').count() > 1,
                }
            }
            (Some("object"), values @ Value::Object(_)) => Form::Map(Self::new(values, &format!("{path}.*")).into()),
            (Some("array"), _) => {
                let entry = Self::new(&schema["items"], &format!("{path}.*"));
                let list_key = match (path, &entry.form) {
                    (".metadata.finalizers", _) => ListKey::Value,
                    (".metadata.ownerReferences", _) => ListKey::Field("uid"),
                    (_, Form::Struct { fields, .. }) if fields.contains_key("name") => ListKey::Field("name"),
                    _ => ListKey::None,
                };
                Form::List(entry.into(), list_key)
            }
            _ => Form::Leaf,
        };
        let default = outer.get("default").filter(|default| !default.is_null()).cloned();
        Self {
            form,
            default,
            is_owned: !UNOWNED.contains(&path),
        }
    }

    /// The shape of a field of a struct, or of a value in a map.
    pub(crate) fn field(&self, name: &str) -> &Self {
        match &self.form {
            Form::Struct { fields, .. } => fields.get(name).unwrap_or(&LEAF),
            Form::Map(values) => values,
            _ => &LEAF,
        }
    }

    /// The names of a list's entries. None if the list is one value, as it also is while a name is missing or repeated.
    pub(crate) fn entry_names(&self, entries: &[Value]) -> Option<Vec<String>> {
        let name = |entry: &Value| match self.form {
            Form::List(_, ListKey::Field(key)) => Some(format!("k:{}", json!({key: entry.get(key)?.as_str()?}))),
            Form::List(_, ListKey::Value) => Some(format!("v:{entry}")),
            _ => None,
        };
        let names: Vec<_> = entries.iter().map(name).collect::<Option<_>>()?;
        let is_keyed = matches!(self.form, Form::List(_, list_key) if list_key != ListKey::None);
        (is_keyed && BTreeSet::from_iter(&names).len() == names.len()).then_some(names)
    }

    /// The parts that can be owned separately. None if the value is owned whole.
    pub(crate) fn parts<'a>(&'a self, value: Option<&'a Value>) -> Option<Parts<'a>> {
        match (&self.form, value) {
            (Form::Leaf | Form::List(_, ListKey::None), _) => None,
            (_, None) => Some(Parts::new()),
            (Form::Struct { .. } | Form::Map(_), Some(Value::Object(fields))) => {
                let parts = fields
                    .iter()
                    .map(|(name, value)| (format!("f:{name}"), (value, self.field(name))));
                Some(
                    parts
                        .filter(|(_, (value, shape))| shape.is_owned && !value.is_null())
                        .collect(),
                )
            }
            (Form::List(shape, _), Some(Value::Array(entries))) => Some(
                self.entry_names(entries)?
                    .into_iter()
                    .zip(entries.iter().map(|entry| (entry, &**shape)))
                    .collect(),
            ),
            _ => None,
        }
    }

    /// Takes out the fields that the kind does not have, and tells `found` the path of each.
    pub(crate) fn remove_unknown(&self, value: &mut Value, path: &str, found: &mut impl FnMut(String)) {
        let join = |name: &str| {
            if path.is_empty() {
                name.into()
            } else {
                format!("{path}.{name}")
            }
        };
        match (&self.form, value) {
            (Form::Struct { fields, .. }, Value::Object(given)) => given.retain(|name, value| {
                match fields.get(name) {
                    Some(shape) => shape.remove_unknown(value, &join(name), found),
                    None => found(join(name)),
                }
                fields.contains_key(name)
            }),
            (Form::List(shape, _), Value::Array(entries)) => {
                for (index, entry) in entries.iter_mut().enumerate() {
                    shape.remove_unknown(entry, &format!("{path}[{index}]"), found);
                }
            }
            _ => {}
        }
    }
}
