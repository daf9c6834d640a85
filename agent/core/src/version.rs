//! A job version as the node knows it.

use std::fmt;
use std::sync::Arc;

use orch_api::{JobSpec, ObjectKey, ResourceVersion, Uid};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VersionKey {
    pub cluster_id: Uid,
    /// Of the full list after which the name was heard. A restore frees names for reuse, and forces a new list.
    pub listed_at: ResourceVersion,
    pub object: ObjectKey,
}

impl fmt::Display for VersionKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}@{}", self.cluster_id, self.object, self.listed_at)
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Version {
    pub key: VersionKey,
    pub spec: JobSpec,
}

/// How far the fetching of a version has come.
#[derive(Clone, Debug)]
pub enum Fetch {
    UnderWay,
    /// It is being tried again.
    Failed(String),
    Done(Arc<Version>),
}
