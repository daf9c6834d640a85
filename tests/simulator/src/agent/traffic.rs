//! An allocation's steps on the service network: before a start, once it runs, and before a stop.

use std::collections::BTreeSet;
use std::time::Duration;

use orch_agent_core::{Event, LONGEST_OPENING, NODES_PATIENCE, Workload};
use orch_api::{NodeName, Uid, V0_1};

use super::release::Release;
use super::services::Surroundings;
use crate::clock::{NEVER, TICK, seconds};
use crate::host::{Guest, Host};
use crate::situation::Situation;

/// How long a start waits to be told of its services, before it goes on with what the node knows.
pub(super) const NEWS_PATIENCE: Duration = seconds(3);

/// Returns whether a task may start. The first call settles whether its allocation gets an address.
pub(super) fn admit(workload: &Workload, is_patient: bool, around: &mut Surroundings) -> Result<bool, String> {
    let host = &mut *around.host;
    let group = workload.group();
    let namespace = &workload.assignment.key.namespace;
    let is_open = host.plan.is_networked() && *around.services.table.cluster_version() != V0_1;
    if host.plan.is_networked() {
        let has_address = host.address_of(workload.uid()).is_some();
        let guest = host.guests.entry(workload.uid()).or_insert_with(|| Guest {
            namespace: namespace.clone(),
            wants_address: group.has_own_address(),
        });
        guest.wants_address &= is_open || has_address;
        let wants_address = guest.wants_address;
        host.hand_out_addresses();
        let lacks_router = host.wants_router() && !host.has_router();
        let is_informed = !is_open || (!lacks_router && host.directory().covers(namespace));
        if (wants_address && lacks_router) || (is_patient && !is_informed) {
            return Ok(false);
        }
    }
    if group.needs_service_network() && host.address_of(workload.uid()).is_none() {
        return Err("the node is not on the service network".into());
    }
    Ok(true)
}

/// Waits for a main task to open its ports.
pub(super) struct Opening {
    gives_up_at: Duration,
}

impl Opening {
    pub(super) fn new(now: Duration) -> Self {
        Self {
            gives_up_at: now + LONGEST_OPENING,
        }
    }

    /// Returns when it is due again.
    pub(super) fn poll(&self, allocation: Uid, events: &mut Vec<Event>, around: &Surroundings) -> Duration {
        let now = around.environment.now;
        let mut living = around.host.kernel.living();
        let listens = living.any(|one| one.run.allocation() == allocation && one.run.is_main() && one.listens(now));
        if !listens && now < self.gives_up_at {
            return now + 2 * TICK;
        }
        events.push(Event::Listening);
        NEVER
    }
}

/// A drain's question to the nodes, which the world answers between two ticks.
#[derive(Default)]
pub(super) struct Inquiry {
    /// The peers that have said that they send it nothing. None is asked twice.
    released_by: BTreeSet<NodeName>,
    is_answered: bool,
}

impl Inquiry {
    /// `answering` are the machines whose agents this one can reach.
    pub(super) fn ask(&mut self, allocation: Uid, own: &Host, answering: &[&Host]) {
        let is_sending = |host: &Host| {
            let member = host.directory().member(allocation);
            member.is_some_and(|member| !member.offers.is_empty())
        };
        if is_sending(own) {
            return;
        }
        self.is_answered = true;
        for (node, peer) in own.directory().peers().filter(|(_, peer)| !peer.is_silent) {
            let is_peer = |host: &&&Host| host.subnet() == Some(peer.subnet) && host.has_router();
            if answering.iter().find(is_peer).is_some_and(|host| !is_sending(host)) {
                self.released_by.insert(node.clone());
            }
            self.is_answered &= self.released_by.contains(node);
        }
    }
}

/// Waits for the proxies and the nodes to stop sending to an allocation, and then for its open connections.
pub(super) struct Draining {
    nodes_until: Duration,
    connections: Duration,
    ends_at: Option<Duration>,
}

impl Draining {
    pub(super) fn new(workload: &Workload, patience: Duration, around: &mut Surroundings) -> Self {
        let allocation = workload.uid();
        if workload.group().is_behind_proxy() {
            let release = Release::new(workload, around.environment.now);
            around.services.releases.insert(allocation, release);
        } else {
            around.services.inquiries.insert(allocation, Inquiry::default());
        }
        // One allocation in four has a pool's connections, which never end.
        let has_pool = allocation.short().ends_with(['0', '1', '2', '3']);
        Self {
            nodes_until: around.environment.now + NODES_PATIENCE,
            connections: if has_pool { patience } else { Duration::ZERO },
            ends_at: None,
        }
    }

    /// Returns when it is due again.
    pub(super) fn poll(&mut self, allocation: Uid, events: &mut Vec<Event>, around: &mut Surroundings) -> Duration {
        let now = around.environment.now;
        if let Some(release) = around.services.releases.get(&allocation) {
            if now < release.ends_at {
                return now + TICK;
            }
            around.services.releases.remove(&allocation);
            if around.host.attachment(allocation).is_some() {
                around.services.inquiries.insert(allocation, Inquiry::default());
                self.nodes_until = now + NODES_PATIENCE;
            } else {
                self.ends_at = Some(now);
            }
        }
        if self.ends_at.is_none() {
            let inquiries = &mut around.services.inquiries;
            if !inquiries.get(&allocation).is_some_and(|it| it.is_answered) {
                if now < self.nodes_until {
                    return now + TICK;
                }
                around.environment.reach(Situation::NodeIsNotWaitedFor);
            }
            inquiries.remove(&allocation);
        }
        let ends_at = *self.ends_at.get_or_insert(now + self.connections);
        if now < ends_at {
            return ends_at;
        }
        events.push(Event::Drained);
        NEVER
    }
}
