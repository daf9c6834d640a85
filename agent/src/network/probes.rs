//! What agents ask each other through their tunnels. It takes no write, and shows that the tunnel works.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::NODES_PATIENCE;
use orch_api::wire::network::{FailingTunnel, Peer, gateway_of};
use orch_api::{NodeName, Uid};
use orch_network::{Flow, Flows, PROBE_PORT};
use serde::{Deserialize, Serialize};
use tokio::net::UdpSocket;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::handle::Network;
use super::status::RouterStatus;

/// Between rounds of asking, and of looking at connections.
const INTERVAL: Duration = Duration::from_millis(20);
const CHECK_PATIENCE: Duration = Duration::from_millis(1500);
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// So that the answer stays small.
const MOST_FAILURES: usize = 100;
/// Of IP and UDP.
const HEADER_BYTES: u32 = 28;

/// A question, and its answer. Spaces after it make it as large as a test needs, and the answer is no larger.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    allocation: Uid,
    /// The node may still send new connections to that allocation. It is 1 or 0, to keep the size.
    is_sending: u8,
}

fn bind(router: &RouterStatus, port: u16) -> io::Result<UdpSocket> {
    let socket = router
        .namespace
        .run(|| std::net::UdpSocket::bind((gateway_of(router.subnet), port)))?;
    socket.set_nonblocking(true)?;
    UdpSocket::from_std(socket)
}

impl Probe {
    fn encode(self, length: usize) -> Vec<u8> {
        let mut bytes = serde_json::to_vec(&self).unwrap_or_default();
        bytes.resize(length.max(bytes.len()), b' ');
        bytes
    }
}

/// Only its rules count: a change that the router has not taken yet has not happened.
async fn is_sending(network: &Network, allocation: Uid) -> bool {
    let looking = network.look(move |worker| {
        let member = worker.known.directory.member(allocation);
        worker.failure.is_some() || member.is_some_and(|member| !member.offers.is_empty())
    });
    looking.await.unwrap_or(true)
}

/// Ends at once on a node that cannot have the network.
pub(crate) async fn answer_probes(network: Arc<Network>) {
    let mut status = network.status.clone();
    loop {
        let router = status.borrow_and_update().summary.router.clone();
        let answering = async {
            let Some(Ok(socket)) = router.as_ref().map(|router| bind(router, PROBE_PORT)) else {
                return std::future::pending().await;
            };
            let mut question = vec![0; u16::MAX.into()];
            loop {
                if let Ok((length, peer)) = socket.recv_from(&mut question).await
                    && let Ok(mut probe) = serde_json::from_slice::<Probe>(&question[..length])
                {
                    probe.is_sending = is_sending(&network, probe.allocation).await.into();
                    let _ = socket.send_to(&probe.encode(length), peer).await;
                }
            }
        };
        tokio::select! {
            () = answering => {}
            changed = async { status.wait_for(|status| status.summary.router != router).await.map(drop) } => if changed.is_err() { return },
        }
    }
}

async fn peers(network: &Network) -> BTreeMap<NodeName, Peer> {
    let looking = network.look(|worker| {
        let peers = worker.known.directory.peers();
        peers.map(|(node, peer)| (node.clone(), peer.clone())).collect()
    });
    looking.await.unwrap_or_default()
}

/// Asks each of these gateways, and takes away those that answer within `patience` that they send nothing.
async fn ask(socket: &UdpSocket, gateways: &mut BTreeSet<Ipv4Addr>, probe: Probe, length: usize, patience: Duration) {
    let question = probe.encode(length);
    for gateway in &*gateways {
        let _ = socket.send_to(&question, (*gateway, PROBE_PORT)).await;
    }
    let deadline = Instant::now() + patience;
    let mut answer = vec![0; question.len() + 1];
    while !gateways.is_empty()
        && let Ok(received) = timeout_at(deadline, socket.recv_from(&mut answer)).await
    {
        if let Ok((length, SocketAddr::V4(peer))) = received
            && answer[..length] == question
        {
            gateways.remove(peer.ip());
        }
    }
}

