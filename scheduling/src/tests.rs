use orch_api::*;

use crate::*;

/// One job on some nodes, with steps applied as the API would.
struct Bench {
    job: Job,
    versions: Vec<JobVersion>,
    allocations: Vec<Allocation>,
    nodes: Vec<Node>,
    random: fastrand::Rng,
    now: Time,
    blocked: Vec<Resources>,
}

impl Bench {
    /// Each instance needs one core.
    fn new(cores: &[u64], count: u32) -> Self {
        let node = |(index, cores): (usize, &u64)| {
            let mut node =
                Node { metadata: ObjectMeta::named(ObjectKey::global(&format!("n{index}"))), ..Node::default() };
            node.status.capacity = Resources { cpu: Cpu(cores * 1000), memory: Bytes::mebibytes(1 << 20) };
            node.status.drivers = vec!["process".into()];
            node.status.conditions.set(ConditionType::Ready, true, "", "", Time::default());
            node.set_liveness(Liveness::Heard, "", Time::default());
            node
        };
        let task = Task { resources: TaskResources { cpu: Cpu(1000), ..Default::default() }, ..Task::default() };
        let mut job = Job { metadata: ObjectMeta::named(ObjectKey::new("default", "j")), ..Job::default() };
        job.spec.groups = vec![Group { name: "g".into(), count, tasks: vec![task], ..Group::default() }];
        let (versions, nodes) = (vec![JobVersion::of(&job)], cores.iter().enumerate().map(node).collect());
        Self {
            job,
            versions,
            allocations: Vec::new(),
            nodes,
            random: fastrand::Rng::with_seed(1),
            now: Time::default(),
            blocked: Vec::new(),
        }
    }

    fn edit(&mut self, change: impl FnOnce(&mut Group)) {
        change(&mut self.job.spec.groups[0]);
        self.job.metadata.generation += 1;
        self.versions.push(JobVersion::of(&self.job));
    }

    fn used(&self, node: &Node) -> Resources {
        let here =
            self.allocations.iter().filter(|one| one.spec.node_name == node.name() && !one.status.phase.is_finished());
        here.map(|one| one.spec.resources).sum()
    }

    /// Plans until nothing is left to do, and returns the steps as words.
    fn settle(&mut self) -> String {
        let mut words = Vec::new();
        for _ in 0..100 {
            let mut capacity = Capacity::default();
            self.nodes.iter().for_each(|node| _ = capacity.update(node, self.used(node)));
            let view = JobView {
                job: Some(&self.job),
                versions: self.versions.iter().collect(),
                allocations: self.allocations.iter().collect(),
            };
            let plan = plan(&view, &mut capacity, 7, self.now, &mut || Uid::from_random_bits(self.random.u128(..)));
            if let Some(status) = plan.status {
                (self.job.status, self.blocked) = (status, Vec::from_iter(plan.blocked));
                return words.join(" ");
            }
            for Step { create, update, unchanged } in plan.steps {
                words.extend(unchanged.iter().map(|one| format!("if-still-{:?}", one.status.phase)));
                if let Some(new) = update {
                    let position =
                        self.allocations.iter().position(|old| old.metadata.name == new.metadata.name).unwrap();
                    words.push(format!("{}#{position}", if new.is_wanted() { "move" } else { "stop" }));
                    self.allocations[position] = new;
                }
                words.extend(create.as_ref().map(|new| format!("{}@{}", new.spec.index, new.spec.node_name)));
                self.allocations.extend(create);
            }
        }
        panic!("the plan never settled: {words:?}");
    }

    fn running(mut self) -> Self {
        self.settle();
        self.allocations.iter_mut().for_each(|one| one.status.phase = Phase::Running);
        self
    }

    fn report(&mut self, position: usize, phase: Phase, state: Option<ReplacementState>) -> String {
        let status = &mut self.allocations[position].status;
        (status.phase, status.replacement) =
            (phase, state.map(|state| Replacement { state, due_at: None, attempt: 3 }));
        self.settle()
    }

    fn message(&self) -> &str {
        &self.job.status.conditions.get(ConditionType::Ready).unwrap().message
    }
}

const DUE: Option<ReplacementState> = Some(ReplacementState::Due);

#[test]
fn replicas_go_apart_and_otherwise_to_the_fullest_node() {
    assert_eq!(Bench::new(&[8, 2, 4], 5).settle(), "0@n1 1@n2 2@n0 3@n1 4@n2");
}

#[test]
fn an_allocation_holds_its_room_until_its_node_reports_the_end() {
    let mut bench = Bench::new(&[2], 2).running();
    bench.edit(|group| group.count = 1);
    assert_eq!(bench.settle(), "stop#1");
    bench.edit(|group| group.count = 2);
    assert_eq!(bench.settle(), "");
    assert_eq!(bench.message(), "1 of 2 in group g not placed: 1 node is short of CPU (need 1)");
    assert_eq!(bench.report(1, Phase::Stopped, None), "1@n0");
}

