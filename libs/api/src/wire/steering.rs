//! The bodies of a job's `controls` and `plan` subresources.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Text, Uid};

/// A change to a job's `status.controls`. Its numbers never fall, so it is safe to send twice.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ControlsPatch {
    /// The job must be this one, and not a later one of the same name.
    pub uid: Option<Uid>,
    pub paused: Option<bool>,
    pub promoted: Option<u64>,
    #[serde(rename = "promotedInputs", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = crate::V0_2))]
    pub promoted_inputs: Option<u32>,
    pub run: Option<u32>,
}

/// What applying a job would come to. For a periodic job, it describes one launch.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JobPlan {
    pub groups: Vec<GroupPlan>,
    /// The allocations in the job's namespace that would be stopped to make room.
    #[schemars(with = "Vec<String>")]
    pub preempt: Vec<Text>,
    /// How many in other namespaces would.
    pub preempt_elsewhere: usize,
}

/// Counts of instances.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupPlan {
    #[schemars(with = "String")]
    pub name: Text,
    pub start: u32,
    pub stop: u32,
    /// Replaced by a new allocation.
    pub restart: u32,
    /// Given new policies as they run.
    pub in_place: u32,
    pub unplaced: u32,
    /// Why those do not fit.
    pub why: String,
}
