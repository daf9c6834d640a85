//! Which subnet a node gets, and when the range may change.

use orch_api::wire::Action;
use orch_api::{Cidr, Cluster, Kind, Liveness, Node, Reason, ServiceNetwork, Status, Subnet, Time};
use serde_json::json;

use super::{Server, allocation, claim, key, uid};
use crate::{check_range_change, claim_subnet};

const RANGE: &str = "192.168.16.0/20";

fn subnets() -> Vec<Cidr> {
    let network = ServiceNetwork {
        range: RANGE.parse().ok(),
        ..ServiceNetwork::default()
    };
    network.subnets().collect()
}

/// Each of the first so many subnets belongs to a silent node, `n0` and so on.
fn with_taken(count: usize) -> Server {
    let mut server = Server::new();
    server.set_network(json!({"range": RANGE}));
    for (number, subnet) in subnets().into_iter().take(count).enumerate() {
        let mut node = Node::default();
        node.set_liveness(Liveness::Expired, "", Time::default());
        server.put_node(&format!("n{number}"), json!(node.status));
        server.put_subnet(&format!("n{number}"), subnet);
    }
    server
}

/// The subnet's place in the range, and what must be written.
fn ask(server: &Server, node: &str, held: Option<Cidr>) -> Result<(usize, Vec<Action>), Status> {
    let stored = server.state.get(Kind::Node, &key(node));
    let uid = stored.map_or(uid(node), |entry| entry.uid);
    let (subnet, writes) = claim_subnet(&server.state, &node.into(), uid, &claim(held))?;
    assert_eq!((&*subnet.spec.node.to_string(), subnet.spec.node_uid), (node, uid));
    let place = subnets().iter().position(|it| *it == subnet.spec.cidr).unwrap();
    Ok((place, writes.iter().map(|write| write.action).collect()))
}

#[test]
fn a_node_keeps_what_it_holds_unless_another_has_that() {
    use Action::{Create, Delete, Update};
    let at = |place: usize| Some(subnets()[place]);
    // Only the last is free.
    let mut server = with_taken(55);
    server.put(Kind::Node, "n2", json!({"metadata": {"uid": uid("its successor")}}));
    for (case, node, held, place, writes) in [
        ("nothing has changed", "n0", at(0), 0, vec![]),
        ("it has lost its data folder", "n0", None, 0, vec![]),
        ("a snapshot lacks its subnet", "new", at(55), 55, vec![Create]),
        ("a snapshot has its earlier one", "n0", at(55), 55, vec![Delete, Create]),
        ("its Node was deleted, and it is back", "n2", at(2), 2, vec![Update]),
        ("a new machine has the name", "n2", None, 55, vec![Create]),
        ("a new node passes over the silent", "new", None, 55, vec![Create]),
        ("it holds another's", "new", at(1), 55, vec![Create]),
        ("it holds another's, and has its own", "n0", at(1), 0, vec![]),
        (
            "it holds one of another range",
            "new",
            "10.50.0.0/22".parse().ok(),
            55,
            vec![Create],
        ),
        (
            "it holds service addresses",
            "new",
            "192.168.16.0/26".parse().ok(),
            55,
            vec![Create],
        ),
    ] {
        assert_eq!(ask(&server, node, held).unwrap(), (place, writes), "{case}");
    }
}

#[test]
fn the_oldest_subnet_of_a_deleted_node_is_the_last_resort() {
    let mut server = with_taken(55);
    server.delete(Kind::Node, "n9");
    server.delete(Kind::Node, "n7");
    assert_eq!(ask(&server, "new", None).unwrap(), (55, vec![Action::Create]));
    server.put_node("n55", json!({}));
    server.put_subnet("n55", subnets()[55]);
    assert_eq!(ask(&server, "new", None).unwrap(), (7, vec![Action::Update]));
}

#[test]
fn a_full_range_is_refused_with_the_way_out() {
    let server = with_taken(56);
    assert_eq!(server.state.objects::<Subnet>().len(), subnets().len());
    let refusal = ask(&server, "new", None).unwrap_err();
    assert_eq!(refusal.reason, Reason::Forbidden);
    assert_eq!(
        refusal.message,
        "all 56 subnets of 192.168.16.0/20 belong to nodes; delete a node that is gone, or set a larger range"
    );
}

#[test]
fn the_range_cannot_change_while_an_address_is_in_use() {
    let address = Some("10.50.0.2");
    for (case, range, phase, address, is_refused) in [
        ("it runs", RANGE, "Running", address, true),
        ("it may run", RANGE, "Unknown", address, true),
        ("it has ended", RANGE, "Stopped", address, false),
        ("it is on the node's network", RANGE, "Running", None, false),
        ("the default is written out", "10.48.0.0/12", "Running", address, false),
    ] {
        let mut server = Server::new();
        let mut one = allocation("db", "n0", &[]);
        one["status"] = json!({"phase": phase, "address": address});
        server.put(Kind::Allocation, "shop/db-0", one);
        let old = Cluster::default();
        let mut new = old.clone();
        new.spec.network.range = range.parse().ok();
        let refusal = check_range_change(&server.state, &old, &new).err();
        let names_holder = refusal.map(|refusal| refusal.message.contains("shop/db-0"));
        assert_eq!(names_holder, is_refused.then_some(true), "{case}");
    }
}
