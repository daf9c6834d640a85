//! Messages that orch's own processes exchange, beside plain objects.

mod batch;
mod calls;
pub mod credentials;
mod enrolment;
pub mod exec;
pub mod forward;
mod identity;
pub mod ingress;
pub mod network;
pub mod sign_in;
pub mod sign_on;
mod steering;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::batch::{Action, Batch, BatchReply, Fence, Preconditions, Write};
pub use self::calls::{ArchivePart, Call, CallRequest, ExecOptions, LogOptions, TaskUsage, Usage};
pub use self::enrolment::{Enrolment, FormerEnrolment, HeartbeatReply, NodeCredential, Provenance};
pub use self::identity::{
    IdentityGrant, IdentityPurpose, IdentityRequest, JWKS_PATH, OPENID_CONFIGURATION_PATH, SigningChange,
};
pub use self::steering::{ControlsPatch, GroupPlan, JobPlan};
use crate::{Release, ResourceVersion, V0_2};

/// POST a [`Batch`] here.
pub const BATCH_PATH: &str = "/apis/orch.dev/v1/batch";
/// GET one watch over several kinds here, with `?resources=jobs,nodes`. Kinds named in `later` join it once the
/// cluster's version has them.
pub const FEED_PATH: &str = "/apis/orch.dev/v1/feed";
/// On each answer to a known caller: the URLs of the cluster's API servers, separated by commas.
pub const SERVERS_HEADER: &str = "orch-servers";
/// On each request of orch's own programs, from 0.2.0 on: their version.
pub const VERSION_HEADER: &str = "orch-version";
/// On each request of an agent, from 0.2.0 on: the id of its [`AgentLocation`](crate::AgentLocation).
pub const AGENT_LOCATION_HEADER: &str = "orch-seat";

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
            .with::<ControlsPatch>("orders")
            .with::<JobPlan>("plan")
            .with::<crate::JoinTokenReply>("joinToken")
            .with_since::<IdentityRequest>("identityRequest", "0.2.0")
            .with_since::<IdentityGrant>("identityGrant", "0.2.0")
            .with_since::<SigningChange>("signingChange", "0.2.0")
            .with_since::<credentials::Change>("credentialsChange", "0.2.0")
            .with_since::<credentials::Renewal>("renewal", "0.2.0")
            .with_since::<credentials::Report>("credentialsReport", "0.2.0")
            .with_since::<network::Update>("networkUpdate", "0.2.0")
            .with_since::<network::Claim>("subnetClaim", "0.2.0")
            .with_since::<network::FailingTunnel>("failingTunnel", "0.2.0")
            .with_since::<ingress::Message>("ingressMessage", "0.2.0")
            .with_since::<ingress::Reply>("ingressReply", "0.2.0")
            .with_since::<ingress::Answers>("ingressAnswers", "0.2.0")
            .with_since::<ingress::Overview>("ingressOverview", "0.2.0")
            .assert_compatible("messages");
    }
}
