//! Sees whether a task listens or has clients, without connecting to it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::time::Duration;

use orch_api::{Protocol, Uid};

use super::handle::Network;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// As `/proc/net/tcp` writes the states.
const LISTENING: &str = "0A";
const ESTABLISHED: &str = "01";

type Ports = BTreeSet<(Protocol, u16)>;

/// Returns once each of these numbers is open for one of its protocols, at the allocation's address or on the node.
pub(crate) async fn await_listening(network: &Network, allocation: Uid, ports: &[(u16, &[Protocol])]) {
    await_ports(network, allocation, LISTENING, |open| {
        (ports.iter()).all(|(number, protocols)| protocols.iter().any(|it| open.contains(&(*it, *number))))
    })
    .await;
}

/// Returns once none of these has a connection.
pub(crate) async fn await_no_client(network: &Network, allocation: Uid, ports: &[u16]) {
    let is_unused = |used: &Ports| ports.iter().all(|number| !used.contains(&(Protocol::Tcp, *number)));
    await_ports(network, allocation, ESTABLISHED, is_unused).await;
}

async fn await_ports(network: &Network, allocation: Uid, state: &'static str, suffice: impl Fn(&Ports) -> bool) {
    let mut pause = FIRST_PAUSE;
    loop {
        let namespace = network.namespace_of(allocation).ok();
        let list = move || ports_in(state);
        let listing = tokio::task::spawn_blocking(move || namespace.map_or_else(list, |it| it.run(list)));
        let Ok(Ok(ports)) = listing.await else { return };
        if suffice(&ports) {
            return;
        }
        tokio::time::sleep(pause).await;
        pause = (pause + pause / 4).min(LONGEST_PAUSE);
    }
}

/// Those of the calling thread's namespace that have a TCP socket in this state, and any of UDP.
fn ports_in(wanted: &str) -> io::Result<Ports> {
    let mut open = BTreeSet::new();
    for (protocol, table) in [
        (Protocol::Tcp, "tcp"),
        (Protocol::Tcp, "tcp6"),
        (Protocol::Udp, "udp"),
        (Protocol::Udp, "udp6"),
    ] {
        let Ok(file) = File::open(format!("/proc/thread-self/net/{table}")) else {
            continue;
        };
        for line in BufReader::new(file).lines().skip(1) {
            let line = line?;
            let [_, local, _, state] = Vec::from_iter(line.split_whitespace().take(4))[..] else {
                break;
            };
            if protocol == Protocol::Tcp && state != wanted {
                // Listeners come first, and a busy machine has very many others.
                if wanted == LISTENING {
                    break;
                }
                continue;
            }
            let number = local
                .rsplit(':')
                .next()
                .and_then(|digits| u16::from_str_radix(digits, 16).ok());
            open.extend(number.map(|number| (protocol, number)));
        }
    }
    Ok(open)
}