#[test]
fn a_new_policy_restarts_nothing_and_new_tasks_go_one_at_a_time() {
    let mut bench = Bench::new(&[8], 2).running();
    bench.edit(|group| group.restart.attempts = 9);
    assert_eq!(bench.settle(), "move#0 move#1");
    bench.edit(|group| group.tasks[0].args.push("new".into()));
    assert_eq!(bench.settle(), "stop#0 0@n0");
    assert_eq!(bench.report(2, Phase::Failed, Some(ReplacementState::Waiting)), "");
    assert_eq!(bench.report(2, Phase::Failed, DUE), "stop#2 0@n0");
    let just_started = TaskStatus { state: TaskState::Running, started_at: Some(bench.now), ..TaskStatus::default() };
    bench.allocations[3].status.tasks = vec![just_started];
    assert_eq!(bench.report(3, Phase::Running, None), "");
    bench.now = bench.now + Span::seconds(1).0;
    assert_eq!(bench.settle(), "stop#1 1@n0");
}

#[test]
fn a_version_that_fits_nowhere_stops_nothing() {
    let mut bench = Bench::new(&[2], 1).running();
    bench.edit(|group| group.tasks[0].resources.cpu = Cpu(3000));
    assert_eq!(bench.settle(), "");
    assert_eq!(bench.blocked[0].cpu, Cpu(2000), "its own node needs only what it does not hold already");
    bench.edit(|group| group.tasks[0].resources.cpu = Cpu(2000));
    assert_eq!(bench.settle(), "stop#0");
    assert_eq!(bench.report(0, Phase::Stopped, None), "0@n0");
}

#[test]
fn a_failed_allocation_moves_to_another_node_with_its_attempts() {
    let mut bench = Bench::new(&[2, 8], 1).running();
    assert_eq!(bench.report(0, Phase::Failed, None), "");
    assert_eq!(bench.report(0, Phase::Failed, DUE), "stop#0 0@n1");
    assert_eq!(bench.allocations[1].spec.attempt, 3);
    assert_eq!(bench.report(1, Phase::Failed, Some(ReplacementState::Exhausted)), "");
    assert!(bench.job.status.conditions.is_true(ConditionType::Stalled));
}

#[test]
fn when_a_node_returns_the_original_survives_unless_its_replacement_runs() {
    for (replacement, stopped) in [(Phase::Pending, "stop#1"), (Phase::Running, "stop#0")] {
        let mut bench = Bench::new(&[2, 8], 1).running();
        assert_eq!(bench.report(0, Phase::Unknown, DUE), "if-still-Unknown 0@n1");
        assert_eq!(bench.report(1, replacement, None), "");
        assert_eq!(bench.report(0, Phase::Running, None), stopped);
    }
}

#[test]
fn work_that_never_runs_twice_is_not_replaced_whatever_the_trigger() {
    let mut bench = Bench::new(&[2, 8], 1);
    bench.edit(|group| group.disconnect.replace = false);
    let mut bench = bench.running();
    assert_eq!(bench.report(0, Phase::Lost, DUE), "");
    bench.edit(|group| group.tasks[0].args.push("new".into()));
    assert_eq!(bench.settle(), "");
    bench.job.metadata.uid = Uid::from_random_bits(u128::MAX);
    bench.edit(|_| {});
    assert_eq!(bench.settle(), "stop#0");
    assert_eq!(bench.report(0, Phase::Stopped, None), "0@n0");
}

#[test]
fn a_batch_job_is_complete_once_every_instance_has_succeeded() {
    let mut bench = Bench::new(&[8], 2);
    bench.job.spec.r#type = JobType::Batch;
    let mut bench = bench.running();
    for (position, complete) in [(0, false), (1, true)] {
        assert_eq!(bench.report(position, Phase::Succeeded, None), "");
        assert_eq!(bench.job.status.conditions.is_true(ConditionType::Complete), complete);
    }
}

#[test]
fn random_clusters_are_filled_and_never_overcommitted() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let cores: Vec<_> = (0..random.usize(0..8)).map(|_| random.u64(0..6)).collect();
        let count = random.u32(0..30);
        let mut bench = Bench::new(&cores, count);
        bench.settle();
        assert_eq!(u64::from(bench.job.status.placed), cores.iter().sum::<u64>().min(count.into()), "seed {seed}");
        assert!(bench.nodes.iter().all(|node| bench.used(node).fits_in(node.allocatable())), "seed {seed}");
    }
}
