//! The nodes and jobs that the benchmarks are made of.

use std::time::Duration;

use orch_api::{
    AgentInfo, Bytes, Constraint, Cpu, Group, Job, JobType, Namespace, ObjectKey, ObjectMeta, Operator, Port,
    Resources, Spread, Task,
};
use serde_json::{Value, json};

/// The millicores of an ordinary task.
pub(crate) const TASK_CPU: u64 = 100;
/// The millicores of an ordinary node.
pub(crate) const NODE_CPU: u64 = 32_000;
pub(crate) const ZONE: &str = "zone";
pub(crate) const POOL: &str = "pool";
/// The pool that shaped jobs keep out of.
pub(crate) const RESERVED_POOL: &str = "reserved";
/// The command of a task that ends by itself, after `BATCH_RUN_TIME`.
const BATCH_COMMAND: [&str; 2] = ["/bin/sleep", "2"];
pub(crate) const BATCH_RUN_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(crate) struct Machine {
    pub(crate) index: usize,
    pub(crate) cpu: u64,
}

impl Machine {
    pub(crate) fn name(self) -> String {
        format!("node-{}", self.index)
    }

    pub(crate) fn labels(self) -> Value {
        let pool = if self.index % 10 == 9 { RESERVED_POOL } else { "general" };
        json!({ZONE: format!("zone-{}", self.index % 3), POOL: pool, "rack": format!("rack-{}", self.index / 40)})
    }

    /// What an agent says of its machine. Memory is 4 GiB for each core, so that CPU runs out first.
    pub(crate) fn status(self) -> Value {
        let agent = AgentInfo {
            version: orch_api::VERSION.into(),
            address: "127.0.0.1".into(),
            os: std::env::consts::OS.into(),
            architecture: std::env::consts::ARCH.into(),
            isolation: "cgroup2".into(),
            ..AgentInfo::default()
        };
        let capacity = Resources {
            cpu: Cpu(self.cpu),
            memory: Bytes::mebibytes(self.cpu * 4096 / 1000),
        };
        json!({"capacity": capacity, "drivers": ["process"], "agent": agent})
    }
}

pub(crate) fn key(name: &str) -> ObjectKey {
    ObjectKey::new(Namespace::DEFAULT, name)
}

pub(crate) fn service(name: &str, count: usize, cpu: u64) -> Job {
    let command = vec!["/bin/sleep".into(), "infinity".into()];
    let mut task = Task {
        name: "main".into(),
        command,
        ..Task::default()
    };
    task.resources.cpu = Cpu(cpu);
    task.resources.memory = Bytes::mebibytes(64);
    let mut job = Job {
        metadata: ObjectMeta::named(key(name)),
        ..Job::default()
    };
    job.spec.groups = vec![Group {
        name: "main".into(),
        count: count as u32,
        tasks: vec![task],
        ..Group::default()
    }];
    job
}

/// Services named `STEM-N`, with `total` instances in all and at most `each` in one.
pub(crate) fn services(stem: &str, total: usize, each: usize, cpu: u64) -> impl Iterator<Item = Job> {
    (0..total.div_ceil(each)).map(move |index| service(&format!("{stem}-{index}"), each.min(total - index * each), cpu))
}

pub(crate) fn batch(name: &str, count: usize) -> Job {
    let mut job = service(name, count, TASK_CPU);
    job.spec.r#type = JobType::Batch;
    job.spec.groups[0].tasks[0].command = BATCH_COMMAND.map(String::from).into();
    job
}

/// Adds two constraints, a spread over the zones, and a dynamic port.
pub(crate) fn shaped(mut job: Job) -> Job {
    let constraint = |attribute, operator, value: &str| Constraint {
        attribute,
        operator,
        value: value.into(),
        values: Vec::new(),
    };
    let group = &mut job.spec.groups[0];
    group.constraints = vec![
        constraint(format!("labels.{POOL}"), Operator::NotEqual, RESERVED_POOL),
        constraint("cpu.cores".into(), Operator::AtLeast, "4"),
    ];
    group.spread = vec![Spread {
        attribute: format!("labels.{ZONE}"),
    }];
    group.ports = vec![Port {
        name: "http".into(),
        ..Port::default()
    }];
    job
}
