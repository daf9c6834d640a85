//! Generates docs/reference/fields.md from the manifests' JSON Schema, which comes from the doc comments of the types.

use serde_json::Value;

use super::markdown::{ROOT, anchor};

const INTRODUCTION: &str = "\
# Field reference

<!-- Generated from the doc comments in libs/api. Do not edit: see docs/contributors/testing.md. -->

This page lists every field that a manifest can have. Any other field is refused. `orchctl explain` prints the same
descriptions in a terminal, as in `orchctl explain job.spec.groups.update`. [Manifest files](manifests.md#values) says how
to write durations, sizes and other values, and [Jobs](../users/jobs.md) shows how the fields fit together.
";

/// The fields of an object, or of each entry in a list of objects.
fn fields_of(schema: &Value) -> Vec<(&String, &Value)> {
    let object = schema.get("items").unwrap_or(schema);
    let mut fields: Vec<_> = object["properties"].as_object().into_iter().flatten().collect();
    fields.sort_by_key(|(name, _)| *name);
    fields
}

/// A list without a description of its own has that of its entries.
fn description(schema: &Value) -> &str {
    schema["description"]
        .as_str()
        .or(schema["items"]["description"].as_str())
        .unwrap_or_default()
}

fn type_name(schema: &Value) -> String {
    if let Some(alternatives) = schema["anyOf"].as_array() {
        return Vec::from_iter(alternatives.iter().map(type_name)).join(", or ");
    }
    if let Some(values) = schema["enum"].as_array() {
        let values: Vec<_> = values
            .iter()
            .filter_map(Value::as_str)
            .map(|value| format!("`{value}`"))
            .collect();
        return values.join(", ");
    }
    // The reader is lenient, so the schema allows several types. The first is the field's own.
    match schema["type"][0].as_str().unwrap_or_default() {
        "array" => format!("list of {}", type_name(&schema["items"])),
        "object" if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_name(&schema["additionalProperties"]))
        }
        name => name.into(),
    }
}

fn row(path: &str, name: &str, schema: &Value) -> String {
    if let Some(constant) = schema["const"].as_str() {
        return format!("| `{name}` | string | `{constant}` |\n");
    }
    if schema["$ref"] == "#/definitions/metadata" {
        return format!("| [`{name}`](#metadata) | object | The object's name, namespace and labels. |\n");
    }
    let label = if fields_of(schema).is_empty() {
        format!("`{name}`")
    } else {
        format!("[`{name}`](#{})", anchor(&format!("{path}.{name}")))
    };
    format!(
        "| {label} | {} | {} |\n",
        type_name(schema),
        description(schema).replace('|', "\\|")
    )
}

/// Adds a table for the object at `path`, and then one for each object within it.
fn add_sections(page: &mut String, path: &str, schema: &Value) {
    let fields = fields_of(schema);
    if fields.is_empty() {
        return;
    }
    let level = if path.contains('.') { "###" } else { "##" };
    *page += &format!("\n{level} {path}\n\n");
    if let Some(text) = schema.get("items").unwrap_or(schema)["description"].as_str() {
        *page += &format!("{text}\n\n");
    }
    *page += "| Field | Type | Description |\n|---|---|---|\n";
    for (name, field) in &fields {
        *page += &row(path, name, field);
    }
    for (name, field) in &fields {
        add_sections(page, &format!("{path}.{name}"), field);
    }
}

fn reference(schema: &Value) -> String {
    let mut contents = Vec::new();
    let mut sections = String::new();
    for case in schema["allOf"].as_array().unwrap() {
        let kind = case["if"]["properties"]["kind"]["const"].as_str().unwrap();
        let mut object = case["then"].clone();
        object["properties"]["kind"]["const"] = kind.into();
        contents.push(format!("[{kind}](#{})", anchor(kind)));
        add_sections(&mut sections, kind, &object);
    }
    add_sections(&mut sections, "metadata", &schema["definitions"]["metadata"]);
    format!(
        "{INTRODUCTION}\nThe kinds are {}. All have [metadata](#metadata).\n{sections}",
        contents.join(", ")
    )
}

#[test]
fn the_field_reference_is_current() {
    let schema = std::fs::read(format!("{ROOT}/docs/manifest.schema.json")).unwrap();
    let current = reference(&serde_json::from_slice(&schema).unwrap());
    let path = format!("{ROOT}/docs/reference/fields.md");
    if std::env::var_os("WRITE_FIELD_REFERENCE").is_some() {
        std::fs::write(&path, &current).unwrap();
    }
    let published = std::fs::read_to_string(&path).unwrap();
    assert!(
        published == current,
        "run: WRITE_FIELD_REFERENCE=1 cargo test --test cluster manual::fields"
    );
}
