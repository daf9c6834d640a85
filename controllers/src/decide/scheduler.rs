//! Keeps each job's allocations in line with its spec. The choices themselves are in `orch_scheduling`.

mod readers;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::wire::{Batch, Write};
use orch_api::{
    Allocation, ControllerName, Job, JobStatus, Kind, Node, Object, ObjectKey, ObjectMeta, Resource, StopReason, V0_2,
    WaitReason,
};
use orch_scheduling::{Capacity, JobView, Opening, Round, Step, Want, plan};

use self::readers::Readers;
use super::{Controller, Decision, Notice, Pass};
use crate::engine::{Queue, Subject, World};

/// How long the reason that a blocked job gives may be out of date, while nothing has come that it could use.
const LEISURE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Scheduler {
    capacity: Capacity,
    /// Jobs that wait for room. They are not planned until some appears that they can use.
    blocked: BTreeMap<ObjectKey, Blocked>,
    /// The jobs that run on every node.
    per_node: BTreeSet<ObjectKey>,
    /// A job, and one that waits for its dependencies and has it among them.
    dependents: BTreeSet<(ObjectKey, ObjectKey)>,
    readers: Readers,
}

struct Blocked {
    wants: Vec<Want>,
    /// What it was woken for. A job ahead of it may have taken that.
    openings: Vec<Opening>,
    /// When it must be planned in any case.
    due_at: Option<Duration>,
}

impl Blocked {
    fn may_use(&self, opening: Opening, capacity: &Capacity) -> bool {
        self.wants.iter().any(|want| want.may_use(opening, capacity))
    }
}

impl Controller for Scheduler {
    fn notice(&mut self, notice: &Notice, queue: &mut Queue) {
        let (key, world) = (notice.object.metadata().key(), notice.world);
        let concerned = match notice.object {
            Object::Node(node) => {
                let version = |node: &Node| node.status.agent.as_ref().map(|agent| agent.version.clone());
                let is_other = |old: &Node| version(old) != version(node) || old.machine() != node.machine();
                // What runs there may now be too new for its agent, or no longer be; or have a machine to note.
                if matches!(notice.old, Some(Object::Node(old)) if is_other(old)) {
                    for job in world.unfinished_on(&key.name).map(Allocation::job_key) {
                        self.blocked.remove(&job);
                        queue.add((Kind::Job, job), notice.now);
                    }
                }
                let known = notice.old.and_then(|old| <&Node>::try_from(old).ok()).map(|old| &old.status.storage);
                let unlisted = &node.status.storage.unlisted_folders;
                for held in unlisted.iter().filter(|_| known.is_none_or(|known| known.unlisted_folders != *unlisted)) {
                    self.wake_users(ObjectKey::new(&held.namespace, &held.folder.job), notice, queue);
                }
                for work in &node.status.forgotten_work {
                    let job = ObjectKey::new(&work.namespace, &work.job);
                    self.blocked.remove(&job);
                    queue.add((Kind::Job, job), notice.now);
                }
                return self.capacity.set_node(&node.name(), world.get(&key));
            }
            Object::Volume(_) => {
                let owner = self.capacity.set_volume(&key, world.get(&key));
                return owner.into_iter().for_each(|owner| self.wake_users(owner, notice, queue));
            }
            Object::Secret(_) | Object::ConfigMap(_) if notice.is_new_spec() => {
                for job in self.readers.of(notice.subject()) {
                    self.blocked.remove(job);
                    queue.add((Kind::Job, job.clone()), notice.now);
                }
                return;
            }
            Object::Allocation(allocation) => {
                self.capacity.set_allocation(notice.old.and_then(|old| old.try_into().ok()), world.get(&key));
                allocation.job_key()
            }
            Object::Job(_) => {
                if notice.is_new_spec() {
                    self.readers.set(&key, world.get(&key));
                }
                self.index_job(&key, notice.old.and_then(|old| old.try_into().ok()), world.get(&key));
                let dependents = self.dependents.range((key.clone(), ObjectKey::default())..);
                for (_, dependent) in dependents.take_while(|(job, _)| *job == key) {
                    queue.add((Kind::Job, dependent.clone()), notice.now);
                }
                key
            }
            _ => return,
        };
        self.blocked.remove(&concerned);
        queue.add((Kind::Job, concerned), notice.now);
    }

    fn begin(&mut self, _: &World, queue: &mut Queue, now: Duration) {
        let changes = self.capacity.begin_round();
        for job in self.per_node.iter().filter(|_| changes.is_reshaped) {
            self.blocked.remove(job);
            queue.add((Kind::Job, job.clone()), now);
        }
        if changes.openings.is_empty() && !changes.is_reshaped {
            return;
        }
        for (job, blocked) in &mut self.blocked {
            let mut usable = changes.openings.iter().filter(|opening| blocked.may_use(**opening, &self.capacity));
            let (first, has_more) = (usable.next().copied(), usable.next().is_some());
            blocked.openings.extend(first);
            let due_at = if has_more { Some(now) } else { changes.is_reshaped.then_some(now + LEISURE) };
            blocked.due_at = blocked.due_at.into_iter().chain(due_at).min();
            if let Some(at) = first.map(|_| now).or(due_at) {
                queue.add((Kind::Job, job.clone()), at);
            }
        }
    }

    fn priority(&self, (_, key): &Subject, world: &World) -> u8 {
        // A deleted job only frees room.
        world.get::<Job>(key).map_or(u8::MAX, |job| job.spec.priority)
    }

    fn set_aside(&mut self, (_, key): &Subject, pass: &Pass) -> Option<Write> {
        self.blocked.remove(key);
        let (job, part) = (pass.world.get::<Job>(key)?, pass.world.unreadable_part_of(key)?);
        let mut told = job.clone();
        told.set_aside(&format!("{part} has an unknown value"), pass.clock.wall);
        (told != *job).then(|| Write::update_status(&told))
    }

