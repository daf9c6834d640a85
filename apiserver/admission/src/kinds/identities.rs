//! What workload identities rest on, and so only the server may set.

use orch_api::{ControllerName, Identity, Job, JobName, JobSpec, JobVersion, Keyring, Object, ObjectKey, Periodic};
use orch_state::State;

/// Whoever could add a public key could pose as any task.
pub(crate) fn keep_signing_keys(caller: &Identity, old: &Keyring, new: &mut Keyring) {
    if *caller != Identity::ApiServer {
        new.status.signing.clone_from(&old.status.signing);
    }
}

/// The periodic job whose identity a new version of `job` has, if any. Anyone can give a job the name, the label and the
/// owner of a launch, so only the controller's word counts, and only until someone changes what the launch runs.
pub(crate) fn launched_by(state: &State, caller: &Identity, old: Option<&Object>, job: &Job) -> JobName {
    let mut tasks = job.spec.groups.iter().flat_map(|group| &group.tasks);
    // Other jobs must stay within what an older release stores.
    if !tasks.any(|task| task.identity.is_some() || task.vault.is_some()) {
        return JobName::default();
    }
    match old {
        None if *caller == Identity::Controller(ControllerName::Periodic) => job
            .metadata
            .labels
            .get(Periodic::LAUNCH_LABEL)
            .unwrap_or_default()
            .into(),
        Some(Object::Job(old))
            if job.spec
                == (JobSpec {
                    stopped: job.spec.stopped,
                    ..old.spec.clone()
                }) =>
        {
            let earlier = state.object::<JobVersion>(&ObjectKey::new(&old.metadata.namespace, &old.version_name()));
            earlier.unwrap_or_default().spec.launched_by
        }
        _ => JobName::default(),
    }
}
