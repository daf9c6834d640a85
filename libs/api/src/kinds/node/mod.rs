mod problem;

use std::borrow::Cow;

pub use self::problem::NodeProblem;
use super::prelude::*;
use crate::{ConditionStatus, ConditionType, NodeName, NodeStorage, Release, Resources};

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
    /// The node takes no new work.
    #[serde(skip_serializing_if = "is_default")]
    pub unschedulable: bool,
    /// The node takes no new work, and what it runs moves elsewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Drain>,
    /// An operator's word that the machine is off, so that its volumes can be taken from it. It holds for the one
    /// silence that began at this time. `orchctl node fence` sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fenced_silence: Option<Time>,
    /// The node takes only groups that tolerate each of these.
    #[serde(skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// The keys of those taints that the agent added. It may remove only these.
    #[serde(skip_serializing_if = "is_default")]
    pub agent_taints: Vec<String>,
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
    /// Where the one agent that speaks for the node runs. Enrolment sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub seat: Option<Box<Seat>>,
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
    pub forgotten_work: Vec<crate::Work>,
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

fields! {
    pub struct Drain {
        /// What is left at this time is stopped without waiting.
        pub deadline: Option<Time>,
    }

    /// What the agent says about itself.
    pub struct AgentInfo {
        pub version: String,
        /// Where the node's tasks can be reached.
        pub address: String,
        pub os: String,
        pub architecture: String,
        /// What not every agent can do, or may. Text, so that an older server can hold a newer agent's list.
        pub features: Vec<String>,
        /// How process tasks are held to their limits: `cgroup2`, `cgroup1`, or `processGroup` if they are not.
        pub isolation: String,
        /// The folders within which a `hostPath` may lie.
        pub host_paths: Vec<String>,
        /// The names that a `hostVolume` may use.
        pub host_volumes: Vec<String>,
        pub host_networks: Vec<HostNetwork>,
        pub dynamic_ports: PortRange,
    }

    /// One data folder, on one machine, during one boot. The folder's lock lets only one agent at a time sit there.
    pub struct Seat {
        /// Differs between any two seats.
        pub id: String,
        pub host: String,
        pub data_dir: String,
        /// Stands for the machine, if that has an id. A Node holds only a hash of what its agent sent.
        pub machine: String,
        /// Stands for the boot and the process table, likewise.
        pub boot: String,
    }

    pub struct HostNetwork {
        pub name: String,
        /// The node's address on it.
        pub address: String,
    }

    /// From `first` to `last`, both included.
    pub struct PortRange {
        pub first: u16 = 20_000,
        pub last: u16 = 32_000,
    }
}

impl AgentInfo {
    /// The feature of an agent with `--allow-privileged`.
    pub const PRIVILEGED: &str = "privileged";
    /// The feature of an agent that can give a process task its `mounts`.
    pub const PROCESS_MOUNTS: &str = "processMounts";
    /// With `NAMESPACE/USER` after it, the feature of an agent with that `--allow-user`.
    pub const USER_PREFIX: &str = "user:";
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
    pub ports: Vec<crate::AssignedPort>,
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

const UNCONFIRMED: &str = "Unconfirmed";

impl Node {
    /// A restore sets it to its time, and the agent's next full report removes it.
    pub const RESTORED_ANNOTATION: &str = "orch.dev/restored-at";
    /// What constraints and `${node.ATTRIBUTE}` can read, besides `labels.KEY`.
    pub const ATTRIBUTES: &[&str] = &[
        "node.name",
        "node.address",
        "cpu.cores",
        "cpu.reservableCores",
        "cpu.arch",
        "memory.bytes",
        "os.name",
        "agent.version",
        "agent.isolation",
    ];

    pub fn attribute(&self, name: &str) -> Option<Cow<'_, str>> {
        let agent = self.status.agent.as_ref();
        Some(match name {
            "node.name" => self.metadata.name.as_str().into(),
            "node.address" => agent?.address.as_str().into(),
            "cpu.cores" => (self.status.capacity.cpu.0 / 1000).to_string().into(),
            "cpu.reservableCores" => (self.allocatable().cpu.0 / 1000).to_string().into(),
            "cpu.arch" => agent?.architecture.as_str().into(),
            "memory.bytes" => self.status.capacity.memory.0.to_string().into(),
            "os.name" => agent?.os.as_str().into(),
            "agent.version" => agent?.version.as_str().into(),
            "agent.isolation" => agent?.isolation.as_str().into(),
            _ => self.metadata.labels.get(name.strip_prefix("labels.")?)?.into(),
        })
    }

    pub fn name(&self) -> NodeName {
        NodeName(self.metadata.name.clone())
    }

    /// Whether its agent has what `release` brought. One who stands in for an agent is taken to.
    pub fn knows(&self, release: &Release) -> bool {
        self.status.agent.as_ref().is_none_or(|agent| Release::claimed(&agent.version) >= *release)
    }

    /// What allocations may use.
    pub fn allocatable(&self) -> Resources {
        self.status.capacity - self.status.reserved
    }

    pub fn liveness(&self) -> Liveness {
        match self.status.conditions.get(ConditionType::Heard) {
            None => Liveness::NeverHeard,
            Some(heard) if heard.status == ConditionStatus::True => Liveness::Heard,
            Some(heard) if heard.reason == "Held" || heard.reason == UNCONFIRMED => Liveness::Held,
            Some(_) => Liveness::Expired,
        }
    }

    /// Whether it is `Held` because only a restored snapshot says that it is alive.
    pub fn is_unconfirmed(&self) -> bool {
        self.status.conditions.get(ConditionType::Heard).is_some_and(|heard| heard.reason == UNCONFIRMED)
    }

    /// The cordon, the drain and the taints that an administrator has given it.
    pub fn restrictions(&self) -> NodeSpec {
        let NodeSpec { unschedulable, drain, mut taints, agent_taints, .. } = self.spec.clone();
        taints.retain(|taint| !agent_taints.contains(&taint.key));
        NodeSpec { unschedulable, drain, taints, ..NodeSpec::default() }
    }

    pub fn is_restricted(&self) -> bool {
        self.restrictions() != NodeSpec::default()
    }

    /// Stands for the machine that its agent runs on. Empty if that is not known.
    pub fn machine(&self) -> &str {
        self.status.seat.as_ref().map_or("", |seat| &seat.machine)
    }

    /// Whether it has yet to say what it runs, since a snapshot was restored.
    pub fn is_unaccounted_for(&self) -> bool {
        self.status.awaiting_report && self.metadata.annotations.get(Self::RESTORED_ANNOTATION).is_some()
    }

    /// It lasts until the next verdict.
    pub fn set_unconfirmed(&mut self, message: &str, now: Time) {
        self.status.conditions.set(ConditionType::Heard, false, UNCONFIRMED, message, now);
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
        let fenced = if self.is_fenced() { ",Fenced" } else { "" };
        let closed = match self.spec.drain {
            Some(_) if status.conditions.is_true(ConditionType::Drained) => ",Drained",
            Some(_) => ",Draining",
            None if self.spec.unschedulable => ",Cordoned",
            None => "",
        };
        let phase = self.sickness().map_or_else(|| format!("{:?}", status.phase), |problem| problem.reason.clone());
        vec![
            format!("{phase}{stopped}{fenced}{closed}"),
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
        for (index, Taint { key }) in self.spec.taints.iter().enumerate() {
            let rule = format_args!("{key:?} must have the form of a label key");
            problems.require(crate::validation::is_label_key(key), format_args!("spec.taints[{index}].key"), rule);
        }
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        problems.conditions(&self.status.conditions, &old.status.conditions);
    }
}
