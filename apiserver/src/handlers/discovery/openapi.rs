//! OpenAPI 3.0 documents, made from the kinds' types and their doc comments.

use std::sync::OnceLock;

use axum::response::Response;
use http::StatusCode;
use orch_api::{Kind, ObjectKey, VERSION};
use serde_json::{Map, Value, json};

use crate::response::{encoded, to_json};

const QUANTITY: &str = "dev.orch.v1.Quantity";

pub(super) fn index() -> Value {
    let entry = |path: &'static str| (path, json!({"serverRelativeURL": format!("/openapi/v3/{path}")}));
    json!({"paths": Value::from_iter(["api/v1", "apis/orch.dev/v1"].map(entry))})
}

/// kubectl asks before every apply, so each document is made only once.
pub(super) fn answer(api_version: &str) -> Response {
    static DOCUMENTS: [OnceLock<Vec<u8>>; 2] = [const { OnceLock::new() }; 2];
    let json = DOCUMENTS[usize::from(api_version == "v1")].get_or_init(|| to_json(&document(api_version)));
    encoded(StatusCode::OK, json.as_slice())
}

fn document(api_version: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let quantity = json!({"description": "An amount, such as 500m, 0.5 or 256Mi.", "oneOf": [{"type": "string"}, {"type": "number"}]});
    let mut paths = Map::new();
    let mut schemas = Map::from_iter([(QUANTITY.into(), quantity)]);
    for &kind in Kind::ALL.iter().filter(|kind| kind.info().api_version == api_version) {
        let info = kind.info();
        let name = format!(
            "{}.{version}.{}",
            if group.is_empty() {
                "io.k8s.api.core"
            } else {
                "dev.orch"
            },
            info.name
        );
        let names = json!({"group": group, "version": version, "kind": info.name});
        let mut schema = kind.schema();
        simplify(&mut schema);
        schema["x-kubernetes-group-version-kind"] = json!([names]);
        paths.extend(paths_of(kind, &names, &reference(&name)));
        schemas.insert(name, schema);
    }
    json!({"openapi": "3.0.0", "info": {"title": "orch", "version": VERSION}, "paths": paths, "components": {"schemas": schemas}})
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

/// `kubectl explain` reads only plain types, so wrappers are dissolved, and the words of an enum are listed as text.
fn simplify(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    for wrapper in ["allOf", "anyOf"] {
        if let Some(Value::Object(wrapped)) = keywords
            .remove(wrapper)
            .and_then(|mut all| all.get_mut(0).map(Value::take))
        {
            for (keyword, value) in wrapped {
                keywords.entry(keyword).or_insert(value);
            }
        }
    }
    if let Some(Value::Array(variants)) = keywords.remove("oneOf") {
        let words = variants
            .iter()
            .filter_map(|variant| variant["enum"].as_array())
            .flatten()
            .cloned();
        let meaning = |variant: &Value| {
            Some(format!(
                "\n- {}: {}",
                variant["enum"][0].as_str()?,
                variant["description"].as_str()?
            ))
        };
        let own = keywords.get("description").and_then(Value::as_str).unwrap_or_default();
        let description = own.to_string() + &variants.iter().filter_map(meaning).collect::<String>();
        keywords.insert("description".into(), description.trim().into());
        // What may also be a map has no plain type.
        if variants.iter().all(|variant| variant["enum"].is_array()) {
            keywords.insert("enum".into(), words.collect());
            keywords.insert("type".into(), "string".into());
        } else {
            keywords.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
        }
    }
    if keywords.remove("x-kubernetes-int-or-string").is_some() {
        keywords.remove("format");
        keywords.insert("allOf".into(), json!([reference(QUANTITY)]));
    }
    keywords.retain(|keyword, _| !matches!(keyword.as_str(), "$schema" | "title"));
    for (keyword, inner) in keywords {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(fields)) => {
                for field in fields.values_mut() {
                    simplify(field);
                }
            }
            ("items" | "additionalProperties", inner) => simplify(inner),
            _ => {}
        }
    }
}

fn paths_of(kind: Kind, names: &Value, schema: &Value) -> [(String, Value); 2] {
    let parameter = |name: &str, place: &str| json!({"name": name, "in": place, "required": place == "path", "schema": {"type": "string"}});
    let content = |media_types: &[&str], schema: &Value| {
        Value::from_iter(media_types.iter().map(|one| (*one, json!({"schema": schema}))))
    };
    let object = content(&["application/json"], schema);
    let operation = |action: &str, parameters: &[&str], body: Option<&Value>, answer: &Value| {
        let code = if action == "post" { "201" } else { "200" };
        let mut operation = json!({
            "operationId": format!("{action}{}", kind.info().name),
            "parameters": Value::from_iter(parameters.iter().map(|name| parameter(name, "query"))),
            "responses": {code: {"description": "Success", "content": answer}},
            "x-kubernetes-action": action, "x-kubernetes-group-version-kind": names,
        });
        if let Some(body) = body {
            operation["requestBody"] = json!({"required": true, "content": body});
        }
        operation
    };
    // A strategic merge patch is served but not offered: clients would compute one from markers that are not here.
    let patches = [
        "application/apply-patch+yaml",
        "application/json-patch+json",
        "application/merge-patch+json",
    ];
    let list = json!({"type": "object", "properties": {"items": {"type": "array", "items": schema}}});
    let writing = ["dryRun", "fieldManager", "fieldValidation"];
    let listing = ["labelSelector", "fieldSelector", "limit", "continue", "watch"];
    let collection = kind
        .path(&ObjectKey::new("NAMESPACE", ""))
        .replace("NAMESPACE", "{namespace}");
    let scope = Vec::from_iter(kind.info().namespaced.then(|| parameter("namespace", "path")));
    let one = json!({
        "parameters": Value::from_iter(scope.iter().cloned().chain([parameter("name", "path")])),
        "get": operation("get", &[], None, &object),
        "put": operation("put", &writing, Some(&object), &object),
        "patch": operation("patch", &[&writing[..], &["force"]].concat(), Some(&content(&patches, &json!({}))), &object),
        "delete": operation("delete", &["dryRun", "propagationPolicy"], None, &object),
    });
    let all = json!({
        "parameters": scope,
        "get": operation("list", &listing, None, &content(&["application/json"], &list)),
        "post": operation("post", &writing, Some(&object), &object),
    });
    [(format!("{collection}/{{name}}"), one), (collection, all)]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(schema: &Value, path: &str) {
        // Kubernetes' own mark for a value of more than one type.
        let is_open = schema["x-kubernetes-preserve-unknown-fields"] == true && path.ends_with(".routes.tls");
        assert!(
            is_open || schema["type"].is_string() || schema["allOf"][0]["$ref"].is_string(),
            "{path} has no type: {schema}"
        );
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            check(field, &format!("{path}.{name}"));
        }
        if let Some(items) = schema.get("items") {
            check(items, path);
        }
    }

    #[test]
    fn every_field_has_a_type_that_kubectl_can_explain() {
        for api_version in ["v1", "orch.dev/v1"] {
            let document = document(api_version);
            let schemas = document["components"]["schemas"].as_object().unwrap();
            for (name, schema) in schemas.iter().filter(|(name, _)| *name != QUANTITY) {
                check(schema, name);
            }
        }
    }
}
