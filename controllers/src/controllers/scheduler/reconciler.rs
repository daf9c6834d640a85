//! Chooses which jobs to plan, and plans them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{Allocation, Job, Kind, Node, Object, ObjectKey, Resource, V0_2, WaitReason};
use orch_scheduling::{BlockedPlacement, Capacity, FreedNode, JobView, PlanContext, plan};

use super::readers::Readers;
use super::traffic::Traffic;
use super::writes::{preempt, report, transactions_for};
use crate::cache::Cache;
use crate::controller::{Change, Context, Controller, Decision};
use crate::errand::ErrandOutcome;
use crate::queue::{Queue, Subject};

/// How long the reason that a blocked job gives may be out of date, while nothing has come that it could use.
const REASON_STALE_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Scheduler {
    capacity: Capacity,
    /// Jobs that wait for room. They are not planned until some appears that they can use.
    blocked: BTreeMap<ObjectKey, BlockedJob>,
    /// The jobs that run on every node.
    per_node: BTreeSet<ObjectKey>,
    /// A job, and one that waits for its dependencies and has it among them.
    dependents: BTreeSet<(ObjectKey, ObjectKey)>,
    readers: Readers,
    traffic: Traffic,
}

struct BlockedJob {
    placements: Vec<BlockedPlacement>,
    /// What it was woken for. A job ahead of it may have taken that.
    freed_nodes: Vec<FreedNode>,
    /// When it must be planned in any case.
    due_at: Option<Duration>,
}

impl BlockedJob {
    /// Uses up the freed nodes that it was woken for.
    fn is_worth_planning(&mut self, now: Duration, capacity: &Capacity) -> bool {
        if self.due_at.is_some_and(|due_at| due_at <= now) {
            return true;
        }
        std::mem::take(&mut self.freed_nodes)
            .into_iter()
            .any(|node| self.may_use(node, capacity))
    }

    fn may_use(&self, node: FreedNode, capacity: &Capacity) -> bool {
        self.placements
            .iter()
            .any(|placement| placement.may_use(node, capacity))
    }
}

impl Controller for Scheduler {
    fn on_change(&mut self, change: &Change, queue: &mut Queue) {
        let key = change.object.metadata().key();
        let cache = change.cache;
        match change.object {
            Object::Node(node) => {
                self.wake_for_node(node, change, queue);
                self.capacity.set_node(&node.name(), cache.get(&key));
            }
            Object::Volume(_) => {
                if let Some(owner) = self.capacity.set_volume(&key, cache.get(&key)) {
                    self.wake_users(owner, change, queue);
                }
            }
            Object::Secret(_) | Object::ConfigMap(_) if change.is_new_spec() => {
                for job in self.readers.of(change.subject()) {
                    self.blocked.remove(job);
                    queue.add((Kind::Job, job.clone()), change.now);
                }
            }
            Object::Allocation(allocation) => {
                self.capacity.set_allocation(change.old_as(), cache.get(&key));
                self.wake(allocation.job_key(), queue, change.now);
            }
            Object::Job(_) => {
                if change.is_new_spec() {
                    self.readers.set(&key, cache.get(&key));
                }
                self.index_job(&key, change.old_as(), cache.get(&key));
                let dependents = self.dependents.range((key.clone(), ObjectKey::default())..);
                for (_, dependent) in dependents.take_while(|(job, _)| *job == key) {
                    self.blocked.remove(dependent);
                    queue.add((Kind::Job, dependent.clone()), change.now);
                }
                self.wake(key, queue, change.now);
            }
            _ => {}
        }
    }

    fn begin_round(&mut self, _: &Cache, queue: &mut Queue, now: Duration) {
        let changes = self.capacity.begin_round();
        if changes.has_node_or_job_change {
            for job in &self.per_node {
                self.blocked.remove(job);
                queue.add((Kind::Job, job.clone()), now);
            }
        }
        if changes.freed_nodes.is_empty() && !changes.has_node_or_job_change {
            return;
        }
        for (job, blocked) in &mut self.blocked {
            let mut usable = changes
                .freed_nodes
                .iter()
                .filter(|node| blocked.may_use(**node, &self.capacity));
            let first = usable.next().copied();
            let has_more = usable.next().is_some();
            blocked.freed_nodes.extend(first);
            let due_at = if has_more {
                Some(now)
            } else {
                changes.has_node_or_job_change.then_some(now + REASON_STALE_FOR)
            };
            blocked.due_at = blocked.due_at.into_iter().chain(due_at).min();
            let wake_at = if first.is_some() { Some(now) } else { due_at };
            if let Some(at) = wake_at {
                queue.add((Kind::Job, job.clone()), at);
            }
        }
    }

    fn priority(&self, (_, key): &Subject, cache: &Cache) -> u8 {
        // A deleted job only frees room.
        cache.get::<Job>(key).map_or(u8::MAX, |job| job.spec.priority)
    }

    fn report_unreadable(&mut self, (_, key): &Subject, context: &Context) -> Option<Write> {
        self.blocked.remove(key);
        let job = context.cache.get::<Job>(key)?;
        let part = context.cache.unreadable_part_of(key)?;
        let mut updated = job.clone();
        updated.set_aside(&format!("{part} has an unknown value"), context.clock.wall);
        (updated != *job).then(|| Write::update_status(&updated))
    }

