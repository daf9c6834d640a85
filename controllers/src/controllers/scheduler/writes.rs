//! Turns a plan into transactions.

use orch_api::wire::{Batch, Write};
use orch_api::{Allocation, ControllerName, Job, JobStatus, ObjectKey, ObjectMeta, StopReason};
use orch_scheduling::Step;

use crate::controller::Context;

pub(super) fn transactions_for(steps: Vec<Step>) -> Vec<Vec<Write>> {
    // Plain placements share transactions, which the store commits much faster.
    let mut transactions = Vec::new();
    let mut placements = Vec::new();
    for Step {
        create,
        update,
        unchanged,
        create_volumes,
        update_volume,
    } in steps
    {
        let create = create.as_ref().map(Write::create);
        // Writing an allocation as it is changes nothing, but fails if it has changed meanwhile.
        let mut conditional: Vec<_> = update.iter().chain(&unchanged).map(Write::update).collect();
        conditional.extend(
            create_volumes
                .iter()
                .map(Write::create)
                .chain(update_volume.iter().map(Write::update)),
        );
        if conditional.is_empty() {
            placements.extend(create);
        } else {
            transactions.push(conditional.into_iter().chain(create).collect());
        }
        if placements.len() == Batch::MAX_WRITES_PER_TRANSACTION {
            transactions.push(std::mem::take(&mut placements));
        }
    }
    if !placements.is_empty() {
        transactions.push(placements);
    }
    transactions
}

pub(super) fn preempt(victim: &Allocation, by: &ObjectKey, context: &mut Context) -> Vec<Write> {
    let mut stopped = victim.clone();
    stopped.stop(StopReason::Preempted);
    let message = format!(
        "{} on {} makes room for the job {by}",
        victim.metadata.name, victim.spec.node_name
    );
    let event = context
        .cache
        .get::<Job>(&victim.job_key())
        .map(|job| context.warning(ControllerName::Scheduler, job, "Preempted", message));
    [Write::update(&stopped)].into_iter().chain(event).collect()
}

pub(super) fn report(job: &Job, status: JobStatus, context: &mut Context) -> Vec<Write> {
    let failure = |status: &JobStatus, name: &str| {
        let group = status.group(name)?;
        let messages = [
            group.rollout.as_ref().map(|one| &one.message),
            group.inputs.as_ref().map(|one| &one.message),
        ];
        messages
            .into_iter()
            .flatten()
            .find(|message| !message.is_empty())
            .cloned()
    };
    let new_failure = status.groups.iter().find_map(|group| {
        let message =
            failure(&status, &group.name).filter(|new| Some(new) != failure(&job.status, &group.name).as_ref())?;
        Some(format!("group {}: {message}", group.name))
    });
    let event = new_failure.map(|message| context.warning(ControllerName::Scheduler, job, "RolloutFailed", message));
    let metadata = ObjectMeta {
        resource_version: job.metadata.resource_version,
        ..ObjectMeta::named(job.metadata.key())
    };
    [Write::update_status(&Job {
        metadata,
        status,
        ..Job::default()
    })]
    .into_iter()
    .chain(event)
    .collect()
}
