//! Puts the labels and taints of the flags on the Node, and takes off those that only earlier flags set.

use orch_api::{Node, Taint};
use orch_client::ClientError;
use serde_json::{Map, Value, json};

use super::{REQUEST_TIMEOUT, Session};
use crate::agent::Agent;
use crate::machine::Marks;

pub(super) async fn apply(agent: &Agent, session: &Session, node: &Node) -> Result<(), ClientError> {
    let (earlier, present) = (agent.marks.lock().clone(), &agent.machine.marks);
    // Noted before they are set, so that a crash leaves none that no later run would remove.
    let mut both = earlier.clone();
    both.labels.extend(present.labels.clone());
    both.taints.extend(present.taints.clone());
    remember(agent, both).await;
    if let Some(patch) = patch(node, &earlier, present) {
        session.patch_node("", &patch, REQUEST_TIMEOUT).await?;
    }
    remember(agent, present.clone()).await;
    Ok(())
}

async fn remember(agent: &Agent, marks: Marks) {
    if *agent.marks.lock() != marks {
        agent.state.stored(agent.state.set(Agent::MARKS_SETTING, &marks)).await;
        *agent.marks.lock() = marks;
    }
}

fn patch(node: &Node, earlier: &Marks, present: &Marks) -> Option<Value> {
    let keys = earlier.labels.keys().chain(present.labels.keys());
    let wrong = keys.filter(|key| node.metadata.labels.get(key) != present.labels.get(*key).map(String::as_str));
    let labels: Map<_, _> = wrong.map(|key| (key.clone(), json!(present.labels.get(key)))).collect();
    let mut taints = node.spec.taints.clone();
    taints.retain(|taint| present.taints.contains(&taint.key) || !node.spec.agent_taints.contains(&taint.key));
    let missing = present.taints.iter().filter(|key| node.spec.taints.iter().all(|taint| taint.key != **key));
    taints.extend(missing.map(|key| Taint { key: key.clone() }));
    if taints != node.spec.taints {
        // A list is replaced whole, which must not undo a change that we have not seen.
        let metadata = json!({"labels": labels, "resourceVersion": node.metadata.resource_version});
        return Some(json!({"metadata": metadata, "spec": {"taints": taints}}));
    }
    (!labels.is_empty()).then(|| json!({"metadata": {"labels": labels}}))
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
        let marks = |labels, taints| serde_json::from_value(json!({"labels": labels, "taints": taints})).unwrap();
        let earlier: Marks = marks(json!({"old": "1", "kept": "1"}), ["old"]);
        let present: Marks = marks(json!({"new": "1", "kept": "1"}), ["new"]);
        let expected = json!({
            "metadata": {"resourceVersion": "7", "labels": {"old": null, "new": "1"}},
            "spec": {"taints": [{"key": "admin"}, {"key": "new"}]},
        });
        assert_eq!(patch(&node, &earlier, &present), Some(expected));
        assert_eq!(patch(&node, &earlier, &earlier), None);
    }
}
