//! The part of an allocation's status that its node writes.

use std::net::Ipv4Addr;

use orch_api::{
    AllocationStatus, Crashes, Health, Input, Kind, Phase, Prefetch, Release, ServiceInstance, TaskStatus, V0_2,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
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
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub crashes: Option<Box<Crashes>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-since" = V0_2))]
    pub images: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-since" = V0_2))]
    pub inputs: Vec<Input>,
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(extend("x-since" = V0_2))]
    pub input_failure: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(extend("x-since" = V0_2))]
    pub vault_trouble: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(extend("x-since" = V0_2))]
    pub stranded: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(extend("x-since" = V0_2))]
    pub outcome_unknown: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub address: Option<Ipv4Addr>,
}

impl Report {
    /// A merge patch that replaces every field that a cluster of that version has.
    pub fn patch(&self, number: u32, version: &Release) -> Value {
        let mut patch = json!({"status": self});
        patch["status"]["reportNumber"] = number.into();
        for left_out in [
            "crashes",
            "images",
            "inputs",
            "inputFailure",
            "vaultTrouble",
            "stranded",
            "outcomeUnknown",
            "address",
        ] {
            patch["status"][left_out] = patch["status"][left_out].take();
        }
        Kind::Allocation.withhold(&mut patch, version);
        patch
    }

    /// Whether a cluster of that version has all of it that it can store.
    pub fn is_shown_by(&self, listed: &Self, version: &Release) -> bool {
        let first_release = || Self {
            crashes: None,
            images: Vec::new(),
            inputs: Vec::new(),
            input_failure: String::new(),
            vault_trouble: String::new(),
            stranded: false,
            outcome_unknown: false,
            address: None,
            ..self.clone()
        };
        self == listed || (*version < V0_2 && *listed == first_release())
    }
}

fn in_full<S: Serializer>(prefetch: &Option<Box<Prefetch>>, serializer: S) -> Result<S::Ok, S::Error> {
    let whole = prefetch
        .as_ref()
        .map(|one| json!({"version": one.version, "failure": one.failure}));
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
            crashes: status.crashes,
            images: status.images,
            inputs: status.inputs,
            input_failure: status.input_failure,
            vault_trouble: status.vault_trouble,
            stranded: status.stranded,
            outcome_unknown: status.outcome_unknown,
            address: status.address,
        }
    }
}
