//! Who may name a job in a binding.

use orch_api::{Cause, Identity, Kind, Object, ObjectKey, Reason, Rule, Status, Verb, Workload};
use orch_state::{State, given_by};

use crate::roles::held::first_lacking;

/// A job's rights keep those who lack them from changing it. So a stranger must not be able to give it any.
pub(crate) fn check(state: &State, caller: &Identity, old: Option<&Object>, new: &Object) -> Result<(), Status> {
    if !matches!(new.kind(), Kind::RoleBinding | Kind::ClusterRoleBinding) {
        return Ok(());
    }
    let name = &new.metadata().name;
    let is = given_by(new);
    let was = old
        .map(given_by)
        .filter(|was| was.grants == is.grants)
        .unwrap_or_default();
    let added = is
        .users
        .iter()
        .filter(|user| user.starts_with(Workload::USER_PREFIX) && !was.users.contains(user));
    for user in added {
        let Some(job) = Workload::job_of(user) else {
            let cause = Cause {
                field: "users".into(),
                message: format!("{user:?} is not like job:NAMESPACE:JOB"),
            };
            return Err(Status::invalid(new.kind(), name, vec![cause]));
        };
        let namespace = &job.namespace;
        let to_change_jobs = [Rule::new(&[Verb::Update], &["jobs"])];
        if *caller != Identity::Admin && first_lacking(state, caller, Some(namespace), &to_change_jobs).is_some() {
            let predicate = format!("names {user}, and {caller} may not update jobs in the namespace {namespace}");
            return Err(Status::about(Reason::Forbidden, new.kind(), name, &predicate));
        }
        // Or the rights would go to whoever is given that name next.
        if state.get(Kind::Namespace, &ObjectKey::global(namespace)).is_none() {
            return Err(Status::not_found(Kind::Namespace, namespace));
        }
    }
    Ok(())
}
