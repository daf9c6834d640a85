//! Messages that orch's own processes exchange, beside plain objects.

mod calls;
pub mod exec;
pub mod sign_in;
mod steering;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use self::calls::{ArchivePart, Call, CallRequest, ExecOptions, LogOptions, TaskUsage, Usage};
pub use self::steering::{GroupPlan, JobPlan, Orders};
use crate::{Kind, ObjectKey, Release, Resource, ResourceVersion, Seat, Span, Status, Text, Time, Uid, V0_2};

/// POST a [`Batch`] here.
pub const BATCH_PATH: &str = "/apis/orch.dev/v1/batch";
/// GET one watch over several kinds here, with `?resources=jobs,nodes`. Kinds named in `later` join it once the
/// cluster's version has them.
pub const FEED_PATH: &str = "/apis/orch.dev/v1/feed";
/// On each answer to a known caller: the URLs of the cluster's API servers, separated by commas.
pub const SERVERS_HEADER: &str = "orch-servers";
/// On each request of orch's own programs, from 0.2.0 on: their version.
pub const VERSION_HEADER: &str = "orch-version";
/// On each request of an agent, from 0.2.0 on: the id of its [`Seat`].
pub const SEAT_HEADER: &str = "orch-seat";

/// Ends the commits that a feed has sent so far.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bookmark {
    pub metadata: BookmarkMetadata,
    /// Servers of the first release do not say, and no cluster that has one is past that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub cluster_version: Option<Release>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BookmarkMetadata {
    pub resource_version: ResourceVersion,
}

/// Many writes in one request.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fence: Option<Fence>,
    /// Each is atomic. They succeed or fail separately, in no given order.
    pub transactions: Vec<Vec<Write>>,
}

impl Batch {
    pub const MAX_WRITES: usize = 4096;
    /// A write may take two of the 64 operations that the store allows, and a fence takes one.
    pub const MAX_WRITES_PER_TRANSACTION: usize = 30;
}

/// Proves leadership. The store refuses the writes once the lease has moved on to another term.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fence {
    #[schemars(with = "String")]
    pub lease: Text,
    #[schemars(with = "String")]
    pub holder: Text,
    pub term: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BatchReply {
    /// A feed that has reached this version shows every write, and whatever made one fail.
    pub resource_version: ResourceVersion,
    /// For each transaction, why it failed.
    pub failures: Vec<Option<Status>>,
}

/// One change to one object.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Write {
    pub action: Action,
    #[schemars(with = "String")]
    pub resource: Kind,
    pub key: ObjectKey,
    /// The object or the merge patch; absent for a delete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<serde_json::Value>")]
    pub body: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub preconditions: Preconditions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Create,
    Update,
    UpdateStatus,
    Patch,
    PatchStatus,
    Delete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Preconditions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<Uid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_version: Option<ResourceVersion>,
}

impl Write {
    /// A write with no preconditions.
    pub fn new(action: Action, resource: Kind, key: ObjectKey, body: &impl Serialize) -> Self {
        // The API's types always serialize; were one not to, the server would refuse the missing body.
        let body = serde_json::value::to_raw_value(body).ok();
        Self { action, resource, key, body, preconditions: Preconditions::default() }
    }

    pub fn create<R: Resource>(object: &R) -> Self {
        Self::new(Action::Create, R::KIND, object.metadata().key(), object)
    }

    /// Replaces all but the status, unless the object has changed since it was read.
    pub fn update<R: Resource>(object: &R) -> Self {
        Self::new(Action::Update, R::KIND, object.metadata().key(), object)
    }

    /// Replaces the status, unless the object has changed since it was read.
    pub fn update_status<R: Resource>(object: &R) -> Self {
        Self::new(Action::UpdateStatus, R::KIND, object.metadata().key(), object)
    }

    /// Deletes the object, unless it has changed since it was read.
    pub fn delete<R: Resource>(object: &R) -> Self {
        let metadata = object.metadata();
        let preconditions = Preconditions { uid: None, resource_version: Some(metadata.resource_version) };
        Self { action: Action::Delete, resource: R::KIND, key: metadata.key(), body: None, preconditions }
    }

    /// Applies only to the object with this uid, not to a later one of the same name.
    pub fn if_uid(mut self, uid: Uid) -> Self {
        self.preconditions.uid = Some(uid);
        self
    }
}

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
    pub seat: Option<Seat>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub footing: Footing,
    /// What the data folder last enrolled as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub former: Option<Former>,
    /// Asks any cluster but the former one and its heirs to answer `NotFound`, and to change nothing.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub stay: bool,
}

/// What an enrolling agent knows of its own right to the name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Footing {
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
pub struct Former {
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
}

/// The answer to a POST to `nodes/NAME/heartbeat`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeartbeatReply {
    pub ttl: Span,
    /// How long to wait before the next heartbeat.
    pub interval: Span,
    /// The Node has no seat yet, so the agent should enrol again to record its own.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub seat_is_vacant: bool,
    /// No scheduler or no rescheduler leads, so an allocation that failed would not be replaced.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub controllers_are_away: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Batch>("batch")
            .with::<BatchReply>("batchReply")
            .with::<Bookmark>("bookmark")
            .with::<Enrolment>("enrolment")
            .with::<NodeCredential>("nodeCredential")
            .with::<crate::WithReceipt<HeartbeatReply>>("heartbeat")
            .with::<Call>("call")
            .with::<Usage>("usage")
            .with::<exec::TerminalSize>("terminalSize")
            .with::<Orders>("orders")
            .with::<JobPlan>("plan")
            .with::<crate::JoinTokenReply>("joinToken")
            .assert_compatible("messages");
    }
}
