use crate::kinds::prelude::*;
use crate::{Release, Restore, ServiceNetwork};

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
    }

    pub struct ClusterStatus {
        /// No member is older than this, and nothing is stored that needs a later release. It never goes back.
        pub version: Option<Release>,
        /// Join tokens from before this are refused.
        pub join_token_rotated_at: Option<Time>,
        pub restore: Option<Restore>,
    }
}

impl Cluster {
    pub const NAME: &str = "cluster";

    pub fn key() -> ObjectKey {
        ObjectKey::global(Self::NAME)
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
