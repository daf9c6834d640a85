//! Whether a job runs as it should, or else says truly why not.

use std::collections::BTreeSet;

use orch_api::{
    Allocation, ChangeAction, ConditionType, Group, GroupStatus, Job, Liveness, Node, NodeName, ObjectKey, OnExhausted,
    Phase, RolloutState, Volume, Wait, WaitReason,
};

use super::nodes::is_served;
use super::nodes::{expect, is_unconfirmed_dead, machine_of};
use super::room::{is_open, plainly_fits};
use crate::checks::changes::Changes;
use crate::checks::facts::Scene;
use crate::checks::finished::Finished;
use crate::feature::Feature;
use crate::host::{Instance, LONGEST_WORK};
use crate::violation::{Invariant, Violation};
use crate::workload::{Setting, as_written, is_sound, kinds_read, restarts_for_peers};

pub(in crate::checks) struct JobJudge<'a> {
    pub(in crate::checks) scene: &'a Scene<'a>,
    pub(in crate::checks) instances: &'a [Instance<'a>],
    pub(in crate::checks) changes: &'a Changes,
    pub(in crate::checks) finished: &'a Finished,
    /// The jobs that have lacked room, data or a node since the faults ended.
    pub(in crate::checks) obstructed: &'a BTreeSet<ObjectKey>,
}

/// One group, with all that there is of it.
struct Case<'a> {
    job: &'a Job,
    group: &'a Group,
    status: &'a GroupStatus,
    /// Those that are wanted, and have not finished.
    allocations: Vec<&'a Allocation>,
    instances: Vec<&'a Instance<'a>>,
}

fn amiss(invariant: Invariant) -> impl Fn(String) -> Violation {
    move |message| Violation { invariant, message }
}

