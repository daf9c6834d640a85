//! How an agent joins, and shows that it is alive.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::credentials::Succession;
use crate::{AgentLocation, Span, Time, Uid, V0_2};

/// An agent's request for a credential, POSTed to `nodes/NAME/enrol` with the join token or its present credential.
///
/// `Deposed` answers that the name is another agent's, and that the caller's work from this cluster must end.
/// `Conflict` answers only that the name cannot be had now. Servers of the first release read only the secret.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Enrolment {
    /// At least 32 random characters that the agent stored before it first asked. Whoever knows them is this node.
    pub secret: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    #[serde(rename = "seat")]
    pub agent_location: Option<AgentLocation>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(extend("x-since" = V0_2))]
    #[serde(rename = "footing")]
    pub provenance: Provenance,
    /// What the data folder last enrolled as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub former: Option<FormerEnrolment>,
    /// Asks any cluster but the former one and its heirs to answer `NotFound`, and to change nothing.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub stay: bool,
}

/// What an enrolling agent knows of its own right to the name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Provenance {
    /// Its data folder is new, or does not say where it has been.
    #[default]
    Unproven,
    /// Its data folder is the very one that enrolled before.
    Returning,
    /// It takes part in the cluster just now, so it may itself be the agent that answers for the node.
    Speaking,
    /// It is known not to be the node's first agent, however alike their machines look.
    Second,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FormerEnrolment {
    pub cluster_id: Uid,
    pub node_uid: Uid,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeCredential {
    pub token: String,
    pub expires_at: Time,
    pub node_uid: Uid,
    /// A rebuilt cluster has a new id, even with the same root key.
    pub cluster_id: Uid,
    /// Clusters that a restore has replaced with this one, which now answers for their work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced_clusters: Vec<Uid>,
    /// Once the CA has been rotated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub succession: Option<Succession>,
}

/// The answer to a POST to `nodes/NAME/heartbeat`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeartbeatReply {
    pub ttl: Span,
    /// How long to wait before the next heartbeat.
    pub interval: Span,
    /// The Node has no location yet, so the agent should enrol again to record its own.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(extend("x-since" = V0_2))]
    #[serde(rename = "seatIsVacant")]
    pub location_is_unrecorded: bool,
    /// No scheduler or no rescheduler leads, so an allocation that failed would not be replaced.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub controllers_are_away: bool,
    /// The cluster has moved to a newer token key or CA, so the agent should enrol again.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub credential_is_outdated: bool,
}
