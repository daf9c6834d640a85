//! Turns a JSON Schema into facts. Descriptions, the order of fields and the names of types leave no trace.

use serde_json::Value;

use crate::{Format, Version};

pub(crate) const REQUIRED: &str = " is required";
pub(crate) const DEFAULT: &str = " defaults to ";

pub(crate) fn collect(format: &mut Format, path: &str, schema: &Value, outer: Option<&Version>) {
    let own = schema["x-since"]
        .as_str()
        .map(|text| text.parse().expect("x-since holds a version"));
    let since = own.as_ref().max(outer);
    let alternatives = ["allOf", "anyOf", "oneOf"]
        .into_iter()
        .flat_map(|keyword| list(&schema[keyword]));
    for alternative in alternatives {
        collect(format, &format!("{path}{}", variant(alternative)), alternative, since);
    }
    let is_text_or_number = schema.get("x-kubernetes-int-or-string").map(|_| "int-or-string");
    for r#type in list(&schema["type"])
        .iter()
        .filter_map(Value::as_str)
        .chain(is_text_or_number)
    {
        let fact = match schema["format"].as_str() {
            _ if r#type == "null" => "can be null".into(),
            Some(detail) => format!("is {type} ({detail})"),
            None => format!("is {type}"),
        };
        format.add(format!("{path} {fact}"), since);
    }
    if schema["nullable"] == true {
        format.add(format!("{path} can be null"), since);
    }
    for value in list(&schema["enum"]).iter().chain(schema.get("const")) {
        format.add(format!("{path} can be {value}"), since);
    }
    if list(&schema["type"]).is_empty()
        && schema
            .as_object()
            .is_none_or(|it| it.keys().all(|key| is_annotation(key)))
    {
        format.add(format!("{path} is anything"), since);
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        collect(format, &path, field, since);
        // These two bind whoever has the object around the field, whichever release brought the field.
        if list(&schema["required"]).contains(&name.as_str().into()) {
            format.add(format!("{path}{REQUIRED}"), since);
        }
        match field.get("default") {
            // Its fields have their own.
            Some(Value::Object(_)) => format.add(format!("{path}{DEFAULT}an object"), since),
            Some(value) => format.add(format!("{path}{DEFAULT}{value}"), since),
            None => {}
        }
    }
    for (index, item) in list(&schema["prefixItems"]).iter().enumerate() {
        collect(format, &format!("{path}[{index}]"), item, since);
    }
    let values = schema["patternProperties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(_, value)| (".*", value));
    let inner = [("[]", &schema["items"]), (".*", &schema["additionalProperties"])]
        .into_iter()
        .chain(values);
    for (suffix, inner) in inner.filter(|(_, inner)| inner.is_object()) {
        collect(format, &format!("{path}{suffix}"), inner, since);
    }
}

fn is_annotation(keyword: &str) -> bool {
    matches!(keyword, "description" | "default" | "x-since")
}

/// A keyword that may hold one value or several.
fn list(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(values) => values,
        one => std::slice::from_ref(one),
    }
}

/// Keeps apart the fields of variants that a tag tells apart.
fn variant(alternative: &Value) -> String {
    alternative["properties"]["type"]["const"]
        .as_str()
        .map(|tag| format!("({tag})"))
        .unwrap_or_default()
}