/// Returns once no node sends the allocation new connections and those that are open have ended, or the limits pass.
pub(crate) async fn drain(network: &Network, allocation: Uid, ports: &[u16], patience: Duration) {
    let Some(router) = network.router() else {
        return;
    };
    let _ = timeout(NODES_PATIENCE, await_nodes(network, &router, allocation)).await;
    let address = network.address_of(allocation);
    let range = network
        .look(|worker| worker.known.directory.settings().map(|it| it.range()))
        .await
        .flatten();
    let is_its_own = move |flow: &Flow, ports: &[u16]| match address {
        Some(address) => *flow.server.ip() == address,
        None => {
            ports.contains(&flow.server.port())
                && range.is_some_and(|it| it.contains(*flow.destination.ip()) && !it.contains(*flow.server.ip()))
        }
    };
    let _ = timeout(patience, async {
        let mut awaited: Option<BTreeSet<_>> = None;
        while awaited.as_ref().is_none_or(|awaited| !awaited.is_empty()) {
            if awaited.is_some() {
                sleep(INTERVAL).await;
            }
            let namespace = router.namespace.clone();
            let flows = tokio::task::spawn_blocking(move || Flows::of(&namespace)?.list())
                .await
                .ok()?
                .ok()?;
            let open = flows
                .iter()
                .filter(|flow| flow.protocol == orch_api::Protocol::Tcp && is_its_own(flow, ports));
            let open = BTreeSet::from_iter(open.map(|flow| (flow.client, flow.destination)));
            // Those who have its address from elsewhere may never stop coming.
            awaited = Some(awaited.map_or(open.clone(), |awaited| &awaited & &open));
        }
        Some(())
    })
    .await;
}

async fn await_nodes(network: &Network, router: &RouterStatus, allocation: Uid) -> io::Result<()> {
    while is_sending(network, allocation).await {
        sleep(INTERVAL / 4).await;
    }
    let socket = bind(router, 0)?;
    let probe = Probe {
        allocation,
        is_sending: 0,
    };
    let mut done = BTreeSet::new();
    loop {
        let peers = peers(network).await.into_values().filter(|peer| !peer.is_silent);
        let asked = &BTreeSet::from_iter(peers.map(|peer| gateway_of(peer.subnet))) - &done;
        if asked.is_empty() {
            return Ok(());
        }
        let mut left = asked.clone();
        ask(&socket, &mut left, probe, 0, INTERVAL).await;
        done.extend(&asked - &left);
    }
}

/// The gateways of those peers that do not answer a probe that makes a packet of this size.
async fn unanswered(router: &RouterStatus, peers: impl Iterator<Item = &Peer>, size: u32) -> BTreeSet<Ipv4Addr> {
    let mut gateways = peers.map(|peer| gateway_of(peer.subnet)).collect();
    let deadline = Instant::now() + CHECK_PATIENCE;
    let Ok(socket) = bind(router, 0) else { return gateways };
    while !gateways.is_empty() && Instant::now() < deadline {
        let length = size.saturating_sub(HEADER_BYTES) as usize;
        ask(&socket, &mut gateways, Probe::default(), length, CHECK_INTERVAL).await;
    }
    gateways
}

pub(super) async fn all_peers_answer(network: &Network) -> bool {
    let Some(router) = network.router() else {
        return false;
    };
    unanswered(&router, peers(network).await.values(), 0).await.is_empty()
}

/// Tries the tunnel to each peer whose agent runs, with a small packet and with the largest.
pub(crate) async fn failing_tunnels(network: &Network) -> Vec<FailingTunnel> {
    let Some(router) = network.router() else {
        return Vec::new();
    };
    let mut peers = peers(network).await;
    peers.retain(|_, peer| !peer.is_silent);
    let (small, large) = tokio::join!(
        unanswered(&router, peers.values(), 0),
        unanswered(&router, peers.values(), router.mtu)
    );
    peers.retain(|_, peer| large.contains(&gateway_of(peer.subnet)));
    let checks = peers.into_iter().map(|(node, peer)| FailingTunnel {
        node,
        endpoint: peer.endpoint,
        mtu: router.mtu,
        passes_small: !small.contains(&gateway_of(peer.subnet)),
    });
    checks.take(MOST_FAILURES).collect()
}
