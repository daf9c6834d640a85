//! The fields of a group that came with the ingress.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::feature::pick;

/// No other group has it.
const OWN_HOST: &str = "${ORCH_GROUP}.${ORCH_JOB}.${ORCH_NAMESPACE}.example";

/// Jobs of both namespaces ask for it.
pub(crate) const SOUGHT_HOST: &str = "www.shop.example";
/// On a Namespace: the hosts that it may use, whoever holds them.
pub(crate) const SHARED_HOSTS: &str = "orch.dev/shared-hosts";

/// The name of a job's Secret with a certificate, which is there whether or not a route names it.
pub(crate) fn certificate_secret(job: &str) -> String {
    format!("{job}-tls")
}

/// For a group with a service.
pub(crate) fn add_routes(group: &mut Value, job: &str, random: &mut Rng) {
    let secret = json!({"secret": certificate_secret(job)});
    let tls = pick(random, &[json!("none"), json!("auto"), json!("auto"), secret]);
    let route = match random.u8(..4) {
        0 => json!({"host": OWN_HOST, "path": "/v1", "tls": tls}),
        _ => json!({"host": OWN_HOST, "tls": tls}),
    };
    group["services"][0]["routes"] = json!([route]);
    if group["update"]["canaries"].as_u64() > Some(0) && random.bool() {
        group["update"]["canaryShare"] = pick(random, &[10, 50]).into();
    }
}

/// One that a job of another namespace may have, or ask for.
pub(crate) fn sought_route(random: &mut Rng) -> Value {
    match random.u8(..6) {
        0 => json!({"port": 5432}),
        1 => json!({"host": "*.shop.example"}),
        _ => json!({"host": SOUGHT_HOST, "tls": "auto"}),
    }
}

/// For a group with a port. It takes one main task on the node's network, and no check that only connects.
pub(crate) fn add_socket(group: &mut Value) {
    group["ports"][0]["static"] = 8080.into();
    group["ports"][0]["socket"] = true.into();
}
