//! The summary of each kind.

use orch_api::{
    Allocation, ConditionType, Job, JobType, Node, NodePhase, ObjectKey, ObjectMeta, Resources, Text, Time, Uid,
    Volume, Wait,
};

use super::{KindCache, Summary, SummaryCache};
use crate::parts::state::State;

pub(crate) struct JobSummary {
    pub(crate) key: ObjectKey,
    pub(crate) r#type: JobType,
    pub(crate) state: State,
    pub(crate) message: String,
    pub(crate) running: u64,
    pub(crate) desired: u64,
    pub(crate) version: u64,
    pub(crate) created_at: Option<Time>,
    /// The most pressing.
    pub(crate) wait: Option<Wait>,
    pub(crate) is_stalled: bool,
    pub(crate) words: String,
}

pub(crate) struct NodeSummary {
    pub(crate) key: ObjectKey,
    pub(crate) uid: Uid,
    pub(crate) phase: NodePhase,
    pub(crate) state: State,
    pub(crate) silent_since: Option<Time>,
    pub(crate) problem: Option<String>,
    pub(crate) allocatable: Resources,
    pub(crate) address: String,
    pub(crate) version: String,
    pub(crate) words: String,
}

pub(crate) struct AllocationSummary {
    pub(crate) key: ObjectKey,
    pub(crate) job: Text,
    pub(crate) node_uid: Uid,
    pub(crate) state: State,
    /// None once it has finished.
    pub(crate) reserved: Option<Resources>,
}

/// A page shows most of a volume, so it is kept whole.
pub(crate) struct VolumeSummary {
    pub(crate) key: ObjectKey,
    pub(crate) volume: Volume,
    pub(crate) state: State,
    pub(crate) words: String,
}

impl Summary for JobSummary {
    type Of = Job;

    fn of(job: Job) -> Self {
        let state = State::of_job(&job);
        let conditions = &job.status.conditions;
        let waits = job.status.groups.iter().flat_map(|group| &group.waits);
        Self {
            key: job.metadata.key(),
            r#type: job.spec.r#type,
            message: conditions
                .get(ConditionType::Ready)
                .map(|ready| ready.message.clone())
                .unwrap_or_default(),
            running: job.status.running.into(),
            desired: job.desired(),
            version: job.metadata.generation,
            created_at: job.metadata.creation_timestamp,
            wait: waits.min_by_key(|wait| wait.reason).cloned(),
            is_stalled: conditions.is_true(ConditionType::Stalled),
            words: words(&job.metadata, &[state.word, &format!("{:?}", job.spec.r#type)]),
            state,
        }
    }

    fn key(&self) -> &ObjectKey {
        &self.key
    }

    fn cache(summaries: &SummaryCache) -> &KindCache<Self> {
        &summaries.jobs
    }
}

impl Summary for NodeSummary {
    type Of = Node;

    fn of(node: Node) -> Self {
        let state = State::of_node(&node);
        let agent = node.status.agent.clone().unwrap_or_default();
        Self {
            key: node.metadata.key(),
            uid: node.metadata.uid,
            phase: node.status.phase,
            silent_since: node.silent_since(),
            problem: node.current_problem().map(|problem| problem.message.clone()),
            allocatable: node.allocatable(),
            words: words(&node.metadata, &[state.word, &agent.address, &agent.version]),
            address: agent.address,
            version: agent.version,
            state,
        }
    }

    fn key(&self) -> &ObjectKey {
        &self.key
    }

    fn cache(summaries: &SummaryCache) -> &KindCache<Self> {
        &summaries.nodes
    }
}

impl Summary for AllocationSummary {
    type Of = Allocation;

    fn of(allocation: Allocation) -> Self {
        Self {
            key: allocation.metadata.key(),
            state: State::of_allocation(&allocation),
            reserved: (!allocation.status.phase.is_finished()).then_some(allocation.spec.resources),
            node_uid: allocation.spec.node_uid,
            job: allocation.spec.job.0,
        }
    }

    fn key(&self) -> &ObjectKey {
        &self.key
    }

    fn cache(summaries: &SummaryCache) -> &KindCache<Self> {
        &summaries.allocations
    }
}

impl Summary for VolumeSummary {
    type Of = Volume;

    fn of(volume: Volume) -> Self {
        let state = State::of_volume(&volume);
        let nodes = volume.nodes().into_iter().map(|name| name.0.as_str());
        let words = words(
            &volume.metadata,
            &Vec::from_iter([state.word, &volume.spec.plugin].into_iter().chain(nodes)),
        );
        Self {
            key: volume.metadata.key(),
            state,
            words,
            volume,
        }
    }

    fn key(&self) -> &ObjectKey {
        &self.key
    }

    fn cache(summaries: &SummaryCache) -> &KindCache<Self> {
        &summaries.volumes
    }
}

/// What a filter is matched against.
fn words(metadata: &ObjectMeta, others: &[&str]) -> String {
    let labels = Vec::from_iter(metadata.labels.iter().map(|(key, value)| format!("{key}={value}")));
    format!("{} {} {}", metadata.key(), others.join(" "), labels.join(" ")).to_lowercase()
}
