//! Targets for Prometheus's HTTP service discovery.

use std::collections::BTreeMap;

use orch_api::ObjectKey;
use serde_json::{Value, json};

use super::{Instance, Services};

impl Services {
    /// One target for each instance. An empty namespace, name or tag stands for any.
    pub fn prometheus_targets(&self, wanted: &ObjectKey, tag: &str) -> Value {
        let is_tagged = |instance: &Instance| tag.is_empty() || instance.service.tags.iter().any(|own| own == tag);
        self.instances().filter(|instance| instance.is_within(wanted) && is_tagged(instance)).map(target).collect()
    }
}

fn target(Instance { endpoint, service, address }: Instance) -> Value {
    // With a comma at each end, a pattern need not care where a tag stands.
    let tags = format!(",{},", service.tags.join(","));
    let own = [
        ("namespace", endpoint.metadata.namespace.as_str()),
        ("service", &service.name),
        ("job", &endpoint.job),
        ("allocation", &endpoint.metadata.name),
        ("node", &endpoint.node_name),
        ("tags", &tags),
    ];
    let mut labels = BTreeMap::from(own.map(|(name, value)| (format!("__meta_orch_{name}"), value)));
    for (key, value) in &service.meta {
        labels.insert(format!("__meta_orch_meta_{}", key.replace(|c: char| !c.is_ascii_alphanumeric(), "_")), value);
    }
    json!({"targets": [address], "labels": labels})
}
