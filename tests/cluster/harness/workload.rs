//! Jobs whose tasks can be found in the process table, and which record each of their starts.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{
    Allocation, ConditionType, Desired, Group, Job, JobSpec, Node, NodePhase, Phase, Task, TaskStatus, Text, Time,
};

use super::{Cluster, Sandbox, eventually, key, named, process_table};

/// Holds the path of the file in which a job's tasks record their starts.
const STARTS_VARIABLE: &str = "TEST_LEDGER";

/// All that a fault in the control plane must leave as it is.
#[derive(Debug, PartialEq)]
pub(crate) struct Snapshot {
    processes: BTreeSet<u32>,
    starts: usize,
    allocations: BTreeMap<Text, (Desired, Vec<TaskStatus>)>,
}

impl Cluster {
    /// A service with one task, which runs a shell script. Its files are open to the users of other allocations.
    pub(crate) fn job(&self, name: &str, count: u32, script: &str) -> Job {
        let task = Task {
            name: "main".into(),
            command: vec![
                "/bin/sh".into(),
                "-c".into(),
                format!("umask 0; echo $$ >> \"${STARTS_VARIABLE}\"; {script}"),
            ],
            env: [
                (STARTS_VARIABLE, self.starts_file(name)),
                (Sandbox::MARKER, self.sandbox.path("")),
            ]
            .map(|(name, value)| (name.into(), orch_api::Scalar(value)))
            .into(),
            ..Task::default()
        };
        let group = Group {
            name: "main".into(),
            count,
            tasks: vec![task],
            ..Group::default()
        };
        Job {
            metadata: named(name),
            spec: JobSpec {
                groups: vec![group],
                ..JobSpec::default()
            },
            ..Job::default()
        }
    }

    /// A service that does nothing. It ends by itself in case the test run is killed.
    pub(crate) fn sleeper(&self, name: &str, count: u32) -> Job {
        self.job(name, count, "echo started; exec sleep 900")
    }

    fn starts_file(&self, job: &str) -> String {
        self.sandbox.path(&format!("{job}.starts"))
    }

    /// How often the job's tasks have started, on any node.
    pub(crate) fn starts(&self, job: &str) -> usize {
        std::fs::read_to_string(self.starts_file(job))
            .unwrap_or_default()
            .lines()
            .count()
    }

    /// The live processes of a sleeper.
    pub(crate) fn processes(&self, job: &str) -> BTreeSet<u32> {
        let mut pids = process_table::with_variable(STARTS_VARIABLE, &self.starts_file(job));
        // The shell that came before it has the same pid, but is hard to see while it is being replaced.
        pids.retain(|pid| process_table::read(*pid, "comm") == "sleep\n");
        pids
    }

    /// Oldest first within each slot.
    pub(crate) async fn allocations(&self, job: &str) -> Vec<Allocation> {
        let mut allocations: Vec<Allocation> = self.all(&format!("spec.job={job}")).await;
        allocations.sort_by_key(|allocation| (allocation.spec.index, allocation.spec.sequence));
        allocations
    }

    pub(crate) async fn phases(&self, job: &str) -> Vec<Phase> {
        self.allocations(job)
            .await
            .iter()
            .map(|allocation| allocation.status.phase)
            .collect()
    }

    /// Waits until the API and the kernel agree that a sleeper has exactly this many processes, and returns them.
    pub(crate) async fn running(&self, job: &str, count: u32) -> BTreeSet<u32> {
        eventually(&format!("{job} has {count} running"), async || {
            let Job { metadata, status, .. } = self.admin.get(&key(job)).await.ok()?;
            let reported = status.observed_generation == metadata.generation && status.running == count;
            Some(self.processes(job)).filter(|processes| reported && processes.len() == count as usize)
        })
        .await
    }

    /// Creates a sleeper and waits until it runs.
    pub(crate) async fn launch(&self, job: &Job) -> BTreeSet<u32> {
        self.admin.create(job).await.unwrap();
        self.running(&job.metadata.name, job.spec.groups[0].count).await
    }

    pub(crate) async fn job_turns(&self, job: &str, condition: ConditionType) -> Job {
        eventually(&format!("{job} is {condition:?}"), async || {
            self.admin
                .get::<Job>(&key(job))
                .await
                .ok()
                .filter(|job| job.status.conditions.is_true(condition.clone()))
        })
        .await
    }

    pub(crate) async fn snapshot(&self, job: &str) -> Snapshot {
        let summary = |Allocation {
                           metadata, spec, status, ..
                       }| (metadata.name, (spec.desired, status.tasks));
        let allocations = self.allocations(job).await.into_iter().map(summary).collect();
        Snapshot {
            processes: self.processes(job),
            starts: self.starts(job),
            allocations,
        }
    }

    /// Each node's phase and when its readiness last changed, which gives away even a brief lapse.
    pub(crate) async fn node_states(&self) -> Vec<(NodePhase, Option<Time>)> {
        let changed_at = |node: &Node| Some(node.status.conditions.get(ConditionType::Ready)?.last_transition_time);
        self.all::<Node>("")
            .await
            .iter()
            .map(|node| (node.status.phase, changed_at(node)))
            .collect()
    }
}
