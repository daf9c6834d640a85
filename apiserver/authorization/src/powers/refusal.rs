//! What a user who lacks a power is told.

use std::collections::BTreeMap;

use orch_api::{Kind, Power, PowerUse};
use serde_json::json;

use crate::powers::needs::Needs;

pub(crate) fn describe(PowerUse { power, name }: &PowerUse) -> String {
    match power {
        Power::Privileged => "a privileged container".into(),
        Power::HostUser => format!("the node's user {name:?}"),
        Power::CsiPlugin => format!("the CSI plugin id {name:?}"),
        Power::HostVolume => format!("the host volume {name:?}"),
        Power::HostPath => format!("the host path {name:?}"),
        Power::HostNetwork => "the node's network in a container".into(),
        Power::HostPort => format!("the static port {name}"),
        Power::Taint => format!("a toleration of the taint {name:?}"),
        Power::Priority => format!("the priority {name}"),
        Power::Disk => format!("the disk {name:?}"),
    }
}

fn short_digest(text: &str) -> String {
    hex::encode(&ring::digest::digest(&ring::digest::SHA256, text.as_bytes()).as_ref()[..4])
}

/// The Role is named after its rules, so that applying one never takes away what another gave.
pub(crate) fn role_manifest(user: &str, namespace: &str, needs: &Needs) -> String {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for PowerUse { power, name } in needs {
        names.entry(*power).or_default().push(name);
    }
    let rule = |(power, names): (&Power, &Vec<_>)| {
        let names = if power.has_names() {
            format!(", resourceNames: {}", json!(names))
        } else {
            String::new()
        };
        format!("  - {{verbs: [use], resources: [{}]{names}}}\n", power.resource())
    };
    let rules: String = names.iter().map(rule).collect();
    let digest = short_digest(&rules);
    // A name such as `corp:ann@example.com` cannot be part of a binding's.
    let holder = if Kind::Token.info().allows_name(user) {
        user.into()
    } else {
        short_digest(user)
    };
    let role = format!(
        "use-{}-{digest}",
        names.keys().next().map_or("", |power| power.resource())
    );

    format!(
        "---\napiVersion: orch.dev/v1\nkind: Role\nmetadata: {{name: {role}}}\nrules:\n{rules}\
             ---\napiVersion: orch.dev/v1\nkind: RoleBinding\nmetadata: {{name: {role}-{holder}, namespace: {namespace:?}}}\n\
             role: {role}\nusers: [{user:?}]\n..."
    )
}
