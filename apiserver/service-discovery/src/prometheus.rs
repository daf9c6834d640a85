//! Targets for Prometheus's HTTP service discovery.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::instance::Instance;

pub(crate) fn target(
    Instance {
        endpoint,
        service,
        address,
    }: Instance,
) -> Value {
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
        labels.insert(
            format!(
                "__meta_orch_meta_{}",
                key.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            ),
            value,
        );
    }
    json!({"targets": [address], "labels": labels})
}
