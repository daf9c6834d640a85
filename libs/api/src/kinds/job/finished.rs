//! What a batch job remembers of work whose allocations are gone.

use crate::kinds::prelude::*;
use crate::{
    Allocation, AllocationSpec, Group, JobName, JobStatus, Lifecycle, NodeName, Phase, ReplacementState, StopReason,
    TaskState,
};

/// Of a job that runs once on every node, in a cluster whose nodes come and go.
const MOST_NODES: usize = 20_000;

fields! {
    /// Slots that have ended alike. The server adds a slot in the write that removes its allocation.
    pub struct Finished {
        #[schemars(with = "String")]
        pub group: Text = Text::default(),
        /// The generation that they ran. Its JobVersion is kept.
        pub version: u64 = 0,
        /// The `controls.run` that they were part of.
        pub run: u32,
        pub outcome: Outcome = Outcome::Succeeded,
        /// The first and last index of each unbroken stretch, in order.
        pub indexes: Vec<[u32; 2]>,
        /// In place of indexes, for a job that runs on every node.
        pub nodes: Vec<NodeName>,
    }

    /// What one allocation of a batch job was to do, as its `spec` has it.
    pub struct Work {
        #[schemars(with = "String")]
        pub namespace: Text,
        pub job: JobName,
        #[schemars(with = "String")]
        pub job_version: Text,
        #[schemars(with = "String")]
        pub group: Text,
        pub index: u32,
        pub run: u32,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    /// With no attempts left.
    Failed,
    Succeeded,
}

impl Finished {
    pub fn has_index(&self, index: u32) -> bool {
        self.indexes
            .get(self.indexes.partition_point(|[_, last]| *last < index))
            .is_some_and(|[first, _]| *first <= index)
    }

    fn add_index(&mut self, index: u32) {
        self.indexes.insert(self.indexes.partition_point(|[first, _]| *first < index), [index; 2]);
        self.indexes.dedup_by(|[first, last], [_, end]| {
            let touches = *first <= end.saturating_add(1);
            *end = if touches { *end.max(last) } else { *end };
            touches
        });
    }
}

impl JobStatus {
    /// `version` is the generation that the slot ran.
    pub fn note_finished(&mut self, work: &Work, node: Option<&NodeName>, version: u64, outcome: Outcome) {
        let new = Finished { group: work.group.clone(), version, run: work.run, outcome, ..Finished::default() };
        let is_alike = |one: &Finished| {
            (&one.group, one.version, one.run, one.outcome) == (&work.group, version, work.run, outcome)
        };
        let position = self.finished.iter().position(is_alike).unwrap_or(self.finished.len());
        self.finished.extend((position == self.finished.len()).then_some(new));
        let record = &mut self.finished[position];
        match node {
            None => record.add_index(work.index),
            Some(node) if record.nodes.contains(node) => {}
            Some(node) => {
                record.nodes.drain(..record.nodes.len().saturating_sub(MOST_NODES - 1));
                record.nodes.push(node.clone());
            }
        }
    }
}

impl Work {
    pub fn of(namespace: &str, spec: &AllocationSpec) -> Self {
        let AllocationSpec { job, job_version, group, index, run, .. } = spec.clone();
        Self { namespace: namespace.into(), job, job_version, group, index, run }
    }
}

impl Allocation {
    /// How an instance of this batch group has ended for good, if it has.
    pub fn outcome(&self, group: &Group) -> Option<Outcome> {
        let Self { spec, status, .. } = self;
        // A task that is told to stop may exit with 0 too.
        let has_done_its_work = || {
            let tasks = group.tasks.iter().zip(&status.tasks);
            let mut work = tasks.filter(|(task, _)| matches!(task.lifecycle, None | Some(Lifecycle::Poststart)));
            self.is_wanted()
                && status.tasks.len() == group.tasks.len()
                && work.all(|(_, task)| (task.state, task.exit_code) == (TaskState::Ended, Some(0)))
        };
        if status.phase == Phase::Succeeded || (status.phase.is_in_doubt() && has_done_its_work()) {
            return Some(Outcome::Succeeded);
        }
        // Starting a stopped job tries again what had failed.
        let is_exhausted = self.replacement_state() == Some(ReplacementState::Exhausted);
        (is_exhausted && spec.stop_reason != StopReason::JobStopped).then_some(Outcome::Failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indexes_are_kept_as_stretches() {
        let mut finished = Finished::default();
        [7, 2, 0, 7, 1, 9, 3, 1].into_iter().for_each(|index| finished.add_index(index));
        assert_eq!(finished.indexes, [[0, 3], [7, 7], [9, 9]]);
        assert_eq!(Vec::from_iter((0..11).filter(|index| finished.has_index(*index))), [0, 1, 2, 3, 7, 9]);
    }
}
