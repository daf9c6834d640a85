use crate::kinds::prelude::*;

object! {
    /// A group of jobs. Deleting it deletes them.
    pub struct Namespace {
        #[serde(skip_serializing_if = "is_default")]
        pub spec: NamespaceSpec,
        /// Whether it is being deleted.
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

impl Definition for Namespace {
    fn cells(&self, _: Time) -> Vec<String> {
        vec![format!("{:?}", self.status.phase)]
    }
}
