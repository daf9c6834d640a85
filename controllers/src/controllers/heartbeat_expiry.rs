//! Decides which nodes have fallen silent, and whether that can be believed.
//!
//! An API server vouches for a node for half a TTL after hearing it. A node for which no live server has vouched
//! during the other half is silent, provided that the control plane was healthy all the while.

mod table;
#[cfg(test)]
mod tests;

use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{Cluster, ControllerName, Kind, Liveness, Node, ObjectKey};

use self::table::HeartbeatTable;
use crate::clock::HealthyWindow;
use crate::controller::{Change, Context, Controller, Decision};
use crate::queue::{Queue, Subject};

/// How long the work of nodes that fell silent together stays where it is.
const MASS_SILENCE_GRACE: Duration = Duration::from_secs(30);
/// After that, a hundredth of the nodes, and at least one, are given up at this interval.
const RELEASE_INTERVAL: Duration = Duration::from_secs(1);
/// For an agent that was stopped cleanly, so that it can be upgraded without moving anything.
const STOPPED_AGENT_GRACE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct HeartbeatExpiry {
    table: HeartbeatTable,
    /// No node is given up until a whole TTL after this.
    fresh_start: Duration,
    /// Since when most nodes have been missing.
    mass_silence_since: Option<Duration>,
    next_release: Duration,
    /// Until this time, a server may have heard nodes that it has not been able to report.
    doubt_until: Duration,
    /// When a node last came back after a restore. The others get a whole TTL from then.
    last_return: Duration,
}

impl Controller for HeartbeatExpiry {
    fn on_change(&mut self, change: &Change, queue: &mut Queue) {
        // A renewal of a lease counts too: it is what moves the healthy window forward.
        if self.table.on_change(change) || change.object.kind() == Kind::Lease {
            queue.add((Kind::Cluster, ObjectKey::global(Cluster::NAME)), change.now);
        }
    }

    fn reconcile(&mut self, _: &Subject, context: &mut Context) -> Decision {
        let cache = context.cache;
        let window = context.healthy_window;
        let now = context.clock.monotonic;
        // Once such a server is given up, its agents need one more heartbeat to find another.
        if self.table.has_overdue_server(window.until) {
            self.doubt_until = now + self.table.ttl * 3 / 8;
        }
        self.table.forget_stale_servers(cache, window.until, now);

        let mut decision = Decision::default();
        for node in self.table.newly_heard().filter_map(|name| cache.node(name)) {
            if node.is_unconfirmed() {
                self.last_return = now;
            }
            decision.write(set_liveness(node, Liveness::Heard, String::new(), context));
        }

        let missing: Vec<_> = self
            .table
            .missing()
            .filter_map(|(name, since)| {
                Some(Missing {
                    node: cache.node(name)?,
                    since,
                })
            })
            .collect();
        let counts = Counts {
            heard: self.table.heard_count(),
            unexpected: missing
                .iter()
                .filter(|one| !one.node.status.agent_stopped && !one.node.is_unconfirmed())
                .count(),
        };
        self.track_mass_silence(counts, window, now);
        self.expire(&missing, counts, context, &mut decision);
        decision
    }
}

/// A node that is not given up, and for which no server vouches.
struct Missing<'a> {
    node: &'a Node,
    since: Duration,
}

#[derive(Clone, Copy)]
struct Counts {
    heard: usize,
    /// Missing, though its agent was not stopped, and it has been heard since any restore.
    unexpected: usize,
}

impl Counts {
    fn is_mass_silence(self) -> bool {
        self.unexpected > 1 && self.unexpected > self.heard
    }
}

impl HeartbeatExpiry {
    fn is_in_grace(&self, window: HealthyWindow) -> bool {
        self.mass_silence_since
            .is_some_and(|since| window.until < since + self.table.ttl + MASS_SILENCE_GRACE)
    }

