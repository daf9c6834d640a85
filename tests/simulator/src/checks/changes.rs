//! Every change that can break a service is a rollout: paced, gated on health, and reversible.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_agent_core::with_token_file;
use orch_api::{
    Allocation, Group, Job, JobType, Lifecycle, Node, NodeName, Object, ObjectKey, ReplacementState, RolloutState,
    Task, Text,
};

use super::facts::{Check, Scene};
use super::trials::has_failed_by_errors;
use crate::causes::Edit;
use crate::clock::seconds;
use crate::control_plane::ObjectChange;

use crate::host::Instance;
use crate::vault::TTL;
use crate::violation::{Invariant, Verdict};
use crate::workload::{Program, is_sound, kinds_read};

type GroupKey = (ObjectKey, Text);

/// A group that has been whole, and since has met nothing that its policies cannot pace.
struct Guard {
    since: Duration,
    instances: u32,
    /// For a job on every node, those that it served on, and that have not been closed or relabelled since.
    nodes: BTreeSet<NodeName>,
    /// Of those, the slots that its policies no longer count.
    given_up: u32,
}

impl Guard {
    /// How many instances must serve.
    fn needed(&self, group: &Group, has_moves: bool) -> u32 {
        let instances = self.instances.saturating_sub(self.given_up);
        if has_moves {
            instances.saturating_sub(group.update.max_parallel.max(group.drain.max_parallel))
        } else {
            instances
                .saturating_sub(group.update.max_parallel)
                .max(group.update.min_available.min(instances.saturating_sub(1)))
        }
    }
}

#[derive(Default)]
pub(super) struct Changes {
    guards: BTreeMap<GroupKey, Guard>,
    /// When each group was last seen whole with a version that works.
    proven_at: BTreeMap<GroupKey, Duration>,
    /// When its latest rollout began.
    began_at: BTreeMap<GroupKey, Duration>,
    pub(super) was_at_limit: bool,
}

impl Check for Changes {
    fn written(&mut self, change: &ObjectChange, scene: &Scene) -> Verdict {
        let Object::Job(job) = &*change.object else {
            return Ok(());
        };
        let key = job.metadata.key();
        for group in &job.status.groups {
            let Some(rollout) = &group.rollout else { continue };
            let before = change
                .before::<Job>()
                .and_then(|before| before.status.group(&group.name)?.rollout.as_ref());
            let began_at = self
                .began_at
                .entry((key.clone(), group.name.clone()))
                .or_insert(scene.now);
            if before.is_none_or(|before| {
                before.state == RolloutState::Complete && rollout.state == RolloutState::Progressing
            }) {
                *began_at = scene.now;
            }
            let has_failed = |state| matches!(state, RolloutState::Failed | RolloutState::Reverted);
            if has_failed(rollout.state) && before.is_some_and(|before| !has_failed(before.state)) {
                let causes = &scene.world.causes;
                let deadline = job
                    .spec
                    .group(&group.name)
                    .map(|group| group.update.healthy_deadline.0)
                    .unwrap_or_default();
                let culprit = scene
                    .world
                    .plane
                    .store
                    .get::<Allocation>(&ObjectKey::new(&key.namespace, &rollout.failed_allocation));
                let has_cause = scene.facts.troubled_at.get(&key) >= Some(began_at)
                    || has_failed_by_errors(rollout)
                    || (rollout.message.contains("lacks the label") && scene.was_on(&key, &causes.relabelled))
                    || culprit.is_some_and(|one| scene.facts.troubled.contains(&one.metadata.uid))
                    || scene.now + seconds(1) >= *began_at + deadline
                    || scene.was_on(&key, &causes.harmed)
                    || scene.was_on(&key, &causes.sick)
                    || scene.may_have_lost_time()
                    || scene.world.plane.store.has_lost_writes;
                Invariant::RolloutsFailForCause.require(has_cause, || {
                    format!(
                        "the rollout of {key} fails with nothing wrong, and in good time: {}",
                        rollout.message
                    )
                })?;
            }
        }
        Ok(())
    }

    fn look(&mut self, instances: &[Instance], scene: &Scene) -> Verdict {
        let jobs = scene.world.plane.store.all::<Job>();
        for job in jobs.filter(|job| !job.spec.r#type.is_batch() && !job.spec.stopped) {
            for group in &job.spec.groups {
                self.look_at(job, group, instances, scene)?;
            }
        }
        Ok(())
    }
}