    fn decide(&mut self, (_, key): &Subject, pass: &mut Pass) -> Decision {
        let (world, now) = (pass.world, pass.clock.monotonic);
        if let Some(blocked) =
            self.blocked.get_mut(key).filter(|blocked| blocked.due_at.is_none_or(|due_at| due_at > now))
            && !std::mem::take(&mut blocked.openings)
                .into_iter()
                .any(|opening| blocked.may_use(opening, &self.capacity))
        {
            return Decision { again_in: blocked.due_at.map(|due_at| due_at - now), ..Decision::default() };
        }
        orch_api::trip("scheduler", &key.name);
        let job = world.get::<Job>(key);
        let view = JobView {
            key: key.clone(),
            job,
            versions: world.versions_of(key).collect(),
            allocations: world.allocations_of(key).collect(),
            dependencies: job.into_iter().flat_map(dependencies).filter_map(|key| world.get(&key)).collect(),
            inputs: self.readers.inputs(key, world),
        };
        let mut round = Round::new(pass.clock.wall, now.saturating_sub(pass.listening.since), pass.room);
        round.timeline = pass.timeline;
        round.may_record = world.cluster_version >= V0_2;
        let plan = plan(&view, &mut self.capacity, round, &mut || pass.new_uid());
        let mut decision =
            Decision { again_in: plan.again_in, transactions: writes(plan.steps), ..Decision::default() };
        for victim in plan.preempt.iter().filter_map(|key| world.get::<Allocation>(key)) {
            decision.transactions.push(preempt(victim, key, pass));
            // Its own allocations have not changed, so nothing else would wake it.
            decision.again_within(Duration::ZERO);
        }
        let status = plan.status.map(|status| Job { status, ..Job::default() }.within(&world.cluster_version).status);
        if let Some((job, status)) = job.zip(status).filter(|(job, status)| job.status != *status || pass.must_write) {
            decision.transactions.push(report(job, status, pass));
        }
        if plan.wants.is_empty() || !decision.transactions.is_empty() {
            self.blocked.remove(key);
        } else {
            let due_at = plan.again_in.map(|delay| now + delay);
            self.blocked.insert(key.clone(), Blocked { wants: plan.wants, openings: Vec::new(), due_at });
        }
        decision
    }
}

impl Scheduler {
    /// A periodic job's data is used by its launches.
    fn wake_users(&mut self, owner: ObjectKey, notice: &Notice, queue: &mut Queue) {
        let alike = notice.world.named_like(Kind::Job, owner.clone()).flat_map(<&Job>::try_from);
        let launches = alike.filter(|job| job.data_owner() == owner).map(|job| job.metadata.key());
        for job in launches.chain([owner.clone()]) {
            self.blocked.remove(&job);
            queue.add((Kind::Job, job), notice.now);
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
        self.dependents.extend(waiting.into_iter().flat_map(dependencies).map(|dependency| (dependency, key.clone())));
    }
}

fn dependencies(job: &Job) -> impl Iterator<Item = ObjectKey> {
    job.spec.depends_on.iter().map(|reference| ObjectKey::new(&job.metadata.namespace, &reference.job))
}

fn writes(steps: Vec<Step>) -> Vec<Vec<Write>> {
    // Plain placements share transactions, which the store commits much faster.
    let (mut transactions, mut placements) = (Vec::new(), Vec::new());
    for Step { create, update, unchanged, make, amend } in steps {
        let create = create.as_ref().map(Write::create);
        // Writing an allocation as it is changes nothing, but fails if it has changed meanwhile.
        let mut conditional: Vec<_> = update.iter().chain(&unchanged).map(Write::update).collect();
        conditional.extend(make.iter().map(Write::create).chain(amend.iter().map(Write::update)));
        if conditional.is_empty() {
            placements.extend(create);
        } else {
            transactions.push(conditional.into_iter().chain(create).collect());
        }
        if placements.len() == Batch::MAX_WRITES_PER_TRANSACTION {
            transactions.push(std::mem::take(&mut placements));
        }
    }
    transactions.extend(Some(placements).filter(|placements| !placements.is_empty()));
    transactions
}

fn preempt(victim: &Allocation, by: &ObjectKey, pass: &mut Pass) -> Vec<Write> {
    let mut stopped = victim.clone();
    stopped.stop(StopReason::Preempted);
    let message = format!("{} on {} makes room for the job {by}", victim.metadata.name, victim.spec.node_name);
    let event = pass
        .world
        .get::<Job>(&victim.job_key())
        .map(|job| pass.warning(ControllerName::Scheduler, job, "Preempted", message));
    [Write::update(&stopped)].into_iter().chain(event).collect()
}

fn report(job: &Job, status: JobStatus, pass: &mut Pass) -> Vec<Write> {
    let failure = |status: &JobStatus, name: &str| {
        let group = status.group(name)?;
        let messages = [group.rollout.as_ref().map(|one| &one.message), group.inputs.as_ref().map(|one| &one.message)];
        messages.into_iter().flatten().find(|message| !message.is_empty()).cloned()
    };
    let news = status.groups.iter().find_map(|group| {
        let message =
            failure(&status, &group.name).filter(|new| Some(new) != failure(&job.status, &group.name).as_ref())?;
        Some(format!("group {}: {message}", group.name))
    });
    let event = news.map(|message| pass.warning(ControllerName::Scheduler, job, "RolloutFailed", message));
    let metadata =
        ObjectMeta { resource_version: job.metadata.resource_version, ..ObjectMeta::named(job.metadata.key()) };
    [Write::update_status(&Job { metadata, status, ..Job::default() })].into_iter().chain(event).collect()
}
