//! Which API servers vouch for which nodes, kept up to date one change at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::{HeartbeatSummary, Liveness, Member, Node, NodeName, Object, Text};

use crate::cache::Cache;
use crate::controller::Change;

/// A server writes at least once a second.
const OVERDUE_AFTER: Duration = Duration::from_millis(1750);
/// One that has lost the store takes heartbeats until it finds out, which is up to this long after its last write.
const HEARS_ON_FOR: Duration = Duration::from_secs(3);

pub(super) struct HeartbeatTable {
    /// The longest that any server gives out.
    pub(super) ttl: Duration,
    /// When each live server last wrote. One that has not written in this term may be long dead, and is not here.
    servers: BTreeMap<Text, Duration>,
    /// The summaries of live servers, by server and name.
    counted: BTreeMap<(Text, Text), BTreeSet<NodeName>>,
    /// How many of those list each node.
    vouchers: BTreeMap<NodeName, usize>,
    heard: BTreeSet<NodeName>,
    /// Of those heard, the ones whose Node does not say so yet.
    newly_heard: BTreeSet<NodeName>,
    /// Nodes not given up for which nobody vouches, and since when.
    missing: BTreeMap<NodeName, Duration>,
}

impl Default for HeartbeatTable {
    fn default() -> Self {
        Self {
            ttl: Duration::from_secs(8),
            servers: BTreeMap::new(),
            counted: BTreeMap::new(),
            vouchers: BTreeMap::new(),
            heard: BTreeSet::new(),
            newly_heard: BTreeSet::new(),
            missing: BTreeMap::new(),
        }
    }
}

impl HeartbeatTable {
    /// Returns whether the change concerns it.
    pub(super) fn on_change(
        &mut self,
        &Change {
            cache,
            object,
            old,
            is_initial,
            now,
        }: &Change,
    ) -> bool {
        let exists = cache.object(object.kind(), &object.metadata().key()).is_some();
        match object {
            Object::Node(node) => {
                // An agent says that it is back before its first heartbeat is stored, and that ends its leave.
                if matches!(old, Some(Object::Node(old)) if old.status.agent_stopped && !node.status.agent_stopped) {
                    self.missing.remove(&node.name());
                }
                self.classify(&node.name(), cache, now);
            }
            Object::Member(member) if member.is_api_server() && exists => {
                let members = cache.all::<Member>();
                self.ttl = members
                    .filter_map(|member| member.spec.heartbeat_ttl)
                    .max()
                    .map_or(self.ttl, |ttl| ttl.0);
                if !is_initial {
                    self.server_wrote(&member.metadata.name, cache, now);
                }
            }
            Object::HeartbeatSummary(summary) if !is_initial => {
                if exists {
                    self.server_wrote(&summary.spec.server, cache, now);
                }
                let nodes = if exists {
                    summary.spec.nodes.clone()
                } else {
                    BTreeSet::new()
                };
                self.count(
                    (summary.spec.server.clone(), summary.metadata.name.clone()),
                    nodes,
                    cache,
                    now,
                );
            }
            _ => return false,
        }
        true
    }

    fn server_wrote(&mut self, server: &Text, cache: &Cache, now: Duration) {
        if self.servers.insert(server.clone(), now).is_none() {
            let summaries = cache.all::<HeartbeatSummary>();
            for summary in summaries.filter(|summary| summary.spec.server == server) {
                self.count(
                    (server.clone(), summary.metadata.name.clone()),
                    summary.spec.nodes.clone(),
                    cache,
                    now,
                );
            }
        }
    }

    pub(super) fn has_overdue_server(&self, healthy_until: Duration) -> bool {
        self.servers
            .values()
            .any(|wrote_at| healthy_until > *wrote_at + OVERDUE_AFTER)
    }

    /// A server that has stopped writing vouches for as long as its last heartbeats would have.
    pub(super) fn forget_stale_servers(&mut self, cache: &Cache, healthy_until: Duration, now: Duration) {
        let window = self.ttl / 2;
        self.servers.retain(|_, wrote_at| healthy_until <= *wrote_at + window);
        let stale: Vec<_> = self
            .counted
            .keys()
            .filter(|(server, _)| !self.servers.contains_key(server))
            .cloned()
            .collect();
        for summary in stale {
            self.count(summary, BTreeSet::new(), cache, now + HEARS_ON_FOR);
        }
    }

    fn count(&mut self, summary: (Text, Text), nodes: BTreeSet<NodeName>, cache: &Cache, now: Duration) {
        let before = self.counted.remove(&summary).unwrap_or_default();
        for node in before.symmetric_difference(&nodes) {
            let vouchers = self.vouchers.remove(node).unwrap_or(0);
            let vouchers = if nodes.contains(node) {
                vouchers + 1
            } else {
                vouchers.saturating_sub(1)
            };
            if vouchers > 0 {
                self.vouchers.insert(node.clone(), vouchers);
            }
            self.classify(node, cache, now);
        }
        if !nodes.is_empty() {
            self.counted.insert(summary, nodes);
        }
    }

    fn classify(&mut self, name: &NodeName, cache: &Cache, now: Duration) {
        self.heard.remove(name);
        self.newly_heard.remove(name);
        let missing_since = self.missing.remove(name).unwrap_or(now);
        match (cache.node(name).map(Node::liveness), self.vouchers.contains_key(name)) {
            (Some(liveness), true) => {
                self.heard.insert(name.clone());
                if liveness != Liveness::Heard {
                    self.newly_heard.insert(name.clone());
                }
            }
            (Some(Liveness::Heard | Liveness::Held), false) => {
                self.missing.insert(name.clone(), missing_since);
            }
            _ => {}
        }
    }

    pub(super) fn heard_count(&self) -> usize {
        self.heard.len()
    }

    pub(super) fn newly_heard(&self) -> impl Iterator<Item = &NodeName> {
        self.newly_heard.iter()
    }

    pub(super) fn missing(&self) -> impl Iterator<Item = (&NodeName, Duration)> {
        self.missing.iter().map(|(name, since)| (name, *since))
    }
}
