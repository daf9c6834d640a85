use super::prelude::*;
use crate::{AgentInfo, Node};

object! {
    /// A group of jobs. Deleting it deletes them.
    pub struct Namespace {
        #[serde(skip_serializing_if = "is_default")]
        pub spec: NamespaceSpec,
        pub status: NamespaceStatus,
    }
}

/// Has no fields; Kubernetes tools send it empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct NamespaceSpec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct NamespaceStatus {
    pub phase: NamespacePhase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NamespacePhase {
    #[default]
    Active,
    /// Deleted, and waiting for its contents to go.
    Terminating,
}

impl Namespace {
    /// Always exists, and holds the events of objects that have no namespace.
    pub const DEFAULT: &str = "default";
}

impl Resource for Namespace {
    const KIND: Kind = Kind::Namespace;
    const INFO: KindInfo = KindInfo {
        short_names: &["ns"],
        api_version: "v1",
        has_status: true,
        columns: &[column("Status")],
        longest_name: 63,
        ..KindInfo::new("Namespace", "namespaces")
    };

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn cells(&self, _: Time) -> Vec<String> {
        vec![format!("{:?}", self.status.phase)]
    }
}

// An agent says among its features which namespaces it serves.
impl AgentInfo {
    /// The feature of an agent that will serve only the first namespace that it gets work from.
    pub const ONE_NAMESPACE: &str = "oneNamespace";
    /// With a name after it, the feature of an agent that serves only the namespaces so named.
    pub const NAMESPACE_PREFIX: &str = "namespace:";
}

impl Node {
    fn features(&self) -> impl Iterator<Item = &str> {
        self.status.agent.iter().flat_map(|agent| &agent.features).map(String::as_str)
    }

    pub fn serves(&self, namespace: &str) -> bool {
        let mut named = self.features().filter_map(|one| one.strip_prefix(AgentInfo::NAMESPACE_PREFIX)).peekable();
        named.peek().is_none() || named.any(|name| name == namespace)
    }

    /// Whether it serves one namespace, and has not said which yet.
    pub fn awaits_its_namespace(&self) -> bool {
        self.features().any(|feature| feature == AgentInfo::ONE_NAMESPACE)
    }
}
