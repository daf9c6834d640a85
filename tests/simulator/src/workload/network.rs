//! The fields of a group that came with the service network.

use fastrand::Rng;
use orch_api::{Group, NetworkMode};
use serde_json::{Value, json};

use crate::feature::pick;
use crate::history::STAGING;

/// Adds one that the group can have, unless it has that already.
pub(crate) fn add_network_field(group: &mut Value, is_container: bool, random: &mut Rng) {
    let mode = &group["network"]["mode"];
    let has_own_address = *mode == "cluster" || (is_container && *mode != "host");
    let port = &group["ports"][0];
    let is_tied_to_node = !port["static"].is_null() || !port["hostNetwork"].is_null();
    let has_service = !group["services"][0].is_null();
    match random.u8(..5) {
        0 if has_service => group["services"][0]["clusterPort"] = 5432.into(),
        1 | 2 if has_service => {
            let allowed = pick(random, &["*", "default", STAGING, "absent"]);
            group["services"][0]["allow"] = json!([{"namespace": allowed}]);
        }
        3 if has_service && has_own_address && !is_tied_to_node => {
            group["ports"][0]["publish"] = false.into();
            group["ports"][0]["containerPort"] = 8000.into();
        }
        _ => group["network"]["mode"] = "cluster".into(),
    }
}

/// Those of the ingress count too. The checks go by this, and not by the marks that the rules go by.
pub(crate) fn has_network_fields(group: &Group) -> bool {
    let mut services = group.services.iter();
    group.network.mode == NetworkMode::Cluster
        || group.ports.iter().any(|port| port.publish.is_some() || port.socket)
        || group.has_routes()
        || services.any(|service| service.cluster_port.is_some() || !service.allow.is_empty())
}
