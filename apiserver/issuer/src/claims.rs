//! What a task's token says. All of it comes from stored objects that the task's node cannot write.

use std::time::Duration;

use orch_api::wire::{IdentityPurpose, IdentityRequest};
use orch_api::{
    Allocation, Cluster, JobVersion, Kind, NodeName, ObjectKey, Reason, SigningKeys, Status, Text, Time, Uid, Vault,
};
use orch_authorization::end_of_identity;
use orch_state::State;
use serde::{Deserialize, Serialize};

/// It is used once, at once.
const VAULT_LIFETIME: Duration = Duration::from_secs(300);
/// Some verifiers refuse an `iat` in their future. It is set back only a little, since others reckon the lifetime from it.
const MOST_BACKDATING: Duration = Duration::from_secs(5);

/// Times are seconds since 1970.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claims {
    pub(crate) iss: String,
    pub(crate) aud: Vec<String>,
    pub(crate) sub: String,
    pub(crate) jti: Uid,
    pub(crate) iat: u64,
    pub(crate) nbf: u64,
    pub(crate) exp: u64,
    pub(crate) orch_namespace: Text,
    pub(crate) orch_job: Text,
    pub(crate) orch_group: Text,
    pub(crate) orch_task: Text,
    pub(crate) orch_allocation: Text,
    pub(crate) orch_node: NodeName,
    /// Tells apart jobs of one name, as Vault's `user_claim` must.
    pub(crate) orch_workload: String,
    // These keep the roles and policies that were written for Nomad working.
    pub(crate) nomad_namespace: Text,
    pub(crate) nomad_job_id: Text,
    pub(crate) nomad_allocation_id: Uid,
    pub(crate) nomad_task: Text,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) vault_role: String,
}

/// A request that was found to be in order.
#[derive(Debug)]
pub struct Issuance {
    claims: Claims,
    pub lifetime: Duration,
}

/// The last part of `sub`.
pub(crate) fn identity_name(purpose: IdentityPurpose) -> &'static str {
    match purpose {
        IdentityPurpose::Task => "default",
        IdentityPurpose::Vault => "vault_default",
    }
}

pub(crate) fn seconds(time: Time) -> u64 {
    time.since(Time::default()).as_secs()
}

impl Issuance {
    /// The caller must be known to be the allocation's node.
    pub fn decide(state: &State, region: &str, key: &ObjectKey, request: &IdentityRequest) -> Result<Self, Status> {
        let refusal = |reason, predicate: &str| Status::about(reason, Kind::Allocation, &key.name, predicate);
        let allocation = state
            .object::<Allocation>(key)
            .filter(|it| it.metadata.uid == request.allocation);
        let allocation = allocation.ok_or_else(|| Status::not_found(Kind::Allocation, &key.name))?;
        if let Some(end) = end_of_identity(state, &allocation) {
            return Err(refusal(Reason::Forbidden, &format!("{end}, and so has no identity")));
        }
        let spec = &allocation.spec;
        let version = state.object::<JobVersion>(&allocation.version_key());
        let version = version.ok_or_else(|| Status::not_found(Kind::JobVersion, &spec.job_version))?;
        let mut tasks = version
            .spec
            .template
            .group(&spec.group)
            .into_iter()
            .flat_map(|group| &group.tasks);
        let task = tasks.find(|task| task.name == request.task);
        let task = task.ok_or_else(|| refusal(Reason::BadRequest, &format!("has no task {:?}", request.task)))?;
        let unasked = |field| {
            refusal(
                Reason::Forbidden,
                &format!("has no `{field}` in its task {}", task.name),
            )
        };
        let (aud, lifetime, vault_role) = match request.purpose {
            IdentityPurpose::Task => {
                let identity = task.identity.as_ref().ok_or_else(|| unasked("identity"))?;
                let audiences = identity.audiences().into_iter().map(String::from).collect();
                (audiences, identity.lifetime(), String::new())
            }
            IdentityPurpose::Vault => {
                let role = task.vault.as_ref().ok_or_else(|| unasked("vault"))?.role.clone();
                (vec![vault_audience(state)?], VAULT_LIFETIME, role)
            }
        };
        let cluster: Cluster = state.object(&Cluster::key()).unwrap_or_default();
        let ObjectKey { namespace, name: job } = version.workload_key();
        let claims = Claims {
            iss: cluster.issuer(),
            aud,
            sub: [
                region,
                &namespace,
                &job,
                &spec.group,
                &task.name,
                identity_name(request.purpose),
            ]
            .join(":"),
            jti: Uid::default(),
            iat: 0,
            nbf: 0,
            exp: 0,
            orch_workload: format!("{namespace}/{job}"),
            orch_namespace: namespace.clone(),
            orch_job: job.clone(),
            orch_group: spec.group.clone(),
            orch_task: task.name.clone(),
            orch_allocation: key.name.clone(),
            orch_node: spec.node_name.clone(),
            nomad_namespace: namespace,
            nomad_job_id: job,
            nomad_allocation_id: allocation.metadata.uid,
            nomad_task: task.name.clone(),
            vault_role,
        };
        Ok(Self { claims, lifetime })
    }

    pub fn claims(self, id: Uid, now: Time) -> Claims {
        Claims {
            jti: id,
            iat: seconds(now - MOST_BACKDATING.min(self.lifetime / 10)),
            nbf: seconds(now - SigningKeys::CLOCK_TOLERANCE),
            exp: seconds(now + self.lifetime),
            ..self.claims
        }
    }
}

fn vault_audience(state: &State) -> Result<String, Status> {
    let all = state.objects::<Vault>();
    let missing = || {
        Status::new(
            Reason::NotFound,
            "the cluster has no Vault; an administrator must apply one",
        )
    };
    Ok(Vault::in_use(&all).ok_or_else(missing)?.spec.audience().into())
}
