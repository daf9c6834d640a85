//! A cluster in which every step succeeds, and agents report only when a test says so.

use std::collections::BTreeMap;
use std::time::Duration;

pub(super) use orch_api::*;

pub(super) use super::fixtures::*;
use crate::*;

pub(super) struct Harness {
    pub(super) jobs: BTreeMap<Text, Job>,
    pub(super) versions: Vec<JobVersion>,
    /// In the order of their creation. Steps name them by their position.
    pub(super) allocations: Vec<Allocation>,
    pub(super) nodes: Vec<Node>,
    pub(super) volumes: BTreeMap<Text, Volume>,
    pub(super) inputs: Vec<Input>,
    /// Of the job `j`.
    pub(super) trials: Trials,
    /// Whether the cluster's version has records of folders.
    pub(super) may_record: bool,
    pub(super) capacity: Capacity,
    pub(super) blocked: BTreeMap<Text, Vec<BlockedPlacement>>,
    pub(super) now: Time,
    pub(super) active_for: Duration,
    /// Makes a new scheduler after every single write.
    pub(super) keeps_crashing: bool,
    pub(super) random: fastrand::Rng,
}

impl Harness {
    /// Nodes with this many cores, and the job `j`.
    pub(super) fn new(sizes: &[u64], count: u32) -> Self {
        let nodes: Vec<_> = sizes
            .iter()
            .enumerate()
            .map(|(index, size)| node(index, *size))
            .collect();
        let mut harness = Self {
            jobs: BTreeMap::new(),
            versions: Vec::new(),
            allocations: Vec::new(),
            capacity: Capacity::of(&nodes, [], []),
            nodes,
            volumes: BTreeMap::new(),
            inputs: Vec::new(),
            trials: Trials::default(),
            may_record: true,
            blocked: BTreeMap::new(),
            now: Time::default(),
            active_for: Duration::MAX,
            keeps_crashing: false,
            random: fastrand::Rng::with_seed(1),
        };
        harness.apply(job("j", count));
        harness
    }

    pub(super) fn apply(&mut self, mut job: Job) {
        job.metadata.generation += 1;
        self.versions.push(JobVersion::of(&job));
        self.capacity.set_job(&job.metadata.key(), Some(&job));
        self.jobs.insert(job.metadata.name.clone(), job);
    }

    pub(super) fn edit_job(&mut self, change: impl FnOnce(&mut Job)) {
        let mut job = self.jobs["j"].clone();
        change(&mut job);
        self.apply(job);
    }

    pub(super) fn edit(&mut self, change: impl FnOnce(&mut Group)) {
        self.edit_job(|job| change(&mut job.spec.groups[0]));
    }

    pub(super) fn with(mut self, change: impl FnOnce(&mut Group)) -> Self {
        self.edit(change);
        self
    }

