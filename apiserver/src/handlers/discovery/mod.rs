//! The documents that tell Kubernetes clients what is served.

mod openapi;

use std::env::consts::{ARCH, OS};

use axum::response::IntoResponse;
use http::Uri;
use orch_api::{Kind, VERSION};
use serde_json::{Value, json};

use super::services;
use crate::response::{Reply, json, nothing_at};

const GROUPS: [&str; 3] = ["orch.dev", "authentication.k8s.io", "authorization.k8s.io"];

/// What is served besides the stored kinds.
struct Other {
    api_version: &'static str,
    name: &'static str,
    kind: &'static str,
    verbs: &'static [&'static str],
}

const OTHERS: &[Other] = &[
    Other {
        api_version: "v1",
        name: "pods",
        kind: "Pod",
        verbs: &["get", "list", "watch"],
    },
    Other {
        api_version: "v1",
        name: "pods/status",
        kind: "Pod",
        verbs: &["get"],
    },
    Other {
        api_version: "v1",
        name: "pods/log",
        kind: "Pod",
        verbs: &["get"],
    },
    Other {
        api_version: "v1",
        name: "pods/exec",
        kind: "PodExecOptions",
        verbs: &["create", "get"],
    },
    Other {
        api_version: "v1",
        name: "pods/portforward",
        kind: "PodPortForwardOptions",
        verbs: &["create", "get"],
    },
    Other {
        api_version: "orch.dev/v1",
        name: "allocations/log",
        kind: "Allocation",
        verbs: &["get"],
    },
    Other {
        api_version: "orch.dev/v1",
        name: "allocations/exec",
        kind: "Allocation",
        verbs: &["create", "get"],
    },
    Other {
        api_version: "orch.dev/v1",
        name: "allocations/portforward",
        kind: "Allocation",
        verbs: &["create", "get"],
    },
    Other {
        api_version: "orch.dev/v1",
        name: "jobs/scale",
        kind: "Scale",
        verbs: &["get", "patch", "update"],
    },
    Other {
        api_version: "authentication.k8s.io/v1",
        name: "selfsubjectreviews",
        kind: "SelfSubjectReview",
        verbs: &["create"],
    },
    Other {
        api_version: "authorization.k8s.io/v1",
        name: "selfsubjectaccessreviews",
        kind: "SelfSubjectAccessReview",
        verbs: &["create"],
    },
    Other {
        api_version: "authorization.k8s.io/v1",
        name: "selfsubjectrulesreviews",
        kind: "SelfSubjectRulesReview",
        verbs: &["create"],
    },
];

pub(crate) async fn document(uri: Uri) -> Reply {
    let path = uri.path().trim_end_matches('/');
    let segments: Vec<_> = path.split('/').skip(1).collect();
    Ok(json(&match segments[..] {
        ["version"] => version(),
        ["api"] => json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []}),
        ["api", "v1"] => resources("v1"),
        ["apis"] => json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": GROUPS.map(group)}),
        ["apis", name] if GROUPS.contains(&name) => group(name),
        ["apis", name, "v1"] if GROUPS.contains(&name) => resources(&format!("{name}/v1")),
        // kubectl asks for this to apply a List. Empty is valid, and leaves validation to the server.
        ["openapi", "v2"] => return Ok([("content-type", "application/octet-stream")].into_response()),
        ["openapi", "v3"] => openapi::index(),
        ["openapi", "v3", "api", "v1"] => return Ok(openapi::answer("v1")),
        ["openapi", "v3", "apis", "orch.dev", "v1"] => return Ok(openapi::answer("orch.dev/v1")),
        _ => return Err(nothing_at(path).into()),
    }))
}

/// Clients compare this with their own version, so it names the Kubernetes release whose conventions are followed.
/// Generated clients refuse it if a field is missing.
fn version() -> Value {
    let processor = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    json!({
        "major": "1", "minor": "34", "gitVersion": format!("v1.34.0+orch.{VERSION}"),
        "gitCommit": "", "gitTreeState": "", "buildDate": "", "goVersion": "",
        "compiler": "rustc", "platform": format!("{OS}/{processor}"),
    })
}

fn group(name: &str) -> Value {
    let version = json!({"groupVersion": format!("{name}/v1"), "version": "v1"});
    json!({"apiVersion": "v1", "kind": "APIGroup", "name": name, "versions": [version], "preferredVersion": version})
}

fn resources(api_version: &str) -> Value {
    let resource = |name: &str, kind: &str, namespaced: bool, verbs: &[&str]| {
        let singular = if name.contains('/') {
            String::new()
        } else {
            kind.to_lowercase()
        };
        json!({"name": name, "singularName": singular, "kind": kind, "namespaced": namespaced, "verbs": verbs})
    };
    let mut resources = Vec::new();
    for kind in Kind::ALL.iter().filter(|kind| kind.info().api_version == api_version) {
        let info = kind.info();
        let verbs = ["create", "delete", "get", "list", "patch", "update", "watch"];
        let mut own = resource(info.plural, info.name, info.namespaced, &verbs);
        own["shortNames"] = info.short_names.into();
        own["categories"] = Value::from_iter(info.in_category_all.then_some("all"));
        resources.push(own);
        if info.has_status {
            let name = format!("{}/status", info.plural);
            resources.push(resource(&name, info.name, info.namespaced, &["get", "patch", "update"]));
        }
    }
    for &Other { name, kind, verbs, .. } in OTHERS.iter().filter(|other| other.api_version == api_version) {
        let mut other = resource(name, kind, !kind.starts_with("SelfSubject"), verbs);
        match name {
            "pods" => other["shortNames"] = json!(["po"]),
            "jobs/scale" => {
                other["group"] = "autoscaling".into();
                other["version"] = "v1".into();
            }
            _ => {}
        }
        resources.push(other);
    }
    if api_version == "orch.dev/v1" {
        resources.push(services::resource());
    }
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources})
}
