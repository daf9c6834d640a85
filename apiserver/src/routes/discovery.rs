//! The documents that tell Kubernetes clients what is served.

use axum::response::{IntoResponse, Response};
use orch_api::{Kind, Status, VERSION};
use serde_json::{Value, json};

pub(super) fn document(path: &str) -> Result<Response, Status> {
    let version = json!({"groupVersion": "orch.dev/v1", "version": "v1"});
    let group = json!({"apiVersion": "v1", "kind": "APIGroup", "name": "orch.dev", "versions": [version], "preferredVersion": version});
    Ok(super::exchange::json(&match path {
        // Clients compare this with their own version, so it names the Kubernetes release whose conventions are followed.
        "/version" => json!({"major": "1", "minor": "34", "gitVersion": format!("v1.34.0+orch.{VERSION}")}),
        "/api" => json!({"kind": "APIVersions", "versions": ["v1"]}),
        "/apis" => json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": [group]}),
        "/apis/orch.dev" => group,
        "/api/v1" => resources("v1"),
        "/apis/orch.dev/v1" => resources("orch.dev/v1"),
        // kubectl refuses to apply without this document. Empty is valid, and leaves validation to the server.
        "/openapi/v2" => return Ok([("content-type", "application/octet-stream")].into_response()),
        _ => return Err(super::route::no_route(path)),
    }))
}

fn resources(api_version: &str) -> Value {
    let mut resources = Vec::new();
    for kind in Kind::ALL.iter().filter(|kind| kind.info().api_version == api_version) {
        let info = kind.info();
        let categories: &[&str] = if matches!(kind, Kind::Job | Kind::Allocation) { &["all"] } else { &[] };
        resources.push(json!({
            "name": info.plural, "singularName": info.name.to_lowercase(), "kind": info.name, "namespaced": info.namespaced,
            "verbs": ["create", "delete", "get", "list", "patch", "update", "watch"],
            "shortNames": info.short_names, "categories": categories,
        }));
        if info.has_status {
            resources.push(json!({
                "name": format!("{}/status", info.plural), "singularName": "", "kind": info.name, "namespaced": info.namespaced,
                "verbs": ["get", "patch", "update"],
            }));
        }
    }
    resources.extend((api_version != "v1").then(super::services::resource));
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources})
}
