//! The kind Node, and what can be told from one.

use std::borrow::Cow;

use super::liveness::Silence;
use crate::kinds::prelude::*;
use crate::syntax::is_label_key;
use crate::{
    AgentInfo, ConditionStatus, ConditionType, Liveness, NodeName, NodePhase, NodeProblem, NodeReference, NodeSpec,
    NodeStatus, PluginStatus, Release, Resources,
};

object! {
    /// A machine that runs allocations.
    pub struct Node {
        /// What administrators have decided for it.
        pub spec: NodeSpec,
        /// What its agent and the controllers report.
        pub status: NodeStatus,
    }
}

impl Node {
    /// A restore sets it to its time, and the agent's next full report removes it.
    pub const RESTORED_ANNOTATION: &str = "orch.dev/restored-at";
    /// A restore that brings back a deleted Node sets it to its time. Credentials from before then are refused.
    pub const REVOKED_ANNOTATION: &str = "orch.dev/credentials-revoked-at";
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
        self.status
            .agent
            .as_ref()
            .is_none_or(|agent| Release::claimed(&agent.version) >= *release)
    }

    /// What allocations may use.
    pub fn allocatable(&self) -> Resources {
        self.status.capacity - self.status.reserved
    }

    pub fn liveness(&self) -> Liveness {
        match self.status.conditions.get(ConditionType::Heard) {
            None => Liveness::NeverHeard,
            Some(heard) if heard.status == ConditionStatus::True => Liveness::Heard,
            Some(heard) => match Silence::from_reason(&heard.reason) {
                Silence::Held | Silence::Unconfirmed => Liveness::Held,
                Silence::Expired => Liveness::Expired,
            },
        }
    }

    /// Whether it is `Held` because only a restored snapshot says that it is alive.
    pub fn is_unconfirmed(&self) -> bool {
        self.status
            .conditions
            .get(ConditionType::Heard)
            .is_some_and(|heard| Silence::from_reason(&heard.reason) == Silence::Unconfirmed)
    }

    /// The cordon, the drain and the taints that an administrator has given it.
    pub fn restrictions(&self) -> NodeSpec {
        let NodeSpec {
            unschedulable,
            drain,
            mut taints,
            agent_taints,
            ..
        } = self.spec.clone();
        taints.retain(|taint| !agent_taints.contains(&taint.key));
        NodeSpec {
            unschedulable,
            drain,
            taints,
            ..NodeSpec::default()
        }
    }

    pub fn is_restricted(&self) -> bool {
        self.restrictions() != NodeSpec::default()
    }

    /// Stands for the machine that its agent runs on. Empty if that is not known.
    pub fn machine(&self) -> &str {
        self.status
            .agent_location
            .as_ref()
            .map_or("", |agent_location| &agent_location.machine)
    }

    /// Whether it has yet to say what it runs, since a snapshot was restored.
    pub fn is_unaccounted_for(&self) -> bool {
        self.status.awaiting_report && self.metadata.annotations.get(Self::RESTORED_ANNOTATION).is_some()
    }

    pub fn credentials_revoked_at(&self) -> Option<Time> {
        self.metadata.annotations.get(Self::REVOKED_ANNOTATION)?.parse().ok()
    }

    /// It lasts until the next verdict.
    pub fn set_unconfirmed(&mut self, message: &str, now: Time) {
        self.status
            .conditions
            .set(ConditionType::Heard, false, Silence::Unconfirmed.reason(), message, now);
    }

    pub fn set_liveness(&mut self, liveness: Liveness, message: impl Into<String>, now: Time) {
        let heard = liveness == Liveness::Heard;
        self.status
            .conditions
            .set(ConditionType::Heard, heard, &format!("{liveness:?}"), message, now);
    }

    fn features(&self) -> impl Iterator<Item = &str> {
        self.status
            .agent
            .iter()
            .flat_map(|agent| &agent.features)
            .map(String::as_str)
    }

    pub fn serves(&self, namespace: &str) -> bool {
        let mut named = self
            .features()
            .filter_map(|one| one.strip_prefix(AgentInfo::NAMESPACE_PREFIX))
            .peekable();
        named.peek().is_none() || named.any(|name| name == namespace)
    }

    /// Whether it serves one namespace, and has not said which yet.
    pub fn awaits_its_namespace(&self) -> bool {
        self.features().any(|feature| feature == AgentInfo::ONE_NAMESPACE)
    }

    /// Those that its agent reports, and then those that the cluster has found.
    pub fn problems(&self) -> impl Iterator<Item = &NodeProblem> {
        self.status.problems.iter().chain(&self.status.failing_starts)
    }

    /// The first problem of a node that is heard. What a silent one last said may be long over.
    pub fn current_problem(&self) -> Option<&NodeProblem> {
        if self.status.phase == NodePhase::Ready {
            self.problems().next()
        } else {
            None
        }
    }

    pub fn reference(&self) -> NodeReference {
        NodeReference {
            name: self.name(),
            uid: self.metadata.uid,
        }
    }

    pub fn healthy_plugins<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a PluginStatus> {
        self.status
            .storage
            .plugins
            .iter()
            .filter(move |plugin| plugin.id == id && plugin.healthy_since.is_some())
    }

    pub fn silent_since(&self) -> Option<Time> {
        let heard = self.status.conditions.get(ConditionType::Heard)?;
        (heard.status != ConditionStatus::True).then_some(heard.last_transition_time)
    }

    /// What a fence must name. A node that was never heard may have work too, from a Node that was deleted.
    pub fn unheard_since(&self) -> Option<Time> {
        match self.liveness() {
            Liveness::NeverHeard => self.metadata.creation_timestamp,
            _ => self.silent_since(),
        }
    }

    /// Whether an operator has said, during its present silence, that the machine is off.
    pub fn is_fenced(&self) -> bool {
        self.spec.fenced_silence.is_some() && self.spec.fenced_silence == self.unheard_since()
    }

    /// The attribute that a variable such as `node.labels.zone` reads, if there is one.
    pub fn attribute_named(variable: &str) -> Option<&str> {
        let is_known =
            |name: &&str| Self::ATTRIBUTES.contains(name) || name.strip_prefix("labels.").is_some_and(is_label_key);
        [variable.strip_prefix("node.")?, variable].into_iter().find(is_known)
    }

    /// The agent that has the node, in words for another that asks for it.
    pub fn describe_other_agent(&self) -> String {
        match &self.status.agent_location {
            Some(agent_location) => format!(
                "another agent, in {} on {}",
                agent_location.data_dir, agent_location.host
            ),
            None => "another agent".into(),
        }
    }
}
