//! The labels and taints that flags put on the Node.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Node, Taint};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LabelsAndTaints {
    pub labels: BTreeMap<String, String>,
    pub taints: BTreeSet<String>,
}

impl LabelsAndTaints {
    /// A merge patch that puts these on the Node, and takes off those that only earlier flags set.
    pub fn patch(&self, node: &Node, earlier: &Self) -> Option<Value> {
        let keys = earlier.labels.keys().chain(self.labels.keys());
        let wrong = keys.filter(|key| node.metadata.labels.get(key) != self.labels.get(*key).map(String::as_str));
        let labels: Map<_, _> = wrong.map(|key| (key.clone(), json!(self.labels.get(key)))).collect();
        let mut taints = node.spec.taints.clone();
        taints.retain(|taint| self.taints.contains(&taint.key) || !node.spec.agent_taints.contains(&taint.key));
        let missing = self
            .taints
            .iter()
            .filter(|key| node.spec.taints.iter().all(|taint| taint.key != **key));
        taints.extend(missing.map(|key| Taint { key: key.clone() }));
        if taints != node.spec.taints {
            // A list is replaced whole, which must not undo a change that we have not seen.
            let metadata = json!({"labels": labels, "resourceVersion": node.metadata.resource_version});
            return Some(json!({"metadata": metadata, "spec": {"taints": taints}}));
        }
        (!labels.is_empty()).then(|| json!({"metadata": {"labels": labels}}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_touch_only_what_flags_have_set() {
        let node: Node = serde_json::from_value(json!({
            "metadata": {"resourceVersion": "7", "labels": {"admin": "1", "old": "1", "kept": "1"}},
            "spec": {"taints": [{"key": "admin"}, {"key": "old"}], "agentTaints": ["old"]},
        }))
        .unwrap();
        let flags = |labels, taints| serde_json::from_value(json!({"labels": labels, "taints": taints})).unwrap();
        let earlier: LabelsAndTaints = flags(json!({"old": "1", "kept": "1"}), ["old"]);
        let present: LabelsAndTaints = flags(json!({"new": "1", "kept": "1"}), ["new"]);
        let expected = json!({
            "metadata": {"resourceVersion": "7", "labels": {"old": null, "new": "1"}},
            "spec": {"taints": [{"key": "admin"}, {"key": "new"}]},
        });
        assert_eq!(present.patch(&node, &earlier), Some(expected));
        assert_eq!(earlier.patch(&node, &earlier), None);
    }
}
