//! What has finished stays finished, and `Complete` is true.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use orch_api::{Allocation, ConditionType, Job, JobType, Lifecycle, Node, Object, ObjectKey, Phase, Uid, V0_1};

use super::facts::{Check, Scene};
use crate::clock::seconds;
use crate::control_plane::ObjectChange;

use crate::host::LONGEST_WORK;
use crate::violation::{Invariant, Verdict};
use crate::workload::{Happening, Run, Slot};

/// The successor of an allocation that was given up may be on its way when that reports after all.
const UNDER_WAY: Duration = seconds(20);

/// The work of one allocation on one machine.
struct Work {
    first: Rc<Run>,
    succeeded: BTreeSet<usize>,
    /// Its allocation was still wanted when the last of its tasks succeeded, and nothing of it has failed since.
    is_done: bool,
}

#[derive(Default)]
pub(super) struct Finished {
    work: Vec<Work>,
    /// When the store learnt that an allocation had succeeded.
    recorded_at: BTreeMap<Uid, Duration>,
    /// Their nodes have been told to let go of them.
    deleted: BTreeSet<Uid>,
}

impl Check for Finished {
    fn happened(&mut self, happening: &Happening, scene: &Scene) -> Verdict {
        match happening {
            Happening::Succeeded(run) if run.workload.job_type().is_batch() => self.note_success(run, scene),
            Happening::Started(run) if run.is_main() => {
                return self.work.iter().try_for_each(|work| self.check_start(work, run, scene));
            }
            // A poststop task that fails, fails its allocation.
            Happening::Crashed(run) => self.take_back(&run.slot),
            Happening::FailedToStart { workload, .. } => self.take_back(&Slot::of(workload)),
            _ => {}
        }
        Ok(())
    }

