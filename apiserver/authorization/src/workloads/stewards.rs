//! Whoever changes, steers, feeds or enters a job can act with its rights, and so must hold them all.

use orch_api::{
    Allocation, AllocationSpec, FieldSelector, Identity, Job, JobVersion, Kind, Object, ObjectKey, Reason, Status,
    Verb, Workload,
};
use orch_state::{Filter, Grant, State};

use crate::access::Access;
use crate::powers::user::{is_kept_or_stopped, is_running, is_wanted, reads};
use crate::roles::held::first_lacking;

/// A caller, and the object that it asks about.
struct Steward<'a> {
    state: &'a State,
    caller: &'a Identity,
    kind: Kind,
    key: &'a ObjectKey,
}

/// `new` is valid, and differs from `old`.
pub(crate) fn check_write(state: &State, caller: &Identity, old: Option<&Object>, new: &Object) -> Result<(), Status> {
    let key = new.metadata().key();
    let Some(steward) = Steward::of(state, caller, new.kind(), &key) else {
        return Ok(());
    };
    match (old, new) {
        (Some(Object::Job(old)), Object::Job(new))
            if old.status == new.status && is_kept_or_stopped(&old.spec, &new.spec) =>
        {
            Ok(())
        }
        (Some(Object::Job(old)), Object::Job(_)) => steward.steer(old),
        (None, Object::Job(_)) => steward.require(&key, "has"),
        (Some(Object::Allocation(old)), Object::Allocation(new)) if is_same_work(&old.spec, &new.spec) => Ok(()),
        (_, Object::Allocation(new)) => steward.enter(&new.spec),
        (Some(Object::Secret(old)), Object::Secret(new)) if old.data == new.data => Ok(()),
        (Some(Object::ConfigMap(old)), Object::ConfigMap(new))
            if (&old.data, &old.binary_data) == (&new.data, &new.binary_data) =>
        {
            Ok(())
        }
        (_, Object::Secret(_) | Object::ConfigMap(_)) => steward.feed(),
        _ => Ok(()),
    }
}

/// The caller's roles allow `access` itself.
pub(crate) fn check_subresource(state: &State, caller: &Identity, access: Access) -> Result<(), Status> {
    let steward = || Steward::of(state, caller, access.kind, access.key);
    match (access.kind, access.subresource) {
        (Kind::Job, "controls" | "scale") if access.verb != Verb::Get => {
            let Some(steward) = steward() else { return Ok(()) };
            state.object(access.key).map_or(Ok(()), |job| steward.steer(&job))
        }
        (Kind::Allocation, "exec" | "portforward" | "signal" | "restart" | "evict") => {
            let Some(steward) = steward() else { return Ok(()) };
            state
                .object::<Allocation>(access.key)
                .map_or(Ok(()), |allocation| steward.enter(&allocation.spec))
        }
        _ => Ok(()),
    }
}

fn is_same_work(old: &AllocationSpec, new: &AllocationSpec) -> bool {
    *new == AllocationSpec {
        desired: new.desired,
        stop_reason: new.stop_reason.clone(),
        ..old.clone()
    }
}

fn versions_of(spec: &AllocationSpec) -> [&str; 2] {
    [&spec.job_version, &spec.next_version]
}

impl<'a> Steward<'a> {
    /// None if there is nothing to gain. orch's own parts only carry out what a user was allowed to ask for.
    fn of(state: &'a State, caller: &'a Identity, kind: Kind, key: &'a ObjectKey) -> Option<Self> {
        let is_own = matches!(
            caller,
            Identity::Admin | Identity::ApiServer | Identity::Controller(_) | Identity::Node { .. }
        );
        let has_bound_jobs = || {
            state
                .grants
                .users_like(&Workload::users_in(&key.namespace))
                .next()
                .is_some()
        };
        (!is_own && has_bound_jobs()).then_some(Self {
            state,
            caller,
            kind,
            key,
        })
    }

    fn version(&self, name: &str) -> Option<JobVersion> {
        self.state.object(&ObjectKey::new(&self.key.namespace, name))
    }

    /// A launch has the rights of its periodic job, and once it is changed those of its own name.
    fn steer(&self, job: &Job) -> Result<(), Status> {
        self.require(self.key, "has")?;
        self.version(&job.version_name())
            .map_or(Ok(()), |version| self.require(&version.workload_key(), "has"))
    }

    fn enter(&self, spec: &AllocationSpec) -> Result<(), Status> {
        self.require(&ObjectKey::new(&self.key.namespace, &spec.job), "has")?;
        for version in versions_of(spec).into_iter().filter_map(|name| self.version(name)) {
            self.require(&version.workload_key(), "has")?;
        }
        Ok(())
    }

    /// A variable or a rendered file can decide what a task runs.
    fn feed(&self) -> Result<(), Status> {
        let name = &self.key.name;
        let nearby = Filter::all(Kind::JobVersion).with(FieldSelector::NAMESPACE, &self.key.namespace);
        let versions = self
            .state
            .select(&nearby)
            .filter(|it| memchr::memmem::find(&it.json, name.as_bytes()).is_some());
        for version in versions.filter_map(|entry| entry.decoded::<JobVersion>()) {
            let how = format!("is read by the job {}, which has", version.spec.job);
            let Err(refusal) = self.require(&version.workload_key(), &how) else {
                continue;
            };
            let job = self.state.object::<Job>(&version.job_key()).unwrap_or_default();
            let is_read = version
                .spec
                .template
                .groups
                .iter()
                .any(|group| reads(group, self.kind, name));
            if is_read && (is_wanted(&version, &job) || is_running(self.state, &version)) {
                return Err(refusal);
            }
        }
        Ok(())
    }

    fn require(&self, job: &ObjectKey, how: &str) -> Result<(), Status> {
        let Self { state, caller, .. } = *self;
        let user = Workload::user(job);
        for Grant { role, namespace } in state.grants.of(&user) {
            // Whoever makes that role later must hold its rules everywhere.
            let rules = state.grants.role(role).unwrap_or_default();
            let Some(right) = first_lacking(state, caller, namespace.as_deref(), rules) else {
                continue;
            };
            let place = namespace
                .as_ref()
                .map_or("the whole cluster".into(), |name| format!("the namespace {name}"));
            let predicate = format!(
                "{how} the role {role} in {place}, as {user}. That takes all the role's rights there, \
                 and {caller} lacks {right:?}"
            );
            return Err(Status::about(Reason::Forbidden, self.kind, &self.key.name, &predicate));
        }
        Ok(())
    }
}