impl<'a> JobJudge<'a> {
    pub(in crate::checks) fn check(&self, job: &'a Job) -> Result<(), Violation> {
        let key = job.metadata.key();
        let store = &self.scene.world.plane.store;
        let stuck = amiss(Invariant::EveryWaitEnds);
        let is_orphan = job.metadata.owner_references.iter().any(|owner| {
            store
                .get::<Job>(&as_written(&key))
                .is_none_or(|job| job.metadata.uid != owner.uid)
        });
        expect(!is_orphan, || format!("{key} outlives its periodic job")).map_err(&stuck)?;
        expect(job.is_observed(), || {
            format!("the scheduler has not seen the last change to {key}")
        })
        .map_err(&stuck)?;
        if job.spec.periodic.is_some() && !job.spec.stopped {
            let is_current = job.status.launches.as_ref().is_some_and(|launches| {
                (launches.generation, launches.run) == (job.metadata.generation, job.status.controls.run)
                    && launches.next.is_some()
            });
            return expect(is_current, || format!("{key} is stuck at {:?}", job.status.launches)).map_err(&stuck);
        }
        if job.spec.stopped {
            return expect(self.instances.iter().all(|one| one.main.run.slot.job != key), || {
                format!("{key} is stopped, and runs")
            })
            .map_err(&stuck);
        }
        // A launch on every node is for the nodes that were open in its time.
        let has_ended = [ConditionType::Complete, ConditionType::Failed]
            .into_iter()
            .any(|end| job.status.conditions.is_true(end));
        if has_ended && job.spec.r#type.is_per_node() && key != as_written(&key) {
            return Ok(());
        }
        for group in &job.spec.groups {
            let status = job
                .status
                .group(&group.name)
                .ok_or_else(|| stuck(format!("{key} says nothing of {}", group.name)))?;
            let is_own = |one: &&Allocation| {
                one.job_key() == key
                    && one.spec.group == group.name
                    && one.is_wanted()
                    && !one.status.phase.is_finished()
            };
            let case = Case {
                job,
                group,
                status,
                allocations: store.all().filter(is_own).collect(),
                instances: self
                    .instances
                    .iter()
                    .filter(|one| one.main.run.slot.job == key && one.main.run.slot.group == group.name)
                    .filter(|one| !self.is_shut_out(one))
                    .collect(),
            };
            self.check_group(&case).map_err(|violation| Violation {
                message: format!("{key}.{} {}", group.name, violation.message),
                ..violation
            })?;
        }
        Ok(())
    }

    /// An agent that waits for its node's name gets no orders, so what it runs is out of the cluster's hands.
    fn is_shut_out(&self, one: &Instance) -> bool {
        self.scene
            .node(&one.main.run.node)
            .is_some_and(|node| is_unconfirmed_dead(node, self.scene))
    }

    fn check_group(&self, case: &Case) -> Result<(), Violation> {
        let Case { job, group, status, .. } = *case;
        let stuck = amiss(Invariant::EveryWaitEnds);
        if self.changes.must_revert(job, group, self.scene) && !is_sound(group) {
            let is_bad = |one: &&Allocation| self.scene.facts.group_of(one).is_some_and(|group| !is_sound(group));
            let is_in_the_way = status
                .waits
                .iter()
                .any(|wait| matches!(wait.reason, WaitReason::Blocked | WaitReason::Dependency));
            let is_reverted = status
                .rollout
                .as_ref()
                .is_some_and(|rollout| rollout.state == RolloutState::Reverted)
                && !case.allocations.iter().any(is_bad);
            let was_blocked = self.obstructed.contains(&job.metadata.key());
            expect(is_reverted || is_in_the_way || was_blocked, || {
                "has not gone back to its good version".into()
            })
            .map_err(amiss(Invariant::BadVersionsAreReverted))?;
        }
        if status.waits.is_empty() {
            self.check_images(case)
                .map_err(amiss(Invariant::OneVersionIsOneImage))?;
            return if job.spec.r#type.is_batch() {
                self.check_done(case)
            } else if self.is_broken(case) && self.scene.has_recent_trouble() {
                // It is between two crashes. `Readiness` sees to it that this does not pass for well.
                Ok(())
            } else {
                self.check_whole(case)
            }
            .map_err(stuck);
        }
        let is_moving = status.waits.iter().all(|wait| wait.reason == WaitReason::Moving);
        expect(
            is_moving || !job.status.conditions.is_true(ConditionType::Ready),
            || "waits, and is Ready".into(),
        )
        .map_err(amiss(Invariant::ReadyIsTrue))?;
        // A rollout that gets nowhere must come to fail, unless it waits for another job.
        let is_progressing = status
            .rollout
            .as_ref()
            .is_some_and(|rollout| rollout.state == RolloutState::Progressing && rollout.progress_at.is_some());
        let is_explained = status.waits.iter().any(|wait| self.is_true(wait, case))
            || (self.is_broken(case) && !is_progressing)
            || (restarts_for_peers(group) && self.scene.has_recent_trouble());
        expect(is_explained, || {
            format!(
                "has no true reason to wait: {:?}",
                Vec::from_iter(status.waits.iter().map(|wait| (wait.reason, &wait.message)))
            )
        })
        .map_err(stuck)
    }

    /// Whether its tasks cannot work, as the operator has left them.
    fn is_broken(&self, Case { job, group, .. }: &Case) -> bool {
        let key = as_written(&job.metadata.key());
        !is_sound(group)
            || kinds_read(&job.spec)
                .into_iter()
                .any(|kind| self.scene.world.setting_of(kind, &key) != Some(Setting::Good))
    }

    fn check_images(&self, case: &Case) -> Result<(), String> {
        let current = case.instances.iter().filter(|one| {
            self.is_current(one, case) && !one.main.run.image.is_empty() && self.is_on_open_node(one, case)
        });
        let images = BTreeSet::from_iter(current.map(|one| &one.main.run.image));
        expect(images.len() <= 1, || format!("runs {} different images", images.len()))
    }

    fn is_current(&self, one: &Instance, Case { job, group, .. }: &Case) -> bool {
        let own = one.version.spec.group(&group.name);
        own.is_some_and(|own| own.checks == group.checks && own.runs_like(group))
            && one.main.run.workload.assignment.spec.run >= job.status.controls.run
    }

    /// A job that runs on every node leaves its instance on a closed one as it is.
    fn is_on_open_node(&self, one: &Instance, case: &Case) -> bool {
        let node = self
            .scene
            .world
            .plane
            .store
            .get::<Node>(&ObjectKey::global(&one.main.run.node));
        !case.job.spec.r#type.is_per_node()
            || node.is_some_and(|node| {
                is_open(node)
                    && node.spec.taints.is_empty()
                    && !self.scene.world.causes.relabelled.contains(&node.name())
            })
    }

    fn vacant_node(&self, case: &Case) -> Option<&'a Node> {
        let mut nodes = self.scene.world.plane.store.all::<Node>();
        nodes.find(|node| {
            plainly_fits(case.job, case.group, 0, node, self.scene)
                && !self.finished.has_succeeded(case.job, |slot| {
                    slot.node == node.name() && slot.group == case.group.name
                })
        })
    }

    fn check_whole(&self, case: &Case) -> Result<(), String> {
        let Case {
            job, group, instances, ..
        } = case;
        if !job.spec.r#type.is_per_node() {
            expect(instances.len() == group.count as usize, || {
                format!(
                    "says that all is well, and has {} of {} instances",
                    instances.len(),
                    group.count
                )
            })?;
        } else if let Some(node) = self.vacant_node(case) {
            return Err(format!("says that all is well, and does not run on {}", node.name()));
        }
        let key = job.metadata.key();
        let latest = Vec::from_iter(
            kinds_read(&job.spec)
                .into_iter()
                .map(|kind| self.scene.world.plane.store.input(kind, &key).map(|(value, _)| value)),
        );
        let takes_changes = group.tasks[0]
            .templates
            .iter()
            .all(|template| template.on_change.action() != ChangeAction::None)
            && latest.iter().all(Option::is_some);
        for one in instances.iter().filter(|one| self.is_on_open_node(one, case)) {
            let run = &one.main.run;
            expect(one.serves, || {
                format!("says that all is well, and {run} does not serve")
            })?;
            expect(self.is_current(one, case), || {
                format!("says that all is well, and {run} is out of date")
            })?;
            let has_latest = one
                .main
                .values
                .iter()
                .filter(|value| self.scene.world.environment.vault.ends_of(value).is_none())
                .all(|value| latest.iter().flatten().any(|latest| latest == value));
            expect(has_latest || !takes_changes, || {
                format!("says that all is well, and {run} still has {:?}", one.main.values)
            })?;
        }
        Ok(())
    }

    fn check_done(&self, case: &Case) -> Result<(), String> {
        let job = case.job;
        let is_tried_for_ever = job
            .spec
            .groups
            .iter()
            .any(|group| group.restart.on_exhausted == OnExhausted::Wait);
        if is_tried_for_ever && self.scene.has_recent_trouble() {
            return Ok(());
        }
        expect(case.instances.is_empty(), || "is still at work".into())?;
        let is_launch = !job.metadata.owner_references.is_empty();
        if job.spec.r#type.is_per_node()
            && !is_launch
            && let Some(node) = self.vacant_node(case)
        {
            return Err(format!("has not run on {}", node.name()));
        }
        let has_waits = job.status.groups.iter().any(|group| !group.waits.is_empty());
        expect(
            has_waits || job.status.conditions.is_true(ConditionType::Complete),
            || "does nothing, and is not Complete".into(),
        )
    }

    /// Whether this is a reason that lasts, and that the world bears out.
    fn is_true(&self, wait: &Wait, case: &Case) -> bool {
        let world = self.scene.world;
        let store = &world.plane.store;
        let key = as_written(&case.job.metadata.key());
        let about = store.get::<Allocation>(&ObjectKey::new(&key.namespace, &wait.allocation));
        match wait.reason {
            // That it had a cause was checked when it failed. Once mended and tried again, it needs another.
            WaitReason::Failed | WaitReason::RolloutFailed => {
                !world.has(Feature::Mending)
                    || self.obstructed.contains(&key)
                    || case.group.timeout.is_some_and(|timeout| timeout.0 < LONGEST_WORK)
                    || key != case.job.metadata.key()
                    || !world.files.contains_key(&key)
            }
            WaitReason::Dependency => case.job.spec.depends_on.iter().any(|dependency| {
                store
                    .get::<Job>(&ObjectKey::new(&key.namespace, &dependency.job))
                    .is_none_or(|other| {
                        let condition = if other.spec.r#type.is_batch() {
                            ConditionType::Complete
                        } else {
                            ConditionType::Ready
                        };
                        other.spec.stopped || !other.status.conditions.is_true(condition)
                    })
            }),
            WaitReason::Blocked => self.lacks_room(case),
            WaitReason::Disconnected => {
                let is_dead = |one: &Allocation| {
                    store
                        .get::<Node>(&ObjectKey::global(&one.spec.node_name))
                        .is_none_or(|node| is_unconfirmed_dead(node, self.scene))
                };
                // With every node silent, none is given up.
                store.all::<Node>().all(|node| node.liveness() != Liveness::Heard)
                    || about.map_or_else(
                        || store.all::<Node>().any(|node| is_unconfirmed_dead(node, self.scene)),
                        is_dead,
                    )
            }
            WaitReason::Updating => {
                wait.message.contains("minAvailable")
                    && case.instances.iter().filter(|one| one.serves).count()
                        <= case.group.update.min_available as usize
            }
            WaitReason::Starting | WaitReason::Restarting | WaitReason::Rescheduling => {
                about.is_some_and(|one| self.awaits_data(one) || self.is_left_broken(one, case))
            }
            WaitReason::Preempting | WaitReason::AwaitingPromotion | WaitReason::Paused | WaitReason::Moving => false,
        }
    }

    fn lacks_room(&self, case: &Case) -> bool {
        let nodes = || self.scene.world.plane.store.all::<Node>();
        if case.job.spec.r#type.is_per_node() {
            return self.vacant_node(case).is_none();
        }
        let is_in_place = |index: &u32| {
            let is_its = |one: &&Instance| one.main.run.slot.index == *index && self.is_current(one, case);
            let stays = case
                .allocations
                .iter()
                .all(|one| one.spec.index != *index || one.spec.eviction.is_none());
            case.instances.iter().any(is_its) && stays
        };
        let fits = |index| nodes().any(|node| plainly_fits(case.job, case.group, index, node, self.scene));
        let mut unsettled = Vec::from_iter((0..case.group.count).filter(|index| !is_in_place(index)));
        // New rules move an instance too, and that is not told here from one that may stay.
        if unsettled.is_empty() {
            unsettled.extend(0..case.group.count);
        }
        !unsettled.into_iter().all(fits)
    }

    /// Whether some of its data is out of reach.
    fn awaits_data(&self, one: &Allocation) -> bool {
        let store = &self.scene.world.plane.store;
        let held = machine_of(&one.spec.node_name, self.scene).map(|machine| &machine.host.folder.local_volumes);
        let lacks_folder = one
            .spec
            .folders
            .iter()
            .any(|usage| !usage.volume.is_empty() && held.is_none_or(|held| !held.contains_key(&usage.id)));
        let is_out_of_reach = |volume: &Volume| {
            let is_dead = |name: &NodeName| {
                store
                    .get::<Node>(&ObjectKey::global(name))
                    .is_none_or(|node| is_unconfirmed_dead(node, self.scene))
            };
            !is_served(volume, self.scene) || volume.nodes().into_iter().any(is_dead)
        };
        one.status.phase != Phase::Succeeded
            && (lacks_folder
                || one
                    .volume_keys()
                    .any(|key| store.get::<Volume>(&key).is_none_or(is_out_of_reach)))
    }

    /// Whether it runs a broken version on a node that takes no other.
    fn is_left_broken(&self, one: &Allocation, case: &Case) -> bool {
        let node = self
            .scene
            .world
            .plane
            .store
            .get::<Node>(&ObjectKey::global(&one.spec.node_name));
        case.job.spec.r#type.is_per_node()
            && node.is_some_and(|node| !is_open(node))
            && self.scene.facts.group_of(one).is_some_and(|group| !is_sound(group))
    }
}