    fn written(&mut self, change: &ObjectChange, scene: &Scene) -> Verdict {
        match &*change.object {
            Object::Allocation(one) if change.is_deleted => {
                self.deleted.insert(one.metadata.uid);
                // Until the cluster has this release, a job keeps no record of what has finished.
                if *scene.world.plane.store.state.cluster_version() == V0_1 {
                    for work in self
                        .work
                        .iter_mut()
                        .filter(|work| work.first.allocation() == one.metadata.uid)
                    {
                        work.is_done = false;
                    }
                }
            }
            Object::Allocation(one) if one.status.phase == Phase::Succeeded => {
                _ = self.recorded_at.entry(one.metadata.uid).or_insert(scene.now)
            }
            Object::Job(job)
                if job.spec.r#type == JobType::Batch
                    && job.status.conditions.is_true(ConditionType::Complete)
                    && job.is_observed() =>
            {
                for group in &job.spec.groups {
                    let undone = (0..group.count).find(|index| {
                        !self.has_succeeded(job, |slot| slot.group == group.name && slot.index == *index)
                    });
                    Invariant::ReadyIsTrue.require(undone.is_none(), || {
                        format!(
                            "{} is Complete, and {}[{}] has never succeeded",
                            job.metadata.key(),
                            group.name,
                            undone.unwrap_or_default()
                        )
                    })?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// It stays finished only as long as the store or its node records it.
    fn restored(&mut self, scene: &Scene) {
        let world = scene.world;
        if world.plane.store.has_lost_writes {
            self.recorded_at.clear();
            for work in &mut self.work {
                let is_on_node = world.machines[work.first.machine]
                    .host
                    .folder
                    .state
                    .records
                    .contains_key(&work.first.allocation())
                    && !self.deleted.contains(&work.first.allocation());
                let is_known_node = world
                    .plane
                    .store
                    .get::<Node>(&ObjectKey::global(&work.first.node))
                    .is_some_and(|node| node.metadata.uid == work.first.workload.assignment.spec.node_uid);
                // Only this release's agents tell of work that the cluster has forgotten, and only to a cluster of it.
                let can_tell = !world.machines[work.first.machine].host.plan.is_older
                    && *world.plane.store.state.cluster_version() != V0_1;
                work.is_done &= is_on_node
                    && is_known_node
                    && can_tell
                    && !world.causes.edits.contains_key(&work.first.slot.as_written().job);
            }
        }
    }
}

impl Finished {
    pub(super) fn has_succeeded(&self, job: &Job, is_it: impl Fn(&Slot) -> bool) -> bool {
        self.work.iter().any(|work| {
            work.first.slot.job == job.metadata.key() && is_it(&work.first.slot) && work.succeeded.contains(&0)
        })
    }

    fn note_success(&mut self, run: &Rc<Run>, scene: &Scene) {
        let position = self
            .work
            .iter()
            .position(|work| work.first.is_beside(run))
            .unwrap_or(self.work.len());
        if position == self.work.len() {
            self.work.push(Work {
                first: run.clone(),
                succeeded: BTreeSet::new(),
                is_done: false,
            });
        }
        let work = &mut self.work[position];
        let is_needed = |task: &usize| matches!(run.workload.task(*task).lifecycle, None | Some(Lifecycle::Poststart));
        if work.succeeded.insert(run.task) && is_needed(&run.task) {
            let stored = scene.world.plane.store.get::<Allocation>(&run.workload.assignment.key);
            // One that is being stopped may exit with 0 too, and its agent cannot tell why.
            let may_be_stopping = run.group().timeout.is_some_and(|timeout| timeout.0 < LONGEST_WORK)
                || scene.world.causes.has_restarted_tasks
                || (!run.spec().stop.command.is_empty()
                    && scene.world.causes.new_inputs.contains(&run.slot.as_written().job));
            work.is_done = (0..run.group().tasks.len())
                .filter(is_needed)
                .all(|task| work.succeeded.contains(&task))
                && stored.is_some_and(Allocation::is_wanted)
                && !may_be_stopping;
        }
    }

    fn take_back(&mut self, slot: &Slot) {
        for work in self.work.iter_mut().filter(|work| work.first.slot == *slot) {
            work.is_done = false;
        }
    }

    fn check_start(&self, work: &Work, run: &Run, scene: &Scene) -> Verdict {
        let done = &work.first;
        if done.slot != run.slot || !work.is_done || !is_same_work(done, run, scene) {
            return Ok(());
        }
        let causes = &scene.world.causes;
        let placed_at = scene.facts.placed_at(run);
        let was_recorded = self
            .recorded_at
            .get(&done.allocation())
            .is_some_and(|at| *at + UNDER_WAY < placed_at);
        let was_unheard = scene.was_on(&run.slot.as_written().job, &causes.harmed) || causes.sick.contains(&done.node);
        // The snapshot may have an earlier attempt, which its node goes on with before the later one is heard of.
        let is_from_snapshot =
            scene.world.plane.store.has_lost_writes && placed_at < done.started_at && !run.is_beside(done);
        Invariant::FinishedWorkStaysFinished.require((was_unheard && !was_recorded) || is_from_snapshot, || {
            format!("{run} starts, though {done} has succeeded")
        })
    }
}

/// Only `run` and changed tasks repeat it.
fn is_same_work(done: &Run, run: &Run, scene: &Scene) -> bool {
    let Some((old, new)) = scene.facts.version_run_by(done).zip(scene.facts.version_run_by(run)) else {
        return false;
    };
    let generations = old.id.generation.min(new.id.generation)..=old.id.generation.max(new.id.generation);
    let mut between = scene
        .facts
        .versions_of(old.id.job, &run.slot.group)
        .filter(|(version, _)| generations.contains(&version.id.generation));
    old.id.job == new.id.job
        && done.workload.assignment.spec.run == run.workload.assignment.spec.run
        && done.group().tasks == run.group().tasks
        && between.all(|(_, group)| group.is_some_and(|group| group.tasks == done.group().tasks))
}
