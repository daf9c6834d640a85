//! Who can call the API.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Kind, NodeName, Text, Uid};

/// The caller of a request, as its token proves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Identity {
    /// May do anything.
    Admin,
    /// An API server, writing its own records.
    ApiServer,
    Controller(ControllerName),
    /// Reads for all the controllers of one process.
    ControllerCache,
    /// Holds the join token, and can only enrol a node.
    Joiner,
    /// An agent. The credential dies with the Node object that it was issued for.
    Node {
        name: NodeName,
        uid: Uid,
    },
    /// Holds a Token, and has what roles give its name. The credential dies with that object.
    User {
        #[schemars(with = "String")]
        name: Text,
        uid: Uid,
    },
}

/// The user name that role bindings and messages use.
impl fmt::Display for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Admin => formatter.write_str("admin"),
            Self::ApiServer => formatter.write_str("apiserver"),
            Self::Controller(name) => write!(formatter, "controller:{name}"),
            Self::ControllerCache => formatter.write_str("controller-cache"),
            Self::Joiner => formatter.write_str("joiner"),
            Self::User { name, .. } => formatter.write_str(name),
            Self::Node { name, .. } => write!(formatter, "node:{name}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ControllerName {
    Scheduler,
    HeartbeatExpiry,
    NodeLifecycle,
    Rescheduler,
    Drain,
    Periodic,
    CsiAttach,
    CsiDetach,
    Keyring,
    GarbageCollector,
}

impl ControllerName {
    pub const ALL: &[Self] = &[
        Self::Scheduler,
        Self::HeartbeatExpiry,
        Self::NodeLifecycle,
        Self::Rescheduler,
        Self::Drain,
        Self::Periodic,
        Self::CsiAttach,
        Self::CsiDetach,
        Self::Keyring,
        Self::GarbageCollector,
    ];

    /// What a process that runs these controllers keeps a copy of.
    pub fn kinds_watched_by(controllers: &[Self]) -> Vec<Kind> {
        use Kind::*;
        let needs = |controller: &Self| -> &[Kind] {
            match controller {
                Self::Scheduler => &[Lease, Job, JobVersion, Allocation, Node, Volume],
                Self::HeartbeatExpiry => &[Lease, Node, Member, HeartbeatSummary],
                Self::NodeLifecycle => &[Lease, Job, Allocation, Node, Cluster],
                Self::Rescheduler => &[Lease, Job, Allocation, Node],
                Self::Drain => &[Lease, Job, Allocation, Node, Volume],
                Self::CsiAttach | Self::CsiDetach => &[Lease, Allocation, Node, Volume, Secret],
                Self::Periodic => &[Lease, Job],
                Self::Keyring => &[Lease, Cluster, Member, Keyring],
                Self::GarbageCollector => &[Lease, Member, HeartbeatSummary],
            }
        };
        let watches = |one: &Self, kind: &Kind| {
            needs(one).contains(kind) || (*one == Self::GarbageCollector && kind.takes_part_in_ownership())
        };
        Kind::ALL.iter().copied().filter(|kind| controllers.iter().any(|one| watches(one, kind))).collect()
    }

    /// What they watch besides, where the servers are new enough to allow it. No role names these.
    pub fn kinds_also_watched_by(controllers: &[Self]) -> Vec<Kind> {
        let watched = Self::kinds_watched_by(controllers);
        let is_needed = |kind: &Kind| controllers.contains(&Self::Scheduler) && !watched.contains(kind);
        [Kind::Secret, Kind::ConfigMap].into_iter().filter(is_needed).collect()
    }

    /// Also the name of its Lease, Role, RoleBinding and kubeconfig.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Scheduler => "scheduler",
            Self::HeartbeatExpiry => "heartbeat-expiry",
            Self::NodeLifecycle => "node-lifecycle",
            Self::Rescheduler => "rescheduler",
            Self::Drain => "drain",
            Self::Periodic => "periodic",
            Self::CsiAttach => "csi-attach",
            Self::CsiDetach => "csi-detach",
            Self::Keyring => "keyring",
            Self::GarbageCollector => "garbage-collector",
        }
    }
}

impl fmt::Display for ControllerName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl FromStr for ControllerName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|name| name.as_str() == text).ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|name| name.as_str()).collect();
            format!("there is no controller {text:?}; use one of: {}", known.join(", "))
        })
    }
}

/// What an agent needs to join: the authority to trust, and a credential that can only enrol.
#[derive(Clone)]
pub struct JoinToken {
    pub authority_der: Vec<u8>,
    pub bearer: String,
}

/// The answer to a GET of `clusters/cluster/join-token`, and to a POST there, which rotates it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct JoinTokenReply {
    pub token: String,
}

#[derive(Debug, thiserror::Error)]
#[error("this is not a join token; copy the whole of the file join-token from a server's data folder")]
pub struct MalformedJoinToken;

impl JoinToken {
    const PREFIX: &str = "orch-join-1:";

    pub fn encode(&self) -> String {
        format!("{}{}:{}", Self::PREFIX, URL_SAFE_NO_PAD.encode(&self.authority_der), self.bearer)
    }
}

impl FromStr for JoinToken {
    type Err = MalformedJoinToken;

    fn from_str(text: &str) -> Result<Self, MalformedJoinToken> {
        // Editors and terminals add byte-order marks and line breaks to a long token.
        let text: String = text.chars().filter(|c| !c.is_whitespace() && *c != '\u{feff}').collect();
        let parts = text.strip_prefix(Self::PREFIX).and_then(|rest| rest.split_once(':'));
        let (authority, bearer) = parts.ok_or(MalformedJoinToken)?;
        let authority_der = URL_SAFE_NO_PAD.decode(authority).map_err(|_| MalformedJoinToken)?;
        Ok(Self { authority_der, bearer: bearer.into() })
    }
}
