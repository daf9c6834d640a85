//! Running work is static under failure, and what orch accepts, works.

use super::facts::{Check, Scene};
use crate::clock::seconds;
use crate::feature::Feature;
use crate::violation::{Invariant, Verdict};
use crate::workload::{Happening, Slot, as_written};

#[derive(Default)]
pub(super) struct Undisturbed;

impl Check for Undisturbed {
    fn happened(&mut self, happening: &Happening, scene: &Scene) -> Verdict {
        let causes = &scene.world.causes;
        match happening {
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
                workload,
                cause,
                is_own_fault: false,
            } => {
                let slot = Slot::of(workload);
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
