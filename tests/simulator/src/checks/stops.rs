//! No task is stopped without a cause that concerns its own instance.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_agent_core::with_token_file;
use orch_api::{
    Allocation, ChangeAction, Group, Job, Kind, Node, NodeName, Object, ObjectKey, Overlap, Phase, RolloutState,
    StopReason, Task, Text, Uid,
};
use serde_json::json;

use super::facts::{Check, Scene, StoredVersion};
use super::settled::plainly_fits;
use crate::clock::{NEVER, seconds};
use crate::control_plane::ObjectChange;
use crate::violation::{Invariant, Verdict};
use crate::workload::{Happening, NEW, Run, as_written, restarts_for_peers};

/// A node's harm shows this long after it is over at the latest, unless the control plane has a fault.
const AFTERMATH: Duration = seconds(10);

#[derive(Default)]
pub(super) struct Stops {
    /// By job, group and generation. That each had a cause is checked when it fails.
    failed_rollouts: BTreeSet<(Uid, Text, u64)>,
    /// The allocations that were told to stop while another stood in their slot, so that nothing was lost with them.
    spare: BTreeSet<Uid>,
    /// Those that had another beside them, as a successor or a canary has, when they were told so, or when their job
    /// was edited.
    successors: BTreeSet<Uid>,
    /// Those that ran when a snapshot without them was restored.
    forgotten: BTreeSet<Uid>,
    /// When each node was last seen with a drain.
    drained_at: BTreeMap<NodeName, Duration>,
    /// When an allocation last ended, or a node or a job's spec last changed.
    room_changed_at: Duration,
}

