//! The little of JSON Schema that reading a manifest needs.

use std::sync::OnceLock;

use orch_api::Kind;
use serde_json::{Map, Value};

/// What a field may hold.
pub enum Shape<'a> {
    Fields(&'a Map<String, Value>),
    /// Keys of the user's choice, with values of this schema.
    Map(&'a Value),
    List(&'a Value),
    OneOf(Vec<&'a str>),
    /// One of these words, or a map with these fields.
    WordOrFields(Vec<&'a str>, &'a Map<String, Value>),
    Integer {
        smallest: i128,
        largest: i128,
    },
    Boolean,
    /// Also quantities and durations, which their types parse.
    Text,
}

pub(crate) fn of(kind: Kind) -> &'static Value {
    static SCHEMAS: [OnceLock<Value>; Kind::ALL.len()] = [const { OnceLock::new() }; Kind::ALL.len()];
    SCHEMAS[kind as usize].get_or_init(|| kind.schema())
}

/// `schema` is that of a kind, or a part of it.
pub fn shape(schema: &Value) -> Shape<'_> {
    static NO_FIELDS: OnceLock<Map<String, Value>> = OnceLock::new();
    let words = words(schema);
    if !words.is_empty() {
        return match alternatives(schema).find_map(fields_within) {
            Some(fields) => Shape::WordOrFields(words, fields),
            None => Shape::OneOf(words),
        };
    }
    match schema["type"].as_str() {
        Some("object") => match (schema["properties"].as_object(), &schema["additionalProperties"]) {
            (None, values @ Value::Object(_)) => Shape::Map(values),
            (fields, _) => Shape::Fields(fields.unwrap_or(NO_FIELDS.get_or_init(Map::new))),
        },
        Some("array") => Shape::List(&schema["items"]),
        Some("boolean") => Shape::Boolean,
        Some("integer") => {
            let (smallest, largest) = match schema["format"].as_str() {
                Some("uint32") => (0, u32::MAX.into()),
                Some("uint64") => (0, u64::MAX.into()),
                _ => (i64::MIN.into(), i64::MAX.into()),
            };
            Shape::Integer { smallest, largest }
        }
        Some(_) => Shape::Text,
        // An optional or documented field may wrap its type.
        None => alternatives(schema).next().map_or(Shape::Text, shape),
    }
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    ["allOf", "anyOf", "oneOf"]
        .into_iter()
        .filter_map(|keyword| schema[keyword].as_array())
        .flatten()
}

fn fields_within(schema: &Value) -> Option<&Map<String, Value>> {
    let own = schema["properties"].as_object();
    own.or_else(|| alternatives(schema).find_map(fields_within))
}

/// The values of an enum. Variants with a doc comment each have a schema of their own.
fn words(schema: &Value) -> Vec<&str> {
    let own = schema["enum"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    own.chain(alternatives(schema).flat_map(words)).collect()
}

/// The paths of all the maps within `schema` that have this field, such as `spec.groups[]`.
pub(crate) fn parents_of(field: &str, schema: &Value, path: &str) -> Vec<String> {
    match shape(schema) {
        Shape::Fields(fields) => {
            let inner = fields.iter().filter(|(name, _)| !path.is_empty() || *name != "status");
            let inner = inner.flat_map(|(name, schema)| parents_of(field, schema, &join(path, name)));
            fields
                .contains_key(field)
                .then(|| path.to_string())
                .into_iter()
                .chain(inner)
                .collect()
        }
        Shape::List(items) => parents_of(field, items, &format!("{path}[]")),
        _ => Vec::new(),
    }
}

pub(crate) fn join(path: &str, field: &str) -> String {
    if path.is_empty() {
        field.into()
    } else {
        format!("{path}.{field}")
    }
}
