//! Sees whether a task listens, without connecting to it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::time::Duration;

use orch_api::{Protocol, Uid};

use super::handle::Network;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// As `/proc/net/tcp` writes the state.
const LISTENING: &str = "0A";

/// Returns once each of these numbers is open for one of its protocols, at the allocation's address or on the node.
pub(crate) async fn await_listening(network: &Network, allocation: Uid, ports: &[(u16, &[Protocol])]) {
    let mut pause = FIRST_PAUSE;
    loop {
        let namespace = network.namespace_of(allocation).ok();
        let listing = tokio::task::spawn_blocking(move || namespace.map_or_else(open_ports, |it| it.run(open_ports)));
        let Ok(Ok(open)) = listing.await else { return };
        let is_open =
            |(number, protocols): &(u16, &[Protocol])| protocols.iter().any(|it| open.contains(&(*it, *number)));
        if ports.iter().all(is_open) {
            return;
        }
        tokio::time::sleep(pause).await;
        pause = (pause + pause / 4).min(LONGEST_PAUSE);
    }
}

/// In the calling thread's namespace.
fn open_ports() -> io::Result<BTreeSet<(Protocol, u16)>> {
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
            // Listeners come first, and a busy machine has very many others.
            if protocol == Protocol::Tcp && state != LISTENING {
                break;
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