impl Check for Stops {
    fn written(&mut self, change: &ObjectChange, scene: &Scene) -> Verdict {
        match &*change.object {
            Object::Job(job) => {
                for group in &job.status.groups {
                    let failed = group
                        .rollout
                        .iter()
                        .filter(|one| matches!(one.state, RolloutState::Failed | RolloutState::Reverted));
                    self.failed_rollouts
                        .extend(failed.map(|one| (job.metadata.uid, group.name.clone(), one.version)));
                }
            }
            Object::Allocation(one) if !one.is_wanted() && change.before().is_some_and(Allocation::is_wanted) => {
                if slot_mates(one, scene)
                    .any(|other| other.spec.sequence <= one.spec.sequence && stands_in(other, one, scene))
                {
                    self.spare.insert(one.metadata.uid);
                }
                self.note_successor(one, scene);
                if one.spec.stop_reason == StopReason::Preempted {
                    return self.check_preemption(one, scene);
                }
            }
            Object::Allocation(one) if one.status.phase.is_finished() || change.is_deleted => {
                self.room_changed_at = scene.now
            }
            Object::Node(node) => {
                self.room_changed_at = scene.now;
                if change
                    .before::<Node>()
                    .is_some_and(|before| before.spec.drain.is_some())
                {
                    self.drained_at.insert(node.name(), scene.now);
                }
            }
            Object::JobVersion(version) => {
                self.room_changed_at = scene.now;
                for one in scene
                    .world
                    .plane
                    .store
                    .all::<Allocation>()
                    .filter(|one| one.job_key() == version.job_key())
                {
                    self.note_successor(one, scene);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn restored(&mut self, scene: &Scene) {
        self.forgotten.extend(
            scene
                .living()
                .filter(|run| !is_stored(run, scene))
                .map(|run| run.allocation()),
        );
    }

    fn happened(&mut self, happening: &Happening, scene: &Scene) -> Verdict {
        let Happening::AskedToStop(run) = happening else {
            return Ok(());
        };
        let has_cause = !run.is_main()
            || is_overruled(run, self.successors.contains(&run.allocation()), scene)
            || self.spare.contains(&run.allocation())
            || self.has_failed(run, scene)
            || self.must_give_way(run, scene)
            || follows_its_policy(run, scene)
            || self.is_rolled_back(run, scene);
        Invariant::NoTaskStopsWithoutCause
            .require(has_cause, || format!("{run} is stopped, and nothing calls for that"))
    }
}

impl Stops {
    /// Some instance of a higher priority must have had no room, unless the scheduler may have been behind.
    fn check_preemption(&self, victim: &Allocation, scene: &Scene) -> Verdict {
        let store = &scene.world.plane.store;
        let priority = store.get::<Job>(&victim.job_key()).map(|job| job.spec.priority);
        let lacks_room = |job: &Job| {
            job.spec.groups.iter().any(|group| {
                let fits = |index| {
                    store
                        .all::<Node>()
                        .any(|node| plainly_fits(job, group, index, node, scene))
                };
                job.spec.r#type.is_per_node() || !(0..group.count).all(fits)
            })
        };
        let may_be_behind = scene.now < self.room_changed_at.max(scene.world.causes.blind_until) + seconds(1);
        let has_cause = may_be_behind
            || store
                .all::<Job>()
                .any(|job| Some(job.spec.priority) > priority && lacks_room(job));
        Invariant::NoTaskStopsWithoutCause.require(has_cause, || {
            format!(
                "{} is preempted, and no higher priority lacks room",
                victim.metadata.key()
            )
        })
    }

    /// To other work, or to the state of its node.
    fn must_give_way(&self, run: &Run, scene: &Scene) -> bool {
        let causes = &scene.world.causes;
        let placed_at = scene.facts.placed_at(run);
        let is_drained = scene.node(&run.node).is_some_and(|node| node.spec.drain.is_some())
            || self.drained_at.get(&run.node) >= Some(&placed_at);
        (scene.facts.preempted.contains(&run.allocation()) && run.spec().csi_plugin.is_none())
            || is_drained
            || causes
                .harmed_until
                .get(&run.node)
                .is_some_and(|until| placed_at < *until + AFTERMATH)
            || (causes.relabelled.contains(&run.node) && run.workload.job_type().is_per_node())
    }

    fn note_successor(&mut self, one: &Allocation, scene: &Scene) {
        if slot_mates(one, scene).any(|other| !other.status.phase.is_finished()) {
            self.successors.insert(one.metadata.uid);
        }
    }

    fn has_failed(&self, run: &Run, scene: &Scene) -> bool {
        let is_of_failed_rollout = scene.facts.version_run_by(run).is_some_and(|own| {
            scene
                .facts
                .versions_of(own.id.job, &run.slot.group)
                .any(|(version, group)| {
                    let rollout = (own.id.job, run.slot.group.clone(), version.id.generation);
                    self.failed_rollouts.contains(&rollout)
                        && group.map(|group| &group.tasks) == own.spec.group(&run.slot.group).map(|own| &own.tasks)
                })
        });
        is_of_failed_rollout
            || scene.facts.troubled.contains(&run.allocation())
            || scene.facts.stranded.contains(&run.allocation())
    }

    /// Whether an earlier snapshot may have another idea of it.
    fn is_rolled_back(&self, run: &Run, scene: &Scene) -> bool {
        let was_edited = scene.world.causes.edits.contains_key(&as_written(&run.slot.job));
        scene.world.plane.store.has_lost_writes
            && (was_edited || self.forgotten.contains(&run.allocation()) || !is_stored(run, scene))
    }
}

fn is_stored(run: &Run, scene: &Scene) -> bool {
    let key = &run.workload.assignment.key;
    scene.world.plane.store.get::<Allocation>(key).is_some()
}

/// The other allocations of its slot.
fn slot_mates<'a>(own: &'a Allocation, scene: &Scene<'a>) -> impl Iterator<Item = &'a Allocation> {
    let store = &scene.world.plane.store;
    let is_per_node = store
        .get::<Job>(&own.job_key())
        .is_some_and(|job| job.spec.r#type.is_per_node());
    store.all::<Allocation>().filter(move |one| {
        one.job_key() == own.job_key()
            && (&one.spec.group, one.spec.index) == (&own.spec.group, own.spec.index)
            && (!is_per_node || one.spec.node_name == own.spec.node_name)
            && one.metadata.uid != own.metadata.uid
    })
}

/// Whether the earlier one goes on, has come back with its node, or has done the work.
fn stands_in(earlier: &Allocation, own: &Allocation, scene: &Scene) -> bool {
    let Allocation {
        metadata, spec, status, ..
    } = earlier;
    match status.phase {
        Phase::Pending | Phase::Running => earlier.is_wanted() || scene.world.causes.harmed.contains(&spec.node_name),
        Phase::Unknown | Phase::Lost => scene.living().any(|run| run.allocation() == metadata.uid),
        Phase::Succeeded => spec.run == own.spec.run && spec.job_version == own.spec.job_version,
        _ => false,
    }
}

/// Whether the operator has asked for something else than this run.
fn is_overruled(run: &Run, is_successor: bool, scene: &Scene) -> bool {
    let causes = &scene.world.causes;
    let Some(own) = scene.facts.version_run_by(run) else {
        return false;
    };
    let stored = scene.world.plane.store.get::<Job>(&run.slot.job);
    let Some(job) = stored.filter(|job| job.metadata.uid == own.id.job) else {
        return true;
    };
    let mut since = Vec::from_iter(
        scene
            .facts
            .versions_of(own.id.job, &run.slot.group)
            .filter(|(version, _)| version.id.generation >= own.id.generation),
    );
    since.sort_by_key(|(version, _)| version.id.generation);
    let ends_it = |pair: &[(&StoredVersion, Option<&Group>)]| match pair {
        [(_, Some(old)), (version, Some(new))] => {
            let is_too_new = run.is_under_older_agent && json!(new).to_string().contains(NEW);
            // A successor that has yet to take over gives way to that of a later version.
            let is_overtaken =
                is_successor && (new.checks != old.checks || new.update.health_check != old.update.health_check);
            version.spec.stopped || new.count < old.count || needs_new_instance(old, new) || is_too_new || is_overtaken
        }
        _ => true,
    };
    let spec = &run.workload.assignment.spec;
    // A slot is filled with the good images until its turn comes to resolve their tags again.
    let is_on_earlier_images = spec.run > 0 && !spec.images.is_empty();
    since.windows(2).any(ends_it)
        || job.status.controls.run > spec.run
        || is_on_earlier_images
        || causes.singled_out.contains(&run.allocation())
        || (causes.uprooted.contains(&as_written(&run.slot.job)) && !run.group().volumes.is_empty())
}

/// As the manual has it: counts, checks and policies are taken in place.
fn needs_new_instance(old: &Group, new: &Group) -> bool {
    let but_for_policies = Group {
        count: old.count,
        checks: old.checks.clone(),
        affinities: old.affinities.clone(),
        parallelism: old.parallelism,
        restart: old.restart.clone(),
        reschedule: old.reschedule.clone(),
        update: old.update.clone(),
        ..new.clone()
    };
    but_for_policies != *old
}

/// Whether its job asks for the stop, given what has happened.
fn follows_its_policy(run: &Run, scene: &Scene) -> bool {
    let job = as_written(&run.slot.job);
    let group = run.group();
    let asks_for_restart = |task: &Task| {
        with_token_file(task, true)
            .templates
            .iter()
            .any(|one| one.on_change.action == Some(ChangeAction::Restart))
    };
    let follows_inputs = !run.workload.job_type().is_batch() || group.tasks.iter().any(asks_for_restart);
    (follows_inputs && has_old_inputs(run, scene))
        || restarts_for_peers(group)
        || (job != run.slot.job && is_launch_called_off(&job, scene))
        || has_other_image(run, scene)
        || group
            .timeout
            .is_some_and(|timeout| scene.now >= scene.facts.placed_at(run) + timeout.0)
}

fn has_old_inputs(run: &Run, scene: &Scene) -> bool {
    let job = as_written(&run.slot.job);
    let is_latest = |value: &String| {
        if let Some((ends, latest_end)) = scene.world.environment.vault.ends_of(value) {
            return scene.now < ends && latest_end == NEVER;
        }
        let mut inputs = [Kind::Secret, Kind::ConfigMap]
            .into_iter()
            .filter_map(|kind| scene.world.plane.store.input(kind, &job));
        inputs.any(|(latest, _)| latest == *value)
    };
    scene
        .living()
        .filter(|one| one.is_beside(run))
        .any(|one| !one.values.iter().all(is_latest))
}

fn is_launch_called_off(periodic: &ObjectKey, scene: &Scene) -> bool {
    let job = scene.world.plane.store.get::<Job>(periodic);
    scene.world.causes.edits.contains_key(periodic)
        || job
            .and_then(|job| job.spec.periodic.as_ref())
            .is_some_and(|periodic| periodic.overlap == Overlap::Replace)
}

/// Two nodes have resolved a tag, one before a push and one after it, and one version must be one image.
fn has_other_image(run: &Run, scene: &Scene) -> bool {
    let job = scene.world.plane.store.get::<Job>(&run.slot.job);
    let chosen = job.and_then(|job| job.status.group(&run.slot.group)?.images.last());
    scene.world.environment.cloud.pushes > 0 && chosen.is_some_and(|chosen| !chosen.references.contains(&run.image))
}
