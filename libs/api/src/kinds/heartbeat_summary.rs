use std::collections::BTreeSet;

use crate::NodeName;
use crate::kinds::prelude::*;

object! {
    /// Some of the nodes that one API server hears. It is written when that set changes, not for each heartbeat.
    pub struct HeartbeatSummary {
        pub spec: HeartbeatSummarySpec,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct HeartbeatSummarySpec {
    /// The name of the server's Member. The summary counts only while that is being renewed.
    #[schemars(with = "String")]
    pub server: Text,
    /// Nodes heard within the last half of the TTL.
    pub nodes: BTreeSet<NodeName>,
}

impl Definition for HeartbeatSummary {
    fn cells(&self, _: Time) -> Vec<String> {
        vec![self.spec.server.to_string(), self.spec.nodes.len().to_string()]
    }

    fn field_values(&self) -> Vec<Text> {
        vec![self.spec.server.clone()]
    }
}
