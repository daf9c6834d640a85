//! The worker's side of a task's start.

use orch_api::Uid;
use orch_network::{Namespace, Slot};

use super::guest::{Guest, PublishedPort};
use super::worker::Worker;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    /// The task is not at fault.
    #[error("waiting for the service network: {0}")]
    NotYet(String),
    #[error("{0}")]
    Failed(String),
}

pub(super) fn stopping() -> Refusal {
    Refusal::NotYet("the agent is stopping".into())
}

/// `is_too_old` is said of the cluster.
pub(super) fn enter(worker: &mut Worker, allocation: Uid, mut guest: Guest, is_too_old: bool) {
    let is_open = worker.obstacle().is_none() && !is_too_old;
    guest.wants_address &= is_open;
    if let Some(known) = worker.known.guests.get(&allocation) {
        guest = Guest {
            // One that still waits for its first address gives up with the node.
            wants_address: known.wants_address && (is_open || known.attachments > 0),
            user: guest.user.or(known.user),
            passes_for_node: guest.passes_for_node || known.passes_for_node,
            resolving: &guest.resolving | &known.resolving,
            ..known.clone()
        };
    }
    worker.known.put_guest(allocation, guest);
}

/// While it `is_patient`, a start also waits for what it could do without.
pub(super) fn judge(
    worker: &Worker,
    allocation: Uid,
    is_too_old: bool,
    is_patient: bool,
) -> Result<Option<String>, Refusal> {
    let Worker { known, .. } = worker;
    let guest = known.guests.get(&allocation).ok_or_else(stopping)?;
    let too_old = is_too_old.then(|| "the cluster's version is 0.1.0".to_owned());
    let obstacle = worker.obstacle().or(too_old);
    let lack = match (&worker.failure, &worker.projection) {
        (Some(error), _) => Some(error.to_string()),
        (None, None) if worker.is_wanted() => Some(
            worker
                .claim_refusal
                .clone()
                .unwrap_or("the API has yet to give the node a subnet".into()),
        ),
        _ => None,
    };
    let is_informed = obstacle.is_some() || (lack.is_none() && known.directory.covers(&guest.namespace));
    match lack {
        Some(lack) if guest.wants_address => Err(Refusal::NotYet(lack)),
        _ if is_patient && !is_informed => Err(Refusal::NotYet(String::new())),
        _ if !guest.wants_address => {
            Ok(obstacle.or_else(|| Some("it was started before the node had the network".into())))
        }
        _ if known.address_of(allocation).is_some() => Ok(None),
        _ => Err(Refusal::Failed("every address of the node's subnet is in use".into())),
    }
}

/// See [`Network::attach`](super::Network::attach).
pub(super) fn attach(
    worker: &mut Worker,
    allocation: Uid,
    namespace: Option<Namespace>,
    ports: Vec<PublishedPort>,
) -> Result<(), Refusal> {
    let not_yet = |error: orch_network::NetworkError| Refusal::NotYet(error.to_string());
    worker.recover(allocation).map_err(not_yet)?;
    let Worker { known, projection, .. } = worker;
    let (Some(projection), Some(address), Some(guest)) =
        (projection, known.address_of(allocation), known.guests.get(&allocation))
    else {
        return Err(Refusal::NotYet("the node's router is being mended".into()));
    };
    let mut guest = guest.clone();
    if guest.ports.is_empty() {
        for mut port in ports {
            let others = known.guests.values().chain([&guest]).flat_map(|guest| &guest.ports);
            let rivals = others.filter(|other| (other.protocol, other.number) == (port.protocol, port.number));
            let taken = Vec::from_iter(rivals.map(|rival| rival.door));
            let door = (0..Slot::DOORS).find(|door| !taken.contains(door));
            port.door =
                door.ok_or_else(|| Refusal::Failed(format!("the port {} is on too many addresses", port.number)))?;
            guest.ports.push(port);
        }
    }

    let outcome = projection
        .publish(allocation, &guest)
        .and_then(|()| projection.router.attach(allocation, address, namespace));
    match outcome {
        Ok(is_new) => guest.attachments += u32::from(is_new),
        Err(error) if projection.router.keeper.has_ended() => return Err(not_yet(error)),
        Err(error) => return Err(Refusal::Failed(error.to_string())),
    }
    known.put_guest(allocation, guest);
    Ok(())
}
