//! How a node is doing.

use crate::kinds::prelude::*;
use crate::{AgentInfo, AgentLocation, AssignedPort, KeyNumbers, NodeProblem, NodeStorage, Resources, Work};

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
    /// Where the one agent that speaks for the node runs. Enrolment sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    #[serde(rename = "seat")]
    pub agent_location: Option<Box<AgentLocation>>,
    /// The token key and the CA that its agent was last given. Enrolment sets it.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub keys: KeyNumbers,
    #[serde(skip_serializing_if = "is_default")]
    pub storage: NodeStorage,
    /// The agent was stopped cleanly, and its tasks run on. The node gets a longer grace, and no new work.
    #[serde(skip_serializing_if = "is_default")]
    pub agent_stopped: bool,
    /// Set when the node falls silent; the agent clears it once it has reported all that it runs.
    /// Nothing is placed on the node meanwhile.
    #[serde(skip_serializing_if = "is_default")]
    pub awaiting_report: bool,
    /// What the agent finds wrong with its machine.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub problems: Vec<NodeProblem>,
    /// Set by `node-lifecycle`, for each namespace whose work fails to start here and starts elsewhere.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub failing_starts: Vec<NodeProblem>,
    /// By how many seconds its clock is ahead of its API server's. Absent if the two agree.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub clock_ahead_seconds: i64,
    /// Unfinished allocations that the agent has, and that the cluster did not list for it.
    #[serde(skip_serializing_if = "is_default")]
    pub strays: Vec<Stray>,
    /// Batch work that has succeeded here, and that a restore has made the cluster forget. It is listed for ten minutes.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub forgotten_work: Vec<Work>,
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
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub ports: Vec<AssignedPort>,
}