impl Changes {
    /// This counts what really serves, whatever the cluster believes.
    fn look_at(&mut self, job: &Job, group: &Group, instances: &[Instance], scene: &Scene) -> Verdict {
        let key = (job.metadata.key(), group.name.clone());
        let own = Vec::from_iter(
            instances
                .iter()
                .filter(|one| one.main.run.slot.job == key.0 && one.main.run.slot.group == key.1),
        );
        let serving =
            BTreeSet::from_iter(own.iter().filter(|one| one.serves).map(|one| &one.main.run.slot)).len() as u32;
        let Some(status) = job.status.group(&group.name) else {
            return Ok(());
        };
        let is_whole = job.is_observed()
            && status.waits.is_empty()
            && status
                .rollout
                .as_ref()
                .is_some_and(|rollout| rollout.state == RolloutState::Complete)
            && serving == status.desired
            && own.len() as u32 == serving;
        if is_whole && is_sound(group) && serving > 0 {
            self.proven_at.insert(key.clone(), scene.now);
        }
        let causes = &scene.world.causes;
        let unpaced_until = causes
            .all_unpaced_until
            .max(causes.unpaced_until.get(&key.0).copied().unwrap_or_default())
            .max(scene.facts.preempted_at.get(&key.0).copied().unwrap_or_default());
        let fails_late = |group: &Group| {
            group
                .tasks
                .iter()
                .any(|task| Program::of(task) == Program::CrashesLater)
        };
        let skips_turns = group
            .tasks
            .iter()
            .flat_map(|task| &task.templates)
            .any(|one| one.on_change.at_once)
            && causes.new_inputs.contains(&key.0);
        let vault = &scene.world.environment.vault;
        let is_hasty = |task: &Task| {
            let task = with_token_file(task, false);
            task.templates
                .iter()
                .any(|one| one.on_change.at_once && one.data.contains("vault"))
        };
        // A credential that is about to end waits for no turn.
        let mut ends = own
            .iter()
            .flat_map(|one| &one.main.values)
            .filter_map(|value| vault.ends_of(value));
        let is_pressed = ends.any(|(ends, _)| ends <= scene.now + TTL / 4) || group.tasks.iter().any(is_hasty);
        let is_exposed =
            is_pressed || fails_late(group) || own.iter().any(|one| fails_late(one.main.run.group())) || skips_turns;
        if is_exposed || self.guards.get(&key).is_some_and(|guard| guard.since <= unpaced_until) {
            self.guards.remove(&key);
        }
        // Only once all that was set off has had the time to show.
        if is_whole
            && !is_exposed
            && (unpaced_until.is_zero() || scene.now > unpaced_until.max(causes.faults_end) + seconds(15))
        {
            self.guards.insert(
                key.clone(),
                Guard {
                    since: scene.now,
                    instances: serving,
                    nodes: own.iter().map(|one| one.main.run.node.clone()).collect(),
                    given_up: 0,
                },
            );
        }
        let Some(guard) = self.guards.get_mut(&key) else {
            return Ok(());
        };
        // A job on every node leaves a node that is drained or no longer suits it, and does not wait for a closed one.
        if job.spec.r#type == JobType::System {
            let is_closed = |node: &Node| {
                node.spec.unschedulable || node.spec.drain.is_some() || !node.status.failing_starts.is_empty()
            };
            let is_left = |node: &NodeName| causes.relabelled.contains(node) || scene.node(node).is_some_and(is_closed);
            guard.instances -= guard.nodes.extract_if(.., is_left).count() as u32;
        }
        let count = |state| {
            let own = scene
                .world
                .plane
                .store
                .all::<Allocation>()
                .filter(|one| one.job_key() == key.0 && one.spec.group == key.1);
            own.filter(|one| one.is_wanted() && one.replacement_state() == Some(state))
                .count() as u32
        };
        // A slot that has no attempts left holds up no other.
        guard.given_up = guard.given_up.max(count(ReplacementState::Exhausted));
        let needed = guard.needed(group, scene.has_moves(&key.0));
        let instances = guard.instances;
        self.was_at_limit |= serving == needed && needed > 0;
        Invariant::ChangesArePaced.require(serving >= needed, || {
            format!(
                "{}.{} serves with {serving} of {instances}, and its policies promise {needed}",
                key.0, key.1
            )
        })
    }

    /// Whether the group has had a good version, and then one change that cannot have passed for good.
    pub(super) fn must_revert(&self, job: &Job, group: &Group, scene: &Scene) -> bool {
        let key = (job.metadata.key(), group.name.clone());
        let causes = &scene.world.causes;
        let Some(proven_at) = self.proven_at.get(&key) else {
            return false;
        };
        let edits = Vec::from_iter(
            causes
                .edits
                .get(&key.0)
                .into_iter()
                .flatten()
                .filter(|(at, _)| at >= proven_at)
                .map(|(_, edit)| *edit),
        );
        let is_undisturbed = causes.faults_end.is_zero()
            && !scene.has_moves(&key.0)
            && !scene.may_be_preempted(&key.0)
            && !causes.has_cordoned;
        let shows = match edits[..] {
            [Edit::Breaks(Program::Crashes)] | [Edit::Stops, Edit::Breaks(Program::Crashes)] => group
                .tasks
                .iter()
                .any(|task| Program::of(task) == Program::Crashes && task.lifecycle != Some(Lifecycle::Poststop)),
            [Edit::Breaks(Program::CrashesLater)] => is_undisturbed,
            _ => false,
        };
        let has_good_inputs = kinds_read(&job.spec).is_empty() || !causes.new_inputs.contains(&key.0);
        group.update.auto_revert
            && shows
            && has_good_inputs
            && !causes.cursed.contains(&key.0)
            && !scene.world.plane.store.has_lost_writes
    }
}
