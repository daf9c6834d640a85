//! The one list of controllers. Their roles, bindings and watches follow from it.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::info::Grant;
use crate::{ControllerInfo, Kind, Release, V0_1, Verb};

/// Each entry is `VARIANT = "NAME"`, then `since RELEASE` unless it came with the first, and a [`ControllerInfo`].
macro_rules! controllers {
    ($($variant:ident = $name:literal $(since $since:ident)? { $($fact:ident: $value:expr,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub enum ControllerName {
            $(#[serde(rename = $name)] $(#[schemars(extend("x-since" = crate::$since))])? $variant),*
        }

        impl ControllerName {
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        static INFOS: [ControllerInfo; ControllerName::ALL.len()] = [$(
            ControllerInfo { $(since: &crate::$since,)? $($fact: $value,)* ..ControllerInfo::new($name) }
        ),*];
    };
}

controllers! {
    Scheduler = "scheduler" {
        watches: &[Kind::Job, Kind::JobVersion, Kind::Allocation, Kind::Node, Kind::Volume],
        writes: &[
            Grant(&[Verb::Create, Verb::Update], &["allocations"]),
            Grant(&[Verb::Update], &["jobs/status"]),
        ],
        also_watches: &[Kind::Secret, Kind::ConfigMap],
    }
    HeartbeatExpiry = "heartbeat-expiry" {
        watches: &[Kind::Node, Kind::Member, Kind::HeartbeatSummary],
        writes: &[Grant(&[Verb::Update], &["nodes/status"])],
    }
    NodeLifecycle = "node-lifecycle" {
        watches: &[Kind::Job, Kind::Allocation, Kind::Node, Kind::Cluster],
        writes: &[Grant(&[Verb::Update], &["nodes/status", "allocations", "allocations/status"])],
    }
    Rescheduler = "rescheduler" {
        watches: &[Kind::Job, Kind::Allocation, Kind::Node],
        writes: &[Grant(&[Verb::Update], &["allocations/status"])],
    }
    Drain = "drain" {
        watches: &[Kind::Job, Kind::Allocation, Kind::Node, Kind::Volume],
        writes: &[Grant(&[Verb::Update], &["allocations", "nodes/status"])],
    }
    Periodic = "periodic" {
        watches: &[Kind::Job],
        writes: &[
            Grant(&[Verb::Create, Verb::Update, Verb::Delete], &["jobs"]),
            Grant(&[Verb::Update], &["jobs/status"]),
        ],
    }
    CsiAttach = "csi-attach" {
        watches: &[Kind::Allocation, Kind::Node, Kind::Volume, Kind::Secret],
        writes: &[Grant(&[Verb::Update], &["volumes/status"])],
    }
    CsiDetach = "csi-detach" {
        watches: &[Kind::Allocation, Kind::Node, Kind::Volume, Kind::Secret],
        writes: &[Grant(&[Verb::Update], &["volumes/status", "allocations"])],
    }
    Keyring = "keyring" {
        watches: &[Kind::Cluster, Kind::Member, Kind::Keyring],
        writes: &[
            Grant(&[Verb::Create], &["keyrings"]),
            Grant(&[Verb::Update], &["keyrings/status", "clusters/status"]),
        ],
    }
    GarbageCollector = "garbage-collector" {
        watches: &[Kind::Member, Kind::HeartbeatSummary],
        writes: &[Grant(&[Verb::Delete], &["heartbeatsummaries", "members"])],
        // Admission lets it patch only finalizers and owner references.
        on_owned_kinds: &[Verb::Delete, Verb::Patch],
    }
    Certificates = "certificates" since V0_2 {
        watches: &[Kind::Job, Kind::JobVersion, Kind::Namespace, Kind::Secret, Kind::CertificateIssuer, Kind::Certificate],
        // Its own namespace and the Secrets there are not among these, since a role would give it everyone's.
        writes: &[
            Grant(&[Verb::Create, Verb::Delete], &["certificates"]),
            Grant(&[Verb::Update], &["certificates/status", "certificateissuers/status"]),
            Grant(&[Verb::Get], &["clusters/proxies", "jobs/routes"]),
        ],
    }
}

impl ControllerName {
    pub fn info(self) -> &'static ControllerInfo {
        &INFOS[self as usize]
    }

    /// Also the name of its Lease, Role, RoleBinding and kubeconfig.
    pub fn as_str(self) -> &'static str {
        self.info().name
    }

    /// Those that lead in a cluster of this version. A later one waits for its release.
    pub fn known_to(version: Option<&Release>) -> Vec<Self> {
        let version = version.unwrap_or(&V0_1).max(&V0_1);
        Vec::from_iter(Self::ALL.iter().copied().filter(|name| name.info().since <= version))
    }

    /// What a process that runs these controllers keeps a copy of.
    pub fn kinds_watched_by(controllers: &[Self]) -> Vec<Kind> {
        Kind::ALL
            .iter()
            .copied()
            .filter(|kind| controllers.iter().any(|one| one.info().must_watch(*kind)))
            .collect()
    }

    /// What they watch besides, where the servers are new enough to allow it. No role names these.
    pub fn kinds_also_watched_by(controllers: &[Self]) -> Vec<Kind> {
        let watched = Self::kinds_watched_by(controllers);
        let is_wanted = |kind: &Kind| controllers.iter().any(|one| one.info().also_watches.contains(kind));
        Kind::ALL
            .iter()
            .copied()
            .filter(|kind| is_wanted(kind) && !watched.contains(kind))
            .collect()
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
        Self::ALL
            .iter()
            .copied()
            .find(|name| name.as_str() == text)
            .ok_or_else(|| {
                let known: Vec<_> = Self::ALL.iter().map(|name| name.as_str()).collect();
                format!("there is no controller {text:?}; use one of: {}", known.join(", "))
            })
    }
}
