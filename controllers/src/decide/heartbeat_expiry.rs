//! Decides which nodes have fallen silent, and whether that can be believed.
//!
//! An API server vouches for a node for half a TTL after hearing it. A node for which no live server has vouched
//! during the other half is silent, provided that the control plane was listening all the while.

mod roll;

use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{Cluster, ControllerName, Kind, Liveness, Node, ObjectKey};

use self::roll::Roll;
use super::{Controller, Decision, Notice, Pass};
use crate::engine::{Queue, Subject};

/// How long the work of nodes that fell silent together stays where it is.
const HOLD: Duration = Duration::from_secs(30);
/// After that, a hundredth of the nodes, and at least one, are given up at this interval.
const RELEASE_INTERVAL: Duration = Duration::from_secs(1);
/// For an agent that said goodbye, so that it can be upgraded without moving anything.
const STOPPED_AGENT_GRACE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct HeartbeatExpiry {
    roll: Roll,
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
    fn notice(&mut self, notice: &Notice, queue: &mut Queue) {
        // A renewal of a lease counts too: it is what moves `listening` forward.
        if self.roll.notice(notice) || notice.object.kind() == Kind::Lease {
            queue.add((Kind::Cluster, ObjectKey::global(Cluster::NAME)), notice.now);
        }
    }

    fn decide(&mut self, _: &Subject, pass: &mut Pass) -> Decision {
        let (world, listening, now) = (pass.world, pass.listening, pass.clock.monotonic);
        let ttl = self.roll.ttl;
        // Once such a server is given up, its agents need one more heartbeat to find another.
        if self.roll.has_overdue_server(listening.until) {
            self.doubt_until = now + ttl * 3 / 8;
        }
        self.roll.forget_stale_servers(world, listening.until, now);
        let mut decision = Decision::default();
        for node in self.roll.newly_heard().filter_map(|name| world.node(name)) {
            if node.is_unconfirmed() {
                self.last_return = now;
            }
            decision.write(verdict(node, Liveness::Heard, String::new(), pass));
        }

        let missing: Vec<_> =
            self.roll.missing().filter_map(|(name, since)| Some((world.node(name)?, since))).collect();
        let unexpected =
            missing.iter().filter(|(node, _)| !node.status.agent_stopped && !node.is_unconfirmed()).count();
        let heard = self.roll.heard_count();
        let is_mass_silence = unexpected > 1 && unexpected > heard;
        let was_holding = self.mass_silence_since.is_some_and(|since| listening.until < since + ttl + HOLD);
        // Nodes come back one by one after an outage, so the first to return buys the rest a fresh TTL.
        if heard == 0 || (was_holding && !is_mass_silence) {
            self.fresh_start = now;
        }
        self.fresh_start = self.fresh_start.max(listening.since);
        self.mass_silence_since = is_mass_silence.then(|| self.mass_silence_since.unwrap_or(now).max(self.fresh_start));
        let hold_is_over = self.mass_silence_since.is_none_or(|since| listening.until >= since + ttl + HOLD);

        let mut releases = if now >= self.next_release { ((heard + missing.len()) / 100).max(1) } else { 0 };
        let mut announced = missing.iter().any(|(node, _)| node.liveness() == Liveness::Held && !node.is_unconfirmed());
        for (node, missing_since) in missing {
            let patience = if node.status.agent_stopped { ttl.max(STOPPED_AGENT_GRACE) } else { ttl };
            let deadline = |start: Duration| {
                let earliest = (missing_since + patience - ttl / 2).max(start + patience);
                // Bounded, or a server in a crash loop would keep dead nodes alive.
                self.doubt_until.clamp(earliest, earliest + ttl)
            };
            let is_silent_after = |start| listening.until >= deadline(start);
            let pending = Some(deadline(self.fresh_start)).filter(|deadline| *deadline > listening.until);
            decision.listen_until = decision.listen_until.into_iter().chain(pending).min();
            match node.liveness() {
                Liveness::Heard if (heard == 0 || is_mass_silence) && is_silent_after(listening.since) => {
                    let mut writes =
                        vec![verdict(node, Liveness::Held, "silent, but the fault may not be the node's".into(), pass)];
                    if !std::mem::replace(&mut announced, true) {
                        writes.push(pass.warning(
                            ControllerName::HeartbeatExpiry,
                            node,
                            "ReplacementsHeld",
                            hold_message(heard, unexpected),
                        ));
                    }
                    decision.transactions.push(writes);
                }
                Liveness::Heard if is_silent_after(self.fresh_start) => {
                    decision.write(verdict(
                        node,
                        Liveness::Expired,
                        format!("no heartbeat for {}s", patience.as_secs()),
                        pass,
                    ));
                }
                // It did not fall silent with the others: it may have been gone ever since the snapshot.
                Liveness::Held if node.is_unconfirmed() => {
                    let is_due = is_silent_after(self.fresh_start.max(self.last_return));
                    let expiry = || vec![verdict(node, Liveness::Expired, "not heard since the restore".into(), pass)];
                    decision.transactions.extend(is_due.then(expiry));
                }
                Liveness::Held if releases > 0 && hold_is_over && is_silent_after(self.fresh_start) => {
                    releases -= 1;
                    self.next_release = now + RELEASE_INTERVAL;
                    decision.write(verdict(
                        node,
                        Liveness::Expired,
                        "still silent after its work was held".into(),
                        pass,
                    ));
                }
                _ => {}
            }
        }
        decision
    }
}

fn verdict(node: &Node, liveness: Liveness, message: String, pass: &Pass) -> Write {
    let mut node = node.clone();
    node.set_liveness(liveness, message, pass.clock.wall);
    Write::update_status(&node)
}

fn hold_message(heard: usize, silent: usize) -> String {
    match heard {
        0 => "no node is heard at all; no work is given up until one is".into(),
        _ => format!(
            "{silent} of {} nodes fell silent together; replacements wait {}s, then go on slowly",
            heard + silent,
            HOLD.as_secs()
        ),
    }
}

#[cfg(test)]
mod tests;
