//! The heartbeats that one API server has heard, and the summaries that it stores of them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::wire::{HeartbeatReply, Write};
use orch_api::{
    Cluster, ControllerName, HeartbeatSummary, HeartbeatSummarySpec, Kind, NodeName, ObjectKey, ObjectMeta,
    ResourceVersion, Span, Text, Uid,
};
use orch_state::State;

/// One node's coming or going rewrites only a sixteenth of the names.
const SHARDS: usize = 16;
/// A longer TTL does not slow heartbeats further, so that lowering it again catches no agent asleep.
const SLOWEST_PACE_TTL: Duration = Duration::from_secs(8);
/// An agent that is refused a name asks again well within this.
const LONGEST_CLAIM_GAP: Duration = Duration::from_secs(5);
/// An agent that keeps asking for a name that is taken makes an event this often.
const REFUSAL_EVENT_INTERVAL: Duration = Duration::from_secs(600);

/// Longer than a standby takes to get a lease.
const LONGEST_LEASE_GAP: Duration = Duration::from_secs(4);
/// It takes both to replace an allocation that has failed.
const REPLACERS: [ControllerName; 2] = [ControllerName::Scheduler, ControllerName::Rescheduler];

#[derive(Default)]
struct Shard {
    last_heard: BTreeMap<NodeName, Duration>,
    /// The stored summary that is known to list exactly these nodes.
    matches: Option<ResourceVersion>,
}

struct NameRequests {
    first_at: Duration,
    last_at: Duration,
}

#[derive(Clone, Copy)]
struct Renewal {
    version: ResourceVersion,
    seen_at: Duration,
}

/// Times are readings of a monotonic clock.
pub struct HeartbeatTracker {
    server: Text,
    base_ttl: Duration,
    shards: [Shard; SHARDS],
    /// Names of held nodes that another agent keeps asking for.
    claims: BTreeMap<NodeName, NameRequests>,
    /// When a refusal of each name was last made known.
    refusals: BTreeMap<NodeName, Duration>,
    /// The last restore that this server knows of.
    restore: Option<Uid>,
    /// For the lease of each of the `REPLACERS`, its last renewal.
    renewals: [Option<Renewal>; 2],
}

impl HeartbeatTracker {
    /// `server` is the name of this server's Member.
    pub fn new(server: &str, base_ttl: Duration) -> Self {
        Self {
            server: server.into(),
            base_ttl,
            shards: Default::default(),
            claims: BTreeMap::new(),
            refusals: BTreeMap::new(),
            restore: None,
            renewals: [None; 2],
        }
    }

    /// The base up to 1,000 nodes, then rising evenly to two and a half times that at 10,000.
    pub fn ttl(&self, state: &State) -> Duration {
        grown(self.base_ttl, state)
    }

    /// At least four heartbeats fit in a TTL, so one that is lost does not even change a summary.
    pub fn reply(&self, state: &State) -> HeartbeatReply {
        HeartbeatReply {
            credential_is_outdated: false,
            ttl: Span(self.ttl(state)),
            interval: Span(grown(self.base_ttl.min(SLOWEST_PACE_TTL) / 4, state)),
            location_is_unrecorded: false,
            controllers_are_away: false,
        }
    }

    /// Whether a lease has gone unrenewed that it takes to replace an allocation.
    pub fn are_controllers_away(&mut self, state: &State, now: Duration) -> bool {
        for (name, renewal) in REPLACERS.iter().zip(&mut self.renewals) {
            let version = state
                .get(Kind::Lease, &ObjectKey::global(name.as_str()))
                .map(|lease| lease.version);
            if version != renewal.map(|last| last.version) {
                *renewal = version.map(|version| Renewal { version, seen_at: now });
            }
        }
        self.renewals
            .iter()
            .any(|renewal| renewal.is_none_or(|last| now > last.seen_at + LONGEST_LEASE_GAP))
    }

    /// Returns whether a newcomer has been getting through for a whole TTL, in which the name's holder has not.
    pub(crate) fn claim(&mut self, node: NodeName, state: &State, now: Duration) -> bool {
        let ttl = self.ttl(state);
        self.claims
            .retain(|_, requests| now <= requests.last_at + LONGEST_CLAIM_GAP);
        let requests = self.claims.entry(node).or_insert(NameRequests {
            first_at: now,
            last_at: now,
        });
        requests.last_at = now;
        now >= requests.first_at + ttl
    }

    /// Notes that an agent was refused this name. Returns whether that is worth an event.
    pub fn note_refusal(&mut self, node: NodeName, now: Duration) -> bool {
        self.refusals.retain(|_, told| now < *told + REFUSAL_EVENT_INTERVAL);
        let is_news = !self.refusals.contains_key(&node);
        self.refusals.entry(node).or_insert(now);
        is_news
    }

    /// Returns whether the node is new to this server, so that a summary is due.
    pub fn hear(&mut self, node: NodeName, now: Duration) -> bool {
        let hash = node
            .bytes()
            .fold(0_usize, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        let shard = &mut self.shards[hash % SHARDS];
        let is_new = shard.last_heard.insert(node, now).is_none();
        if is_new {
            shard.matches = None;
        }
        is_new
    }

    /// Forgets nodes not heard for half the TTL, and returns the writes that bring the stored summaries up to date.
    pub fn summarize(&mut self, state: &State, now: Duration) -> Vec<Write> {
        // After a restore a name may stand for another node, for which what was heard before must not vouch.
        let restore = state
            .object::<Cluster>(&Cluster::key())
            .and_then(|cluster| Some(cluster.status.restore?.id));
        if std::mem::replace(&mut self.restore, restore) != restore {
            self.shards = Default::default();
        }
        // So that a renewal is dated closely, however rare heartbeats are.
        self.are_controllers_away(state, now);
        let window = self.ttl(state) / 2;
        let mut writes = Vec::new();
        for (index, shard) in self.shards.iter_mut().enumerate() {
            let before = shard.last_heard.len();
            shard.last_heard.retain(|_, heard| now.saturating_sub(*heard) <= window);
            let key = ObjectKey::global(&format!("{}.{index}", self.server));
            let stored_version = state
                .get(Kind::HeartbeatSummary, &key)
                .map(|entry| entry.version)
                .unwrap_or_default();
            if shard.last_heard.len() == before && shard.matches == Some(stored_version) {
                continue;
            }
            let nodes: BTreeSet<_> = shard.last_heard.keys().cloned().collect();
            let stored = state.object::<HeartbeatSummary>(&key);
            let is_current = stored
                .as_ref()
                .map_or(nodes.is_empty(), |stored| stored.spec.nodes == nodes);
            shard.matches = is_current.then_some(stored_version);
            let spec = HeartbeatSummarySpec {
                server: self.server.clone(),
                nodes,
            };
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

fn grown(base: Duration, state: &State) -> Duration {
    let extra_nodes = state.count(Kind::Node).clamp(1000, 10_000) - 1000;
    Duration::from_millis((base.as_millis() as f64 * (1.0 + 1.5 * extra_nodes as f64 / 9000.0)) as u64)
}
