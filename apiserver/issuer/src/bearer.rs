//! A task's token, when it is shown to the cluster's own API.

use std::time::Duration;

use orch_api::wire::IdentityPurpose;
use orch_api::{
    Allocation, Cluster, Identity, JobVersion, Keyring, ObjectKey, Reason, Status, TaskIdentity, Time, Workload,
};
use orch_authorization::check_credential;
use orch_jwt::Jwt;
use orch_state::State;

use crate::claims::{Claims, identity_name, seconds};
use crate::documents::public_key;

/// A token that says that this cluster issued it.
pub struct Bearer<'a>(Jwt<'a>);

fn unauthorized(message: impl ToString) -> Status {
    Status::new(Reason::Unauthorized, message.to_string())
}

impl<'a> Bearer<'a> {
    /// None for any other. It goes by the key, as the issuer's address may have changed since, and also by that
    /// address, as the key may be moments old.
    pub fn recognize(state: &State, token: &'a str) -> Option<Self> {
        let jwt = Jwt::parse(token).ok()?;
        let keys = state.object::<Keyring>(&Keyring::key())?.status.signing;
        let has_own_key = keys.get(&jwt.header.kid).is_some() || keys.is_withdrawn(&jwt.header.kid);
        let has_own_address = || {
            let cluster: Cluster = state.object(&Cluster::key()).unwrap_or_default();
            jwt.claims.contains_key("orch_allocation") && jwt.text("iss") == Some(&cluster.issuer())
        };
        (has_own_key || has_own_address()).then_some(Self(jwt))
    }

    /// Whose it is, and until when.
    pub fn verify(&self, state: &State, now: Time) -> Result<(Identity, Time), Status> {
        let Self(jwt) = self;
        let keys = state
            .object::<Keyring>(&Keyring::key())
            .unwrap_or_default()
            .status
            .signing;
        let id = &jwt.header.kid;
        if keys.is_withdrawn(id) {
            return Err(unauthorized(format!(
                "the key {id} that signed the token was withdrawn"
            )));
        }
        let published = keys.published(now).map(|(key, _)| key).filter(|key| key.id == *id);
        jwt.verify(&Vec::from_iter(published.map(public_key)))
            .map_err(unauthorized)?;
        let claims: Claims = serde_json::from_value(jwt.claims.clone().into())
            .map_err(|_| unauthorized("the token is not that of a task"))?;

        let is_for_task = claims.sub.rsplit(':').next() == Some(identity_name(IdentityPurpose::Task));
        if !is_for_task || !claims.aud.iter().any(|audience| audience == TaskIdentity::API_AUDIENCE) {
            let advice = format!("add {:?} to the task's identity.audience", TaskIdentity::API_AUDIENCE);
            return Err(unauthorized(format!("the token is not meant for this API; {advice}")));
        }
        let expires_at = Time::default() + Duration::from_secs(claims.exp);
        if expires_at <= now {
            return Err(unauthorized(format!("the token expired at {expires_at}")));
        }
        if seconds(now) < claims.nbf {
            return Err(unauthorized("the token is not valid yet; the servers' clocks disagree"));
        }
        let workload = Workload {
            job: ObjectKey::new(&claims.orch_namespace, &claims.orch_job),
            allocation: ObjectKey::new(&claims.orch_namespace, &claims.orch_allocation),
            allocation_uid: claims.nomad_allocation_id,
            signing_key: id.clone(),
        };
        let is_still_its_job = is_of_job(state, &workload);
        let identity = Identity::Workload(workload.into());
        check_credential(state, &identity)?;
        if !is_still_its_job {
            return Err(unauthorized(format!(
                "the token's launch was changed, and no longer acts as {identity}"
            )));
        }
        Ok((identity, expires_at))
    }
}

/// An allocation can move to a version of its launch that someone has changed.
fn is_of_job(state: &State, workload: &Workload) -> bool {
    let Some(allocation) = state.object::<Allocation>(&workload.allocation) else {
        return false;
    };
    allocation.job_key() == workload.job
        || state
            .object::<JobVersion>(&allocation.version_key())
            .is_some_and(|it| it.workload_key() == workload.job)
}
