//! Exclusive work never runs twice.

use std::rc::Rc;

use orch_api::Group;

use super::facts::{Check, Scene};
use crate::violation::{Invariant, Verdict};
use crate::workload::{Happening, Run};

#[derive(Default)]
pub(super) struct Exclusive;

/// As the manual has it. With `was_silent`, also when a node is silent.
pub(super) fn is_exclusive(group: &Group, was_silent: bool) -> bool {
    let has_data = group.volumes.iter().any(|volume| {
        let is_host = !volume.host_path.is_empty() || !volume.host_volume.is_empty();
        volume.local.is_some() || (is_host && !volume.read_only && !(was_silent && volume.disposable))
    });
    // A CSI volume with one writer keeps a second instance out by itself, and `detachAfter` may lift that.
    let has_disk = group.volumes.iter().any(|volume| volume.per_allocation);
    let is_replaced = was_silent && (group.disconnect.replace_exclusive || has_disk);
    !group.disconnect.replace || (group.exclusive.unwrap_or(has_data) && !is_replaced)
}

impl Check for Exclusive {
    fn happened(&mut self, happening: &Happening, scene: &Scene) -> Verdict {
        let Happening::Started(run) = happening else {
            return Ok(());
        };
        let was_silent = scene.was_on(&run.slot.as_written().job, &scene.world.causes.harmed)
            || scene.world.plane.store.has_lost_writes;
        let counts = |one: &Run| {
            // An older agent is not shown all of its group.
            let group = scene
                .facts
                .version_run_by(one)
                .and_then(|version| version.spec.group(&one.slot.group));
            one.is_main()
                && is_exclusive(group.unwrap_or(one.group()), was_silent)
                && !scene.facts.presumed_off.contains(&one.allocation())
        };
        let is_twin = |other: &&Rc<Run>| {
            other.slot == run.slot
                && counts(other)
                && (!other.is_beside(run) || (other.task == run.task && !Rc::ptr_eq(other, run)))
        };
        match scene.living().find(is_twin) {
            Some(other) if counts(run) => {
                Invariant::ExclusiveWorkRunsOnce.broken(format!("{run} starts while {other} runs"))
            }
            _ => Ok(()),
        }
    }
}
