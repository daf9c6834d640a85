//! Running work is static under failure, and what orch accepts, works.

use orch_api::{ChangeAction, Job, Task};

use super::facts::{Check, Scene};
use crate::clock::seconds;
use crate::feature::Feature;
use crate::violation::{Invariant, Verdict};
use crate::workload::{Happening, Run, as_written, restarts_for_peers};

#[derive(Default)]
pub(super) struct Undisturbed;

impl Check for Undisturbed {
    fn happened(&mut self, happening: &Happening, scene: &Scene) -> Verdict {
        let causes = &scene.world.causes;
        match happening {
            Happening::AskedToStop(run) if run.is_main() => Invariant::NoTaskStopsWithoutCause
                .require(has_cause_to_stop(run, scene), || {
                    format!("{run} is stopped, and nothing calls for that")
                }),
            Happening::GaveUp { machine, allocation } => {
                let host = &scene.world.machines[*machine].host;
                let away = &causes.controllers_away;
                // It takes an agent two heartbeats to learn of it, and a server that has just started cannot tell.
                let must_know = (away
                    .start
                    .max(causes.control_plane_faults_end)
                    .max(host.faults.agent_down)
                    + seconds(8)..away.end)
                    .contains(&scene.now);
                let is_excused = host.plan.is_older || causes.harmed.contains(&host.plan.node);
                Invariant::CrashedServicesRestart.require(!must_know || is_excused, || {
                    format!("{allocation} is given up while no controller could replace it")
                })
            }
            Happening::FailedToStart {
                slot,
                cause,
                is_own_fault: false,
            } => {
                let has_lost_writes = scene.world.plane.store.has_lost_writes;
                // The last, as a copy of the state has none of the data or the mounts.
                let is_true = (cause.contains("no space") && !causes.sick.is_empty())
                    || (cause.contains("lacks the label") && !causes.relabelled.is_empty())
                    || (cause.contains("another namespace") && scene.world.has(Feature::RootlessAgent))
                    || (cause.contains("taken from it") && (!causes.harmed.is_empty() || has_lost_writes))
                    || scene.was_on(&as_written(&slot.job), &causes.forgetful);
                Invariant::AcceptedJobsWork.require(is_true, || format!("{slot} fails to start: {cause}"))
            }
            Happening::Started(run) | Happening::AskedToReload(run) => {
                let namespace = &*run.slot.job.namespace;
                let foreign = run
                    .values
                    .iter()
                    .find(|value| value.split('/').next() != Some(namespace));
                Invariant::NamespacesAreApart.require(foreign.is_none(), || format!("{run} is given {foreign:?}"))
            }
            Happening::LeftSecrets(allocation) => Invariant::SecretsAreErased
                .broken(format!("{allocation} has ended, and its secrets are still on the disk")),
            _ => Ok(()),
        }
    }
}

fn has_cause_to_stop(run: &Run, scene: &Scene) -> bool {
    let causes = &scene.world.causes;
    let job = as_written(&run.slot.job);
    let group = run.group();
    let job_type = run.workload.job_type();
    let asks_for_restart = |task: &Task| {
        task.templates
            .iter()
            .any(|one| one.on_change.action == Some(ChangeAction::Restart))
    };
    let follows_inputs = !job_type.is_batch() || group.tasks.iter().any(asks_for_restart);
    let placed_at = scene.facts.placed_at(run);
    let is_launch = job != run.slot.job;
    causes.touched.contains(&job)
        || (causes.new_inputs.contains(&job) && follows_inputs)
        || restarts_for_peers(group)
        || is_launch
        || has_other_image(run, scene)
        || scene.facts.troubled_at.contains_key(&job)
        || group.timeout.is_some_and(|timeout| scene.now >= placed_at + timeout.0)
        || (scene.may_be_preempted(&job) && run.spec().csi_plugin.is_none())
        || scene.was_on(&job, &causes.drained)
        || scene.was_on(&job, &causes.harmed)
        || (job_type.is_per_node() && causes.relabelled.contains(&run.node))
        || scene.facts.stranded.contains(&run.allocation())
        || scene.world.plane.store.has_lost_writes
}

/// Two nodes have resolved a tag, one before a push and one after it, and one version must be one image.
fn has_other_image(run: &Run, scene: &Scene) -> bool {
    let job = scene.world.plane.store.get::<Job>(&run.slot.job);
    let chosen = job.and_then(|job| job.status.group(&run.slot.group)?.images.last());
    scene.world.environment.cloud.pushes > 0 && chosen.is_some_and(|chosen| !chosen.references.contains(&run.image))
}
