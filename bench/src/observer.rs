//! Follows nodes and jobs. It leaves allocations alone, as watching them all would add to the load that is measured.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use orch_api::{ConditionType, Job, Kind, Liveness, Node, NodePhase, Object, Text, Time};
use orch_client::{Change, Client, Feed, Update};
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Seen {
    nodes: HashMap<Text, NodeState>,
    pub(crate) jobs: HashMap<Text, JobState>,
    /// The nodes that were ever judged silent, and when that was first seen.
    pub(crate) expired: HashMap<Text, Instant>,
    /// When the number of placed allocations last changed.
    pub(crate) placed_at: Option<Instant>,
}

#[derive(Default)]
struct NodeState {
    is_ready: bool,
    heard_since: Option<Time>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct JobState {
    pub(crate) placed: usize,
    /// Healthy instances, once all run the present spec.
    pub(crate) healthy: usize,
    pub(crate) generation: u64,
    pub(crate) is_complete: bool,
}

pub(crate) async fn observe(admin: Client, seen: Arc<Mutex<Seen>>) {
    let mut feed = Feed::new(admin, &[Kind::Node, Kind::Job]);
    loop {
        // The feed resumes by itself, and a wait that it starves runs out of patience.
        if let Ok(update) = feed.next().await {
            seen.lock().take(update, Instant::now());
        }
    }
}

impl Seen {
    fn take(&mut self, update: Update, now: Instant) {
        if update.reset {
            self.jobs.clear();
        }
        for change in update.changes {
            match change {
                Change::Put(Object::Node(node)) => self.take_node(&node, now),
                Change::Put(Object::Job(job)) => self.take_job(&job, now),
                Change::Deleted(Object::Job(job)) => drop(self.jobs.remove(&job.metadata.name)),
                _ => {}
            }
        }
    }

    fn take_node(&mut self, node: &Node, now: Instant) {
        let state = self.nodes.entry(node.metadata.name.clone()).or_default();
        let heard_since = match node.status.conditions.get(ConditionType::Heard) {
            Some(heard) if node.liveness() == Liveness::Heard => Some(heard.last_transition_time),
            _ => None,
        };
        // A later time gives away a silence that began and ended while the feed was down.
        if state.heard_since.is_some() && state.heard_since != heard_since {
            self.expired.entry(node.metadata.name.clone()).or_insert(now);
        }
        let is_ready = node.status.phase == NodePhase::Ready && !node.status.awaiting_report;
        *state = NodeState { is_ready, heard_since };
    }

    fn take_job(&mut self, job: &Job, now: Instant) {
        let updated = job.status.groups.iter().filter(|group| group.updated == group.placed);
        let state = JobState {
            placed: job.status.placed as usize,
            healthy: updated.map(|group| group.healthy as usize).sum(),
            generation: job.status.observed_generation,
            is_complete: job.status.conditions.is_true(ConditionType::Complete),
        };
        if self
            .jobs
            .insert(job.metadata.name.clone(), state)
            .unwrap_or_default()
            .placed
            != state.placed
        {
            self.placed_at = Some(now);
        }
    }

    pub(crate) fn ready_nodes(&self) -> usize {
        self.nodes.values().filter(|node| node.is_ready).count()
    }

    pub(crate) fn placed(&self) -> usize {
        self.jobs.values().map(|job| job.placed).sum()
    }

    pub(crate) fn healthy(&self) -> usize {
        self.jobs.values().map(|job| job.healthy).sum()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_silence_counts_even_if_only_its_end_is_seen() {
        use Liveness::{Expired, Heard, Held, NeverHeard};
        for (case, shown, expired) in [
            ("joined", &[(NeverHeard, 0), (Heard, 1), (Heard, 1)][..], 0),
            ("expired", &[(Heard, 1), (Expired, 9)], 1),
            ("held", &[(Heard, 1), (Held, 9)], 1),
            ("came back unseen", &[(Heard, 1), (Heard, 9)], 1),
        ] {
            let mut seen = Seen::default();
            for (liveness, since) in shown {
                let mut node = Node::default();
                node.set_liveness(*liveness, "", Time::default() + Duration::from_secs(*since));
                seen.take_node(&node, Instant::now());
            }
            assert_eq!(seen.expired.len(), expired, "{case}");
        }
    }
}
