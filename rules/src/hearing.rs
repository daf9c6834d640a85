//! The heartbeats that one API server has heard, and the summaries that it stores of them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::wire::{HeartbeatReply, Write};
use orch_api::{
    HeartbeatSummary, HeartbeatSummarySpec, Kind, NodeName, ObjectKey, ObjectMeta, ResourceVersion, Span, Text,
};

use crate::State;

/// One node's coming or going rewrites only a sixteenth of the names.
const SHARDS: usize = 16;

#[derive(Default)]
struct Shard {
    last_heard: BTreeMap<NodeName, Duration>,
    /// The stored summary that is known to list exactly these nodes.
    matches: Option<ResourceVersion>,
}

/// Times are readings of a monotonic clock.
pub struct Hearing {
    server: Text,
    base_ttl: Duration,
    shards: [Shard; SHARDS],
}

impl Hearing {
    /// `server` is the name of this server's Member.
    pub fn new(server: &str, base_ttl: Duration) -> Self {
        Self { server: server.into(), base_ttl, shards: Default::default() }
    }

    /// The base up to 1,000 nodes, then rising evenly to two and a half times that at 10,000.
    pub fn ttl(&self, state: &State) -> Duration {
        let extra_nodes = state.count(Kind::Node).clamp(1000, 10_000) - 1000;
        let milliseconds = self.base_ttl.as_millis() as f64 * (1.0 + 1.5 * extra_nodes as f64 / 9000.0);
        Duration::from_millis(milliseconds as u64)
    }

    /// Four heartbeats fit in a TTL, so one that is lost does not even change a summary.
    pub fn reply(&self, state: &State) -> HeartbeatReply {
        let ttl = self.ttl(state);
        HeartbeatReply { ttl: Span(ttl), interval: Span(Duration::from_millis(ttl.as_millis() as u64 / 4)) }
    }

    /// Returns whether the node is new to this server, so that a summary is due.
    pub fn hear(&mut self, node: NodeName, now: Duration) -> bool {
        let hash = node.bytes().fold(0_usize, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        let shard = &mut self.shards[hash % SHARDS];
        let is_new = shard.last_heard.insert(node, now).is_none();
        if is_new {
            shard.matches = None;
        }
        is_new
    }

    /// Forgets nodes not heard for half the TTL, and returns the writes that bring the stored summaries up to date.
    pub fn summarize(&mut self, state: &State, now: Duration) -> Vec<Write> {
        let window = self.ttl(state) / 2;
        let mut writes = Vec::new();
        for (index, shard) in self.shards.iter_mut().enumerate() {
            let before = shard.last_heard.len();
            shard.last_heard.retain(|_, heard| now.saturating_sub(*heard) <= window);
            let key = ObjectKey::global(&format!("{}.{index}", self.server));
            let stored_version = state.get(Kind::HeartbeatSummary, &key).map(|entry| entry.version).unwrap_or_default();
            if shard.last_heard.len() == before && shard.matches == Some(stored_version) {
                continue;
            }
            let nodes: BTreeSet<_> = shard.last_heard.keys().cloned().collect();
            let stored = state.object::<HeartbeatSummary>(&key);
            let is_current = stored.as_ref().map_or(nodes.is_empty(), |stored| stored.spec.nodes == nodes);
            shard.matches = is_current.then_some(stored_version);
            let spec = HeartbeatSummarySpec { server: self.server.clone(), nodes };
            match stored {
                _ if is_current => {}
                Some(stored) => writes.push(Write::update(&HeartbeatSummary { spec, ..stored })),
                None => writes.push(Write::create(&HeartbeatSummary {
                    metadata: ObjectMeta::named(key),
                    spec,
                    ..Default::default()
                })),
            }
        }
        writes
    }
}