    fn reconcile(&mut self, (_, key): &Subject, context: &mut Context) -> Decision {
        let cache = context.cache;
        let now = context.clock.monotonic;
        if let Some(ErrandOutcome::Traffic(answer)) = &context.outcome {
            self.traffic.hear(key, answer.as_ref(), now);
            self.blocked.remove(key);
        }
        if let Some(blocked) = self.blocked.get_mut(key)
            && !blocked.is_worth_planning(now, &self.capacity)
        {
            return Decision {
                requeue_after: blocked.due_at.map(|due_at| due_at - now),
                ..Decision::default()
            };
        }
        orch_api::trip("scheduler", &key.name);
        let job = cache.get::<Job>(key);
        let view = JobView {
            key: key.clone(),
            job,
            versions: cache.versions_of(key).collect(),
            allocations: cache.allocations_of(key).collect(),
            dependencies: job
                .into_iter()
                .flat_map(dependencies)
                .filter_map(|key| cache.get(&key))
                .collect(),
            inputs: self.readers.inputs(key, cache),
            trials: self.traffic.of(key),
        };
        let mut plan_context = PlanContext::new(
            context.clock.wall,
            now.saturating_sub(context.healthy_window.since),
            context.writes_left,
        );
        plan_context.timeline = context.timeline;
        plan_context.may_record = cache.cluster_version >= V0_2;
        let plan = plan(&view, &mut self.capacity, plan_context, &mut || context.new_uid());
        let mut decision = Decision {
            requeue_after: plan.requeue_after,
            transactions: transactions_for(plan.steps),
            ..Decision::default()
        };
        self.traffic.follow(key, plan.trials, now, &mut decision);
        for victim in plan.preempt.iter().filter_map(|key| cache.get::<Allocation>(key)) {
            decision.transactions.push(preempt(victim, key, context));
            // Its own allocations have not changed, so nothing else would wake it.
            decision.requeue_within(Duration::ZERO);
        }
        let status = plan.status.map(|status| {
            Job {
                status,
                ..Job::default()
            }
            .within(&cache.cluster_version)
            .status
        });
        if let Some((job, status)) = job
            .zip(status)
            .filter(|(job, status)| job.status != *status || context.must_write)
        {
            decision.transactions.push(report(job, status, context));
        }
        if plan.blocked.is_empty() || !decision.transactions.is_empty() {
            self.blocked.remove(key);
        } else {
            let due_at = decision.requeue_after.map(|delay| now + delay);
            self.blocked.insert(
                key.clone(),
                BlockedJob {
                    placements: plan.blocked,
                    freed_nodes: Vec::new(),
                    due_at,
                },
            );
        }
        decision
    }
}

impl Scheduler {
    /// Has the job planned, even if it is blocked.
    fn wake(&mut self, job: ObjectKey, queue: &mut Queue, now: Duration) {
        self.blocked.remove(&job);
        queue.add((Kind::Job, job), now);
    }

    fn wake_for_node(&mut self, node: &Node, change: &Change, queue: &mut Queue) {
        let old = change.old_as::<Node>();
        let version = |node: &Node| node.status.agent.as_ref().map(|agent| agent.version.clone());
        // What runs there may now be too new for its agent, or no longer be; or have a machine to note.
        if old.is_some_and(|old| version(old) != version(node) || old.machine() != node.machine()) {
            for allocation in change.cache.unfinished_on(&node.metadata.name) {
                self.wake(allocation.job_key(), queue, change.now);
            }
        }
        let unlisted = &node.status.storage.unlisted_folders;
        if old.is_none_or(|old| old.status.storage.unlisted_folders != *unlisted) {
            for found in unlisted {
                self.wake_users(ObjectKey::new(&found.namespace, &found.folder.job), change, queue);
            }
        }
        for work in &node.status.forgotten_work {
            self.wake(ObjectKey::new(&work.namespace, &work.job), queue, change.now);
        }
    }

    /// A periodic job's data is used by its launches.
    fn wake_users(&mut self, owner: ObjectKey, change: &Change, queue: &mut Queue) {
        let alike = change
            .cache
            .named_like(Kind::Job, owner.clone())
            .flat_map(<&Job>::try_from);
        let launches = alike
            .filter(|job| job.data_owner() == owner)
            .map(|job| job.metadata.key());
        for job in launches.chain([owner.clone()]) {
            self.wake(job, queue, change.now);
        }
    }

    fn index_job(&mut self, key: &ObjectKey, old: Option<&Job>, new: Option<&Job>) {
        self.capacity.set_job(key, new);
        match new {
            Some(job) if job.spec.r#type.is_per_node() => self.per_node.insert(key.clone()),
            _ => self.per_node.remove(key),
        };
        for dependency in old.into_iter().flat_map(dependencies) {
            self.dependents.remove(&(dependency, key.clone()));
        }
        let waiting = new.filter(|job| {
            let mut waits = job.status.groups.iter().flat_map(|group| &group.waits);
            !job.status.started || !job.is_observed() || waits.any(|wait| wait.reason == WaitReason::Dependency)
        });
        self.dependents.extend(
            waiting
                .into_iter()
                .flat_map(dependencies)
                .map(|dependency| (dependency, key.clone())),
        );
    }
}

fn dependencies(job: &Job) -> impl Iterator<Item = ObjectKey> {
    job.spec
        .depends_on
        .iter()
        .map(|reference| ObjectKey::new(&job.metadata.namespace, &reference.job))
}
