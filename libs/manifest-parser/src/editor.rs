//! The JSON Schema for editors. It is as lenient as the reader, which takes `8080` for text and `null` for nothing.

use orch_api::Kind;
use serde_json::{Map, Value, json};

use crate::schema::{self, Shape};

/// For one document of a manifest. It knows fields and their types, but not the rules between them.
pub fn editor_schema() -> Value {
    let kinds = || Kind::ALL.iter().copied().filter(|kind| kind.info().in_manifests);
    let case = |kind: Kind| {
        let mut then = translate(schema::of(kind), "");
        then["properties"]["apiVersion"] = json!({"const": kind.info().api_version});
        then["properties"]["metadata"] = json!({"$ref": "#/definitions/metadata"});
        json!({"if": {"properties": {"kind": {"const": kind.info().name}}, "required": ["kind"]}, "then": then})
    };
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "An orch manifest",
        "type": "object",
        "required": ["apiVersion", "kind", "metadata"],
        "properties": {"kind": {"enum": Vec::from_iter(kinds().map(|kind| kind.info().name))}},
        "allOf": Vec::from_iter(kinds().map(case)),
        "definitions": {"metadata": translate(&schema::of(Kind::Job)["properties"]["metadata"], "metadata")},
    })
}

fn translate(schema: &Value, path: &str) -> Value {
    let mut translated = match schema::shape(schema) {
        _ if crate::convert::SET_BY_SERVER.contains(&path) => return json!({"description": "Set by the server."}),
        Shape::Fields(fields) => translate_fields(fields, path),
        Shape::WordOrFields(words, fields) => json!({"anyOf": [{"enum": words}, translate_fields(fields, path)]}),
        Shape::Map(values) => json!({"type": ["object", "null"], "additionalProperties": translate(values, path)}),
        Shape::List(items) => json!({"type": ["array", "null"], "items": translate(items, path)}),
        Shape::OneOf(words) => json!({"enum": words.into_iter().map(Some).chain([None]).collect::<Vec<_>>()}),
        Shape::Integer { smallest: 0, .. } => json!({"type": ["integer", "null"], "minimum": 0}),
        Shape::Integer { .. } => json!({"type": ["integer", "null"]}),
        Shape::Boolean => json!({"type": ["boolean", "null"]}),
        Shape::Text => json!({"type": ["string", "number", "boolean", "null"]}),
    };
    if let Some(description) = schema["description"].as_str() {
        translated["description"] = description.replace('\n', " ").into();
    }
    translated
}

fn translate_fields(fields: &Map<String, Value>, path: &str) -> Value {
    let field = |(name, schema): (&String, _)| (name.clone(), translate(schema, &schema::join(path, name)));
    let properties: Map<_, _> = fields.iter().map(field).collect();
    json!({"type": ["object", "null"], "properties": properties, "additionalProperties": false})
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    /// A test build may have them, and the product does not.
    fn remove_specimens(schema: &mut Value) {
        match schema {
            Value::Object(fields) => {
                fields.retain(|name, _| !name.starts_with("specimen"));
                for item in fields.values_mut() {
                    remove_specimens(item);
                }
            }
            Value::Array(entries) => {
                entries.retain(|entry| entry != "specimen");
                for item in entries.iter_mut() {
                    remove_specimens(item);
                }
            }
            _ => {}
        }
    }

    #[test]
    fn the_published_schema_is_current() {
        let published: serde_json::Value =
            serde_json::from_str(include_str!("../../../docs/manifest.schema.json")).unwrap();
        let mut current = super::editor_schema();
        remove_specimens(&mut current);
        assert!(
            published == current,
            "run: cargo run --bin orchctl schema > docs/manifest.schema.json"
        );
    }
}