    pub(super) fn of_type(mut self, r#type: JobType) -> Self {
        self.edit_job(|job| job.spec.r#type = r#type);
        self
    }

    pub(super) fn release(&mut self, command: &str) {
        self.edit(|group| group.tasks[0].command = vec![command.into()]);
    }

    pub(super) fn controls(&mut self) -> &mut Controls {
        &mut self.jobs.get_mut("j").unwrap().status.controls
    }

    pub(super) fn edit_node(&mut self, index: usize, change: impl FnOnce(&mut Node)) {
        if index == self.nodes.len() {
            self.nodes.push(node(index, 8));
        }
        change(&mut self.nodes[index]);
        self.capacity
            .set_node(&self.nodes[index].name(), Some(&self.nodes[index]));
    }

    pub(super) fn label(&mut self, key: &str, values: &[&str]) {
        for (index, value) in values.iter().enumerate() {
            self.edit_node(index, |node| {
                node.metadata.labels = [(key, *value)].into_iter().collect()
            });
        }
    }

    pub(super) fn change(&mut self, position: usize, change: impl FnOnce(&mut Allocation)) {
        let old = self.allocations[position].clone();
        change(&mut self.allocations[position]);
        self.capacity
            .set_allocation(Some(&old), Some(&self.allocations[position]));
    }

    pub(super) fn put_volume(&mut self, volume: Volume) {
        self.capacity.set_volume(&volume.metadata.key(), Some(&volume));
        self.volumes.insert(volume.metadata.name.clone(), volume);
    }

    fn position(&self, name: &str) -> usize {
        self.allocations
            .iter()
            .position(|one| one.metadata.name == name)
            .unwrap()
    }

    pub(super) fn group_of(&self, allocation: &Allocation) -> &Group {
        let version = self
            .versions
            .iter()
            .find(|version| version.metadata.name == allocation.spec.job_version);
        &version.unwrap().spec.template.groups[0]
    }

    /// Makes one plan and carries it out. Returns its steps as words, or None if it had nothing to write.
    pub(super) fn plan_once(&mut self, name: &str) -> Option<Vec<String>> {
        if self.keeps_crashing {
            self.capacity = Capacity::of(&self.nodes, self.jobs.values(), &self.allocations);
            for volume in self.volumes.clone().into_values() {
                self.put_volume(volume);
            }
        }
        let view = JobView {
            key: ObjectKey::new("default", name),
            job: self.jobs.get(name),
            versions: self
                .versions
                .iter()
                .filter(|version| *version.spec.job == *name)
                .collect(),
            allocations: self.allocations.iter().filter(|one| *one.spec.job == *name).collect(),
            dependencies: self.jobs.values().collect(),
            inputs: self.inputs.clone(),
            trials: Some(&self.trials),
        };
        let mut context = PlanContext::new(self.now, self.active_for, 7);
        context.may_record = self.may_record;
        let mut plan = plan(&view, &mut self.capacity, context, &mut || {
            Uid::from_random_bits(self.random.u128(..))
        });
        self.blocked.insert(name.into(), plan.blocked);
        if name == "j" {
            self.trials.follow(plan.trials);
        }
        if let Some(status) = plan.status {
            let old = std::mem::replace(&mut self.jobs.get_mut(name)?.status, status);
            return (old != self.jobs[name].status).then(Vec::new);
        }
        if self.keeps_crashing {
            plan.steps.truncate(1);
            plan.preempt.truncate(1 - plan.steps.len());
        }
        let mut words = Vec::new();
        for Step {
            create,
            update,
            unchanged,
            create_volumes,
            update_volume,
        } in plan.steps
        {
            for mut volume in create_volumes.into_iter().chain(update_volume) {
                let node = volume.spec.folder.as_ref().unwrap().node.clone();
                words.push(format!("{}={node}", volume.metadata.name));
                volume.status.folder.get_or_insert_default().node = node;
                self.put_volume(volume);
            }
            words.extend(unchanged.iter().map(|one| format!("if-still-{:?}", one.status.phase)));
            if let Some(new) = update {
                let position = self.position(&new.metadata.name);
                words.push(format!("{}#{position}", if new.is_wanted() { "amend" } else { "stop" }));
                self.change(position, |old| *old = new);
            }
            if let Some(new) = create {
                words.push(format!("{}@{}", new.spec.index, new.spec.node_name));
                self.capacity.set_allocation(None, Some(&new));
                self.allocations.push(new);
            }
        }
        for victim in plan.preempt {
            let position = self.position(&victim.name);
            words.push(format!("preempt#{position}"));
            self.change(position, |victim| victim.spec.desired = Desired::Stop);
        }
        Some(words).filter(|words| !words.is_empty() || plan.requeue_after == Some(Duration::ZERO))
    }

    /// Plans, higher priorities first, until nothing is left to do.
    pub(super) fn settle(&mut self) -> String {
        let mut names: Vec<_> = self.jobs.keys().cloned().collect();
        names.sort_by_key(|name| std::cmp::Reverse(self.jobs[name].spec.priority));
        let mut words = Vec::new();
        for _ in 0..1000 {
            self.capacity.begin_round();
            match names.iter().find_map(|name| self.plan_once(name)) {
                Some(more) => words.extend(more),
                None => return words.join(" "),
            }
        }
        panic!("the plans never settled: {words:?}");
    }

    pub(super) fn report(&mut self, position: usize, phase: Phase, state: Option<ReplacementState>) -> String {
        let replacement = state.map(|state| Replacement {
            state,
            due_at: None,
            attempt: 3,
        });
        self.change(position, |one| {
            one.status.phase = phase;
            one.status.replacement = replacement;
        });
        self.settle()
    }

    pub(super) fn set_health(&mut self, position: usize, health: Health) {
        self.change(position, |Allocation { spec, status, .. }| {
            status.restart_done = spec.restart_grant;
            status.phase = Phase::Running;
            status.health = health;
            status.ready = health == Health::Healthy;
            status.tasks = vec![TaskStatus::default()];
        });
    }

    pub(super) fn set_health_and_settle(&mut self, position: usize, health: Health) -> String {
        self.set_health(position, health);
        self.settle()
    }

    /// The oldest allocation that has something to report does. One whose check, or else command, is `bad` turns
    /// unhealthy.
    pub(super) fn one_agent_reports(&mut self) -> bool {
        let is_due = |one: &Allocation| {
            let has_turn = is_live(one) && one.spec.restart_grant > one.status.restart_done;
            if one.is_wanted() {
                one.status.phase == Phase::Pending || has_turn
            } else {
                !one.status.phase.is_finished()
            }
        };
        let Some(position) = self.allocations.iter().position(is_due) else {
            return false;
        };
        let allocation = &self.allocations[position];
        let group = self.group_of(allocation);
        match group
            .checks
            .first()
            .map_or(&group.tasks[0].command[0], |check| &check.name)
            .as_str()
        {
            _ if !allocation.is_wanted() => self.change(position, |one| one.status.phase = Phase::Stopped),
            "bad" => self.set_health(position, Health::Unhealthy),
            _ => self.set_health(position, Health::Healthy),
        }
        true
    }

    /// Lets the scheduler and the agents work until both are done. Returns the fewest instances of `j` that were
    /// available meanwhile.
    pub(super) fn run(&mut self) -> usize {
        let mut fewest = usize::MAX;
        for _ in 0..1000 {
            self.settle();
            let available = self
                .allocations
                .iter()
                .filter(|one| &*one.spec.job == "j" && is_live(one) && one.is_available());
            fewest = fewest.min(available.count());
            if !self.one_agent_reports() {
                return fewest;
            }
        }
        panic!("the cluster never came to rest");
    }

    pub(super) fn running(mut self) -> Self {
        self.run();
        self
    }

    /// The commands of the live instances of `j`, by index.
    pub(super) fn commands(&self) -> String {
        let mut live: Vec<_> = self
            .allocations
            .iter()
            .filter(|one| &*one.spec.job == "j" && is_live(one))
            .collect();
        live.sort_by_key(|one| (one.spec.index, one.spec.sequence));
        live.iter()
            .map(|one| &*self.group_of(one).tasks[0].command[0])
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub(super) fn ready(&self, name: &str) -> &Condition {
        self.jobs[name].status.conditions.get(ConditionType::Ready).unwrap()
    }

    pub(super) fn has_condition(&self, r#type: ConditionType) -> bool {
        self.jobs["j"].status.conditions.is_true(r#type)
    }

    pub(super) fn good_version(&self) -> Option<u64> {
        self.jobs["j"].status.groups[0].good_version
    }

    pub(super) fn state(&self) -> RolloutState {
        self.jobs["j"].status.groups[0].rollout.as_ref().unwrap().state
    }
}

pub(super) const DUE: Option<ReplacementState> = Some(ReplacementState::Due);
pub(super) const WAITING: Option<ReplacementState> = Some(ReplacementState::Waiting);
