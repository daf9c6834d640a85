//! What the translations of a job, its groups and their tasks hand to one another.

use std::collections::BTreeMap;

use super::network::Network;
use super::scope::Scope;
use super::services::Services;
use super::volumes::Volumes;
use crate::fields::Yaml;

/// What a group needs to know of its job.
pub(super) struct Job {
    /// As Nomad had them.
    pub id: String,
    pub name: String,
    pub is_batch: bool,
    pub is_per_node: bool,
    /// From its datacenters and its pool.
    pub constraints: Vec<Yaml>,
}

/// What a task needs to know of its group, and adds to it.
pub(super) struct Group<'r> {
    pub scope: Scope<'r>,
    /// From `meta`.
    pub variables: BTreeMap<String, String>,
    pub shutdown_delay: Option<orch_api::Span>,
    pub network: Network,
    pub volumes: Volumes,
    pub services: Services,
}

/// What a driver's `config` gives.
#[derive(Default)]
pub(super) struct Program {
    pub image: Option<String>,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub docker: Yaml,
    pub mounts: Vec<Yaml>,
}
