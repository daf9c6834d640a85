use crate::kinds::prelude::*;
use crate::syntax::is_issuer_address;
use crate::{CredentialsStatus, Release, Restore, ServiceNetwork};

object! {
    /// The cluster itself. There is one, and its uid is the cluster's id.
    pub struct Cluster {
        pub spec: ClusterSpec,
        pub status: ClusterStatus,
    }
}

fields! {
    pub struct ClusterSpec {
        /// Keeps the version where it is, so that an upgrade can be rolled back.
        pub hold: bool,
        #[schemars(extend("x-since" = V0_2))]
        pub network: ServiceNetwork,
        /// The `iss` of workload identities: an https URL at which verifiers find `/.well-known/openid-configuration`.
        #[schemars(extend("x-since" = V0_2))]
        pub issuer: String,
    }

    pub struct ClusterStatus {
        /// No member is older than this, and nothing is stored that needs a later release. It never goes back.
        pub version: Option<Release>,
        /// Join tokens from before this are refused.
        pub join_token_rotated_at: Option<Time>,
        pub restore: Option<Restore>,
        #[schemars(extend("x-since" = V0_2))]
        pub credentials: CredentialsStatus,
    }
}

impl Cluster {
    pub const NAME: &str = "cluster";

    pub fn key() -> ObjectKey {
        ObjectKey::global(Self::NAME)
    }

    /// Until one is set, this is a name that no address can have, and no other cluster.
    pub fn issuer(&self) -> String {
        match self.spec.issuer.as_str() {
            "" => format!("https://{}.orch.invalid", self.metadata.uid),
            set => set.into(),
        }
    }

    /// The date that the present join token bears.
    pub fn join_token_date(&self) -> Time {
        self.status
            .join_token_rotated_at
            .max(self.metadata.creation_timestamp)
            .unwrap_or_default()
    }
}

impl Definition for Cluster {
    fn cells(&self, _: Time) -> Vec<String> {
        let version = self
            .status
            .version
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        vec![self.metadata.uid.to_string(), version, self.spec.hold.to_string()]
    }

    fn validate(&self, problems: &mut Problems) {
        problems.require(self.metadata.name == Self::NAME, "metadata.name", "must be \"cluster\"");
        self.spec.network.validate(problems);
        problems.require(
            self.spec.issuer.is_empty() || is_issuer_address(&self.spec.issuer),
            "spec.issuer",
            "must be like https://id.example or https://id.example:8443/orch, with no query and no slash at its end",
        );
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        let was = &old.status.version;
        let is = &self.status.version;
        problems.require(is >= was, "status.version", "cannot go back");
        problems.require(
            is == was || was.is_none() || !old.spec.hold,
            "status.version",
            "is held",
        );
    }
}
