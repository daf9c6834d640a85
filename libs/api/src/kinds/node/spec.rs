//! What administrators have decided for a node.

use crate::kinds::prelude::*;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct NodeSpec {
    /// The node takes no new work. Default false.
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
    /// Required. What a toleration names. It has the form of a label key.
    pub key: String,
}

fields! {
    pub struct Drain {
        /// What is left at this time is stopped without waiting. Default: none.
        pub deadline: Option<Time>,
    }

}
