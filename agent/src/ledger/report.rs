//! The part of an allocation's status that its node writes.

use orch_api::{AllocationStatus, Health, Phase, Prefetch, ServiceInstance, TaskStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::{Assignment, Book};

/// No field is left out, so that as a merge patch it replaces them all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Report {
    pub phase: Phase,
    pub message: String,
    pub tasks: Vec<TaskStatus>,
    pub ready: bool,
    pub health: Health,
    pub services: Vec<ServiceInstance>,
    #[serde(serialize_with = "in_full")]
    pub prefetch: Option<Box<Prefetch>>,
    pub restart_request: u32,
    pub restart_done: u32,
}

fn in_full<S: Serializer>(prefetch: &Option<Box<Prefetch>>, serializer: S) -> Result<S::Ok, S::Error> {
    let whole = prefetch.as_ref().map(|one| serde_json::json!({"version": one.version, "failure": one.failure}));
    whole.serialize(serializer)
}

impl From<AllocationStatus> for Report {
    fn from(status: AllocationStatus) -> Self {
        Self {
            phase: status.phase,
            message: status.message,
            tasks: status.tasks,
            ready: status.ready,
            health: status.health,
            services: status.services,
            prefetch: status.prefetch,
            restart_request: status.restart_request,
            restart_done: status.restart_done,
        }
    }
}

impl Book {
    /// Every allocation on the node, with its status once it has one.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&Assignment, Option<&Report>)> {
        self.entries.values().map(|entry| (&entry.assignment, entry.truth.as_deref()))
    }
}
