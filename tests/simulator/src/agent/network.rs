//! Follows the service network into the node's directory, and keeps the node's Subnet true.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use orch_agent_core::network::Addresses;
use orch_api::wire::Batch;
use orch_api::wire::network::{Claim, Peer};
use orch_api::{Cidr, Identity, ObjectKey, V0_2};
use orch_authorization::check_credential;
use orch_topology::claim_subnet;

use super::services::Surroundings;
use super::session::Session;
use crate::clock::{TICK, milliseconds};
use crate::control_plane::{ControlPlane, Stream, Ticket};
use crate::situation::Situation;
use crate::story::Detail;

/// By machine, how long news of services may take. Were it the same on all, no drain would have anything to wait for.
const LAGS: [Duration; 4] = [milliseconds(200), milliseconds(500), TICK, milliseconds(350)];
const RETRY: Duration = milliseconds(200);

/// An agent's way to one server, just now.
pub(super) struct Contact<'a> {
    pub(super) server: usize,
    pub(super) session: &'a Session,
    pub(super) location: &'a str,
    pub(super) can_speak: bool,
}

impl Contact<'_> {
    /// Whether the server would take a new request.
    fn is_heeded(&self, plane: &ControlPlane, around: &Surroundings) -> bool {
        let server = &plane.servers[self.server];
        let node = ObjectKey::global(&around.host.plan.node);
        self.can_speak
            && server.is_current(&plane.store, around.environment.now)
            && check_credential(&server.state, &self.session.identity).is_ok()
            && server.state.check_agent_location(&node, self.location).is_ok()
    }
}

/// It lasts for one session.
#[derive(Default)]
pub(super) struct Follower {
    /// The latest time throughout which it had a stream from a server that was current.
    pub(super) followed: Range<Duration>,
    stream: Option<(usize, Stream)>,
    reads_at: Duration,
    /// What it held and what the cluster showed, when it last claimed with success.
    answered: Option<(Option<Cidr>, Option<Peer>)>,
    awaited: Option<Ticket>,
    /// The answer to the claim that is on its way.
    offered: Cidr,
    claims_at: Duration,
}

impl Follower {
    /// For an agent that can hear.
    pub(super) fn step(&mut self, contact: &Contact, plane: &mut ControlPlane, around: &mut Surroundings) {
        if around.host.plan.is_networked() && *around.services.table.cluster_version() >= V0_2 {
            self.listen(contact, plane, around);
            self.claim(contact, plane, around);
        }
    }

    fn listen(&mut self, contact: &Contact, plane: &mut ControlPlane, around: &mut Surroundings) {
        let now = around.environment.now;
        let node = &around.host.plan.node;
        let followers = &plane.servers[contact.server].followers;
        self.stream
            .take_if(|(server, stream)| *server != contact.server || !followers.is_open(node, *stream));
        if self.stream.is_none() && !contact.is_heeded(plane, around) {
            return;
        }
        let server = &mut plane.servers[contact.server];
        self.stream
            .get_or_insert_with(|| (contact.server, server.followers.open(&server.state, node)));
        if server.is_current(&plane.store, now) {
            let is_unbroken = self.followed.end + TICK == now;
            self.followed = if is_unbroken { self.followed.start } else { now }..now;
        }
        if now < self.reads_at {
            return;
        }
        if let Some(update) = server.followers.take_update(node) {
            if check_credential(&server.state, &contact.session.identity).is_err() {
                self.stream = None;
                return;
            }
            let directory = &mut around.host.folder.network.directory;
            directory.apply(update, contact.session.credential.cluster_id, |_| false);
        }
        if around.host.directory().has_services() {
            self.reads_at = now + LAGS[around.host.number % LAGS.len()];
        }
    }

    fn claim(&mut self, contact: &Contact, plane: &mut ControlPlane, around: &mut Surroundings) {
        let now = around.environment.now;
        match plane.network.answer(&mut self.awaited, now) {
            Some(Ok(reply)) if reply.failures.iter().all(Option::is_none) => take_subnet(self.offered, around),
            Some(_) => self.answered = None,
            None => {}
        }
        let host = &*around.host;
        if self.awaited.is_some() || now < self.claims_at || !host.wants_router() {
            return;
        }
        self.claims_at = now + RETRY;
        let endpoint = SocketAddr::from(([10, 0, 0, host.number as u8 + 1], 51820));
        let held = host.subnet();
        let shown = host.directory().peer(&host.plan.node);
        if shown.is_some_and(|it| (Some(it.subnet), it.endpoint) == (held, endpoint)) {
            self.answered = None;
            return;
        }
        let asked = Some((held, shown.cloned()));
        if self.answered == asked || host.directory().settings().is_none() || !contact.is_heeded(plane, around) {
            return;
        }
        let claim = Claim {
            held,
            endpoint,
            public_key: format!("{:043}=", host.number),
        };
        let state = &plane.servers[contact.server].state;
        let Ok((subnet, writes)) = claim_subnet(state, &host.plan.node, contact.session.credential.node_uid, &claim)
        else {
            return;
        };
        self.answered = asked;
        self.offered = subnet.spec.cidr;
        if writes.is_empty() {
            return take_subnet(self.offered, around);
        }
        if held == Some(self.offered) {
            around.environment.reach(Situation::SubnetIsClaimedAgain);
        }
        let batch = Batch {
            fence: None,
            transactions: vec![writes],
        };
        let network = &mut plane.network;
        self.awaited = Some(network.send(&plane.servers, contact.server, Identity::ApiServer, batch, now));
    }
}

fn take_subnet(subnet: Cidr, around: &mut Surroundings) {
    let host = &mut *around.host;
    let is_usable = host.directory().settings().is_some_and(|it| it.is_subnet(subnet));
    if is_usable && host.subnet() != Some(subnet) {
        around
            .environment
            .tell(Detail::Tasks, format_args!("machine {} takes {subnet}", host.number));
        host.folder.network.addresses = Some(Addresses::new(subnet));
        host.hand_out_addresses();
        around.services.table.wake_all();
    }
}
