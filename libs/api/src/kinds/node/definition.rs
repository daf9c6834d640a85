//! How a Node is shown and checked.

use crate::kinds::prelude::*;
use crate::syntax::is_label_key;
use crate::{ConditionType, Node, Taint};

impl Definition for Node {
    fn cells(&self, _: Time) -> Vec<String> {
        let status = &self.status;
        let agent = status.agent.clone().unwrap_or_default();
        let stopped = if status.agent_stopped { ",AgentStopped" } else { "" };
        let fenced = if self.is_fenced() { ",Fenced" } else { "" };
        let closed = match self.spec.drain {
            Some(_) if status.conditions.is_true(ConditionType::Drained) => ",Drained",
            Some(_) => ",Draining",
            None if self.spec.unschedulable => ",Cordoned",
            None => "",
        };
        let phase = self
            .current_problem()
            .map_or_else(|| format!("{:?}", status.phase), |problem| problem.reason.clone());
        vec![
            format!("{phase}{stopped}{fenced}{closed}"),
            status.capacity.cpu.to_string(),
            status.capacity.memory.approximate(),
            agent.version,
            agent.address,
            status.drivers.join(","),
            status
                .conditions
                .get(ConditionType::Ready)
                .map_or("", |ready| &ready.message)
                .into(),
        ]
    }

    fn field_values(&self) -> Vec<Text> {
        vec![compact_str::format_compact!("{:?}", self.status.phase)]
    }

    fn validate(&self, problems: &mut Problems) {
        for (index, Taint { key }) in self.spec.taints.iter().enumerate() {
            let rule = format_args!("{key:?} must have the form of a label key");
            problems.require(is_label_key(key), format_args!("spec.taints[{index}].key"), rule);
        }
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        problems.conditions(&self.status.conditions, &old.status.conditions);
    }
}