    fn track_mass_silence(&mut self, counts: Counts, window: HealthyWindow, now: Duration) {
        // Nodes come back one by one after an outage, so the first to return buys the rest a fresh TTL.
        if counts.heard == 0 || (self.is_in_grace(window) && !counts.is_mass_silence()) {
            self.fresh_start = now;
        }
        self.fresh_start = self.fresh_start.max(window.since);
        self.mass_silence_since = counts
            .is_mass_silence()
            .then(|| self.mass_silence_since.unwrap_or(now).max(self.fresh_start));
    }

    fn timeout(&self, node: &Node) -> Duration {
        if node.status.agent_stopped {
            self.table.ttl.max(STOPPED_AGENT_GRACE)
        } else {
            self.table.ttl
        }
    }

    /// When the node counts as silent, if no time before `start` counts against it.
    fn deadline(&self, missing: &Missing, start: Duration) -> Duration {
        let ttl = self.table.ttl;
        let timeout = self.timeout(missing.node);
        let earliest = (missing.since + timeout - ttl / 2).max(start + timeout);
        // Bounded, or a server in a crash loop would keep dead nodes alive.
        self.doubt_until.clamp(earliest, earliest + ttl)
    }

    fn expire(&mut self, missing: &[Missing], counts: Counts, context: &mut Context, decision: &mut Decision) {
        let window = context.healthy_window;
        let now = context.clock.monotonic;
        let may_release = now >= self.next_release && !self.is_in_grace(window);
        let mut releases = if may_release {
            ((counts.heard + missing.len()) / 100).max(1)
        } else {
            0
        };
        let mut is_announced = missing
            .iter()
            .any(|one| one.node.liveness() == Liveness::Held && !one.node.is_unconfirmed());
        let may_be_our_fault = counts.heard == 0 || counts.is_mass_silence();
        for one in missing {
            let node = one.node;
            let deadline = self.deadline(one, self.fresh_start);
            let is_due = window.until >= deadline;
            if !is_due {
                decision.renew_lease_at = Some(decision.renew_lease_at.map_or(deadline, |sooner| sooner.min(deadline)));
            }
            match node.liveness() {
                Liveness::Heard if may_be_our_fault && window.until >= self.deadline(one, window.since) => {
                    let message = "silent, but the fault may not be the node's".into();
                    let mut writes = vec![set_liveness(node, Liveness::Held, message, context)];
                    if !is_announced {
                        is_announced = true;
                        writes.push(context.warning(
                            ControllerName::HeartbeatExpiry,
                            node,
                            "ReplacementsHeld",
                            held_message(counts),
                        ));
                    }
                    decision.transactions.push(writes);
                }
                Liveness::Heard if is_due => {
                    let message = format!("no heartbeat for {}s", self.timeout(node).as_secs());
                    decision.write(set_liveness(node, Liveness::Expired, message, context));
                }
                // It did not fall silent with the others: it may have been gone ever since the snapshot.
                Liveness::Held if node.is_unconfirmed() => {
                    let deadline = self.deadline(one, self.fresh_start.max(self.last_return));
                    if window.until >= deadline {
                        decision.write(set_liveness(
                            node,
                            Liveness::Expired,
                            "not heard since the restore".into(),
                            context,
                        ));
                    }
                }
                Liveness::Held if releases > 0 && is_due => {
                    releases -= 1;
                    self.next_release = now + RELEASE_INTERVAL;
                    let message = "still silent after its work was held".into();
                    decision.write(set_liveness(node, Liveness::Expired, message, context));
                }
                _ => {}
            }
        }
    }
}

fn set_liveness(node: &Node, liveness: Liveness, message: String, context: &Context) -> Write {
    let mut node = node.clone();
    node.set_liveness(liveness, message, context.clock.wall);
    Write::update_status(&node)
}

fn held_message(
    Counts {
        heard,
        unexpected: silent,
    }: Counts,
) -> String {
    match heard {
        0 => "no node is heard at all; no work is given up until one is".into(),
        _ => format!(
            "{silent} of {} nodes fell silent together; replacements wait {}s, then go on slowly",
            heard + silent,
            MASS_SILENCE_GRACE.as_secs()
        ),
    }
}
