//! Gives each node a subnet that no other may still hold.

use orch_api::wire::Write;
use orch_api::wire::network::Claim;
use orch_api::{
    AgentInfo, Allocation, Cidr, Cluster, Kind, Node, NodeName, ObjectKey, ObjectMeta, Reason, ServiceNetwork, Status,
    Subnet, SubnetSpec, Uid,
};
use orch_state::{Filter, State};

fn settings(state: &State) -> ServiceNetwork {
    let cluster: Cluster = state.object(&Cluster::key()).unwrap_or_default();
    cluster.spec.network
}

fn all_of(state: &State, node: &NodeName, uid: Uid) -> Vec<Subnet> {
    let named = Filter::all(Kind::Subnet).with(Subnet::NODE_FIELD, node);
    let all = state.select(&named).filter_map(|entry| entry.decoded::<Subnet>());
    all.filter(|subnet| subnet.spec.node_uid == uid).collect()
}

pub(crate) fn subnet_of(state: &State, node: &NodeName, uid: Uid) -> Option<Subnet> {
    all_of(state, node, uid).pop()
}

/// The node's Subnet, and the transaction that makes it so. With a conflict, decide again.
pub fn claim_subnet(state: &State, node: &NodeName, uid: Uid, claim: &Claim) -> Result<(Subnet, Vec<Write>), Status> {
    let network = settings(state);
    let own = all_of(state, node, uid);
    let stored = |cidr: Cidr| state.object::<Subnet>(&Subnet::key_of(cidr));
    // After a restore, or the deletion of its Node, a node knows better than the store what it has.
    let may_keep = |cidr: &Cidr| stored(*cidr).is_none_or(|subnet| subnet.spec.node == *node);
    let mut known = claim
        .held
        .filter(may_keep)
        .into_iter()
        .chain(own.iter().map(|subnet| subnet.spec.cidr));
    let cidr = known
        .find(|cidr| network.is_subnet(*cidr))
        .or_else(|| unused(state, &network, uid))
        .or_else(|| oldest_orphan(state, &network))
        .ok_or_else(|| {
            let message = format!(
                "all {} subnets of {} belong to nodes; delete a node that is gone, or set a larger range",
                network.subnets().len(),
                network.range()
            );
            Status::new(Reason::Forbidden, message)
        })?;

    let old = stored(cidr);
    let subnet = Subnet {
        metadata: old
            .clone()
            .map_or_else(|| ObjectMeta::named(Subnet::key_of(cidr)), |old| old.metadata),
        spec: SubnetSpec {
            cidr,
            node: node.clone(),
            node_uid: uid,
            endpoint: Some(claim.endpoint),
            public_key: claim.public_key.clone(),
        },
        ..Subnet::default()
    };
    let mut writes = Vec::from_iter(own.iter().filter(|other| other.spec.cidr != cidr).map(Write::delete));
    match old {
        None => writes.push(Write::create(&subnet)),
        Some(old) if old != subnet => writes.push(Write::update(&subnet)),
        Some(_) => {}
    }
    Ok((subnet, writes))
}

/// Each node looks from a place of its own. So those that join together seldom meet, and one that joins after a
/// restore seldom gets the subnet of one that the snapshot lacks.
fn unused(state: &State, network: &ServiceNetwork, node: Uid) -> Option<Cidr> {
    let all = network.subnets();
    let start = usize::from_str_radix(&node.short(), 16).unwrap_or_default() % all.len().max(1);
    let mut candidates = all.clone().skip(start).chain(all.take(start));
    candidates.find(|cidr| state.get(Kind::Subnet, &Subnet::key_of(*cidr)).is_none())
}

/// That of a deleted Node is the last resort. No node has a tunnel to that machine any more.
fn oldest_orphan(state: &State, network: &ServiceNetwork) -> Option<Cidr> {
    let is_orphan = |Subnet { spec, .. }: &Subnet| {
        let node = state.get(Kind::Node, &ObjectKey::global(&spec.node));
        network.is_subnet(spec.cidr) && node.is_none_or(|node| node.uid != spec.node_uid)
    };
    let orphans = state.objects::<Subnet>().into_iter().filter(is_orphan);
    let oldest = orphans.min_by_key(|subnet| subnet.metadata.resource_version)?;
    Some(oldest.spec.cidr)
}

/// A new range would take their addresses from the allocations that have one, and must not hide a node.
pub fn check_range_change(state: &State, old: &Cluster, new: &Cluster) -> Result<(), Status> {
    let range = new.spec.network.range();
    if old.spec.network.range() == range {
        return Ok(());
    }
    let is_within = |agent: &AgentInfo| agent.address.parse().is_ok_and(|address| range.contains(address));
    let mut nodes = state.objects::<Node>().into_iter();
    if let Some(node) = nodes.find(|node| node.status.agent.as_ref().is_some_and(is_within)) {
        let message = format!("the range {range} has the address of node {} in it", node.name());
        return Err(Status::new(Reason::BadRequest, message));
    }
    let all = Filter::all(Kind::Allocation);
    let mut allocations = state.select(&all).filter_map(|entry| entry.decoded::<Allocation>());
    let Some(holder) = allocations.find(|one| one.status.address.is_some() && one.is_reachable()) else {
        return Ok(());
    };
    let message = format!(
        "the range cannot change while allocations have addresses in it, as {} does; stop their jobs first",
        holder.metadata.key()
    );
    Err(Status::new(Reason::BadRequest, message))
}
