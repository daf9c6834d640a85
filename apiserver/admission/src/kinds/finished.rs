//! Keeps batch work finished when its allocation goes.

use orch_api::{Allocation, Job, JobVersion, Kind, Object, Phase, Reason, ResourceVersion, Status, V0_2, Work};
use orch_state::{Admitted, State, store_key, unknown};

/// Notes the outcome in the job, in the write that removes the allocation, so that no controller need be there.
/// `old` is as it was stored, and `last` as that write leaves it.
pub(crate) fn note_finished(
    admitted: &mut Admitted,
    state: &State,
    old: &Allocation,
    last: &Allocation,
) -> Result<(), Status> {
    if last.status.phase == Phase::Stopped || *state.cluster_version() < V0_2 {
        return Ok(());
    }
    let entry = state.get(Kind::Job, &old.job_key());
    let Some(entry) = entry.filter(|entry| !entry.deleting && unknown::check(entry).is_ok()) else {
        return Ok(());
    };
    let is_due = |job: &Job| job.spec.r#type.is_batch() && old.spec.run >= job.status.controls.run;
    let Some(mut job) = entry.decoded::<Job>().filter(is_due) else {
        return Ok(());
    };
    let version = state
        .object::<JobVersion>(&old.version_key())
        .filter(|one| one.spec.job_uid == entry.uid);
    let Some(JobVersion { spec: version, .. }) = version else {
        return Ok(());
    };
    let groups = version
        .template
        .group(&old.spec.group)
        .zip(job.spec.group(&old.spec.group));
    let Some((group, _)) = groups.filter(|(ran, present)| ran.runs_like(present)) else {
        return Ok(());
    };
    let Some(outcome) = old.outcome(group).or(last.outcome(group)) else {
        return Ok(());
    };
    let node = job.spec.r#type.is_per_node().then_some(&old.spec.node_name);
    job.status.note_finished(
        &Work::of(&entry.key.namespace, &old.spec),
        node,
        version.version,
        outcome,
    );
    job.metadata.resource_version = ResourceVersion::default();
    let key = store_key(Kind::Job, &entry.key);
    if admitted.conditions.insert(key.clone(), Some(entry.version)).is_some() {
        let predicate = "has finished, and must be deleted in a transaction of its own";
        return Err(Status::about(
            Reason::BadRequest,
            Kind::Allocation,
            &old.metadata.name,
            predicate,
        ));
    }
    admitted
        .operations
        .push((key, Some(unknown::encode_over(&Object::Job(job.into()), Some(entry))?)));
    Ok(())
}
