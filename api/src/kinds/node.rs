use super::prelude::*;
use crate::{ConditionStatus, ConditionType, NodeName, Resources};

object! {
    /// A machine that runs allocations.
    pub struct Node {
        pub spec: NodeSpec,
        pub status: NodeStatus,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct NodeSpec {
    /// A node with a taint takes no new work.
    #[serde(skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// A hash of the secret of the agent that enrolled. Empty for a node that an administrator stands in for.
    #[serde(skip_serializing_if = "is_default")]
    pub enrolment: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Taint {
    pub key: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct NodeStatus {
    /// Set by `node-lifecycle`.
    pub phase: NodePhase,
    /// What the machine has.
    pub capacity: Resources,
    /// The part of the capacity that allocations may not use.
    #[serde(skip_serializing_if = "is_default")]
    pub reserved: Resources,
    /// The ways in which it can run tasks, such as `process`.
    pub drivers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentInfo>,
    /// The agent was stopped cleanly, and its tasks run on. The node gets a longer grace, and no new work.
    #[serde(skip_serializing_if = "is_default")]
    pub agent_stopped: bool,
    /// Set when the node falls silent; the agent clears it once it has reported all that it runs.
    /// Nothing is placed on the node meanwhile.
    #[serde(skip_serializing_if = "is_default")]
    pub awaiting_report: bool,
    /// Unfinished allocations that the agent has, and that the cluster did not list for it.
    #[serde(skip_serializing_if = "is_default")]
    pub strays: Vec<Stray>,
    /// The order of `node-lifecycle` to stop these strays, by uid.
    #[serde(skip_serializing_if = "is_default")]
    pub strays_to_stop: Vec<Uid>,
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Conditions,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NodePhase {
    /// Never heard from.
    #[default]
    Pending,
    Ready,
    /// Silent along with most other nodes, so its work is not given up yet.
    Disconnected,
    /// Silent, and its work is given up.
    Down,
}

/// What the agent says about itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct AgentInfo {
    pub version: String,
    /// Where the node's tasks can be reached.
    pub address: String,
    pub os: String,
    pub architecture: String,
}

/// An allocation that only its node knows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Stray {
    #[schemars(with = "String")]
    pub namespace: Text,
    #[schemars(with = "String")]
    pub name: Text,
    pub uid: Uid,
    /// The cluster that placed it. No other may stop it.
    pub cluster_id: Uid,
    pub resources: Resources,
}

/// The verdict of `heartbeat-expiry`, which it keeps in the condition `Heard`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    NeverHeard,
    Heard,
    /// Silent, but the fault may be the control plane's.
    Held,
    Expired,
}

impl Node {
    pub fn name(&self) -> NodeName {
        NodeName(self.metadata.name.clone())
    }

    /// What allocations may use.
    pub fn allocatable(&self) -> Resources {
        self.status.capacity - self.status.reserved
    }

    pub fn liveness(&self) -> Liveness {
        match self.status.conditions.get(ConditionType::Heard) {
            None => Liveness::NeverHeard,
            Some(heard) if heard.status == ConditionStatus::True => Liveness::Heard,
            Some(heard) if heard.reason == "Held" => Liveness::Held,
            Some(_) => Liveness::Expired,
        }
    }

    pub fn set_liveness(&mut self, liveness: Liveness, message: impl Into<String>, now: Time) {
        let heard = liveness == Liveness::Heard;
        self.status.conditions.set(ConditionType::Heard, heard, &format!("{liveness:?}"), message, now);
    }
}

impl Resource for Node {
    const KIND: Kind = Kind::Node;
    const INFO: KindInfo = KindInfo {
        short_names: &["no"],
        has_status: true,
        fields: &["status.phase"],
        columns: &[
            column("Status"),
            column("CPU"),
            column("Memory"),
            column("Version"),
            wide("Address"),
            wide("Drivers"),
            wide("Message"),
        ],
        ..KindInfo::new("Node", "nodes")
    };

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn cells(&self, _: Time) -> Vec<String> {
        let status = &self.status;
        let agent = status.agent.clone().unwrap_or_default();
        let stopped = if status.agent_stopped { ",AgentStopped" } else { "" };
        vec![
            format!("{:?}{stopped}", status.phase),
            status.capacity.cpu.to_string(),
            status.capacity.memory.approximate(),
            agent.version,
            agent.address,
            status.drivers.join(","),
            status.conditions.get(ConditionType::Ready).map_or("", |ready| &ready.message).into(),
        ]
    }

    fn field_values(&self) -> Vec<Text> {
        vec![compact_str::format_compact!("{:?}", self.status.phase)]
    }

    fn validate(&self, problems: &mut Problems) {
        problems.conditions(&self.status.conditions);
        for (index, Taint { key }) in self.spec.taints.iter().enumerate() {
            let rule = format_args!("{key:?} must have the form of a label key");
            problems.require(crate::validation::is_label_key(key), format_args!("spec.taints[{index}].key"), rule);
        }
    }
}
