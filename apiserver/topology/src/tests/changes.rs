//! Following the changes one by one comes to the same as starting from the state.

use std::collections::BTreeMap;

use fastrand::Rng;
use orch_api::wire::network::{Record, Subject, Update};
use orch_api::{Kind, NodeName, ServiceNetwork, Subnet, Uid};
use serde_json::json;

use super::{Server, allocation, serving};
use crate::Topology;

const NODES: [&str; 4] = ["n0", "n1", "n2", "n3"];
const NAMESPACES: [&str; 3] = ["a", "b", "c"];
/// With whom each allows. A stored version never changes.
const JOBS: [(&str, &[&str]); 4] = [
    ("closed", &[]),
    ("some", &["a", "b"]),
    ("one", &["c"]),
    ("open", &["*"]),
];

type View = BTreeMap<Subject, Record>;

fn learn(view: &mut View, update: Update) {
    if update.reset {
        view.clear();
    }
    for (subject, record) in update.changes {
        match record {
            Some(record) => view.insert(subject, record),
            None => view.remove(&subject),
        };
    }
}

fn change_something(server: &mut Server, random: &mut Rng) {
    let number = random.usize(..NODES.len());
    let node = NODES[number];
    let subnet = ServiceNetwork::default().subnets().nth(number).unwrap();
    let namespace = random.choice(NAMESPACES).unwrap();
    let (job, allow) = random.choice(JOBS).unwrap();
    let instance = format!("{namespace}/instance{}", random.u8(..3));
    match random.u8(..14) {
        0 => server.put_node(node, json!({"agentStopped": random.bool()})),
        1 => server.put_node(node, json!({"strays": [{"namespace": namespace}]})),
        2 => server.delete(Kind::Node, node),
        3 => server.put_subnet(random.choice(NODES).unwrap(), subnet),
        4 => server.delete(Kind::Subnet, &Subnet::key_of(subnet).name),
        5 => server.put_job(&format!("{namespace}/{job}"), serving(job, allow)),
        6 => server.delete(Kind::Job, &format!("{namespace}/{job}")),
        7 => server.set_network(json!({"keyGeneration": random.u8(..)})),
        8..=10 => server.delete(Kind::Allocation, &instance),
        _ => {
            server.put_job(&format!("{namespace}/{job}"), serving(job, allow));
            let mut one = allocation(job, node, allow);
            match random.u8(..8) {
                0 => one["spec"]["desired"] = "Stop".into(),
                1 => one["status"]["phase"] = "Failed".into(),
                2 => one["status"]["phase"] = "Lost".into(),
                3 => one["status"]["services"] = json!([]),
                4 => one["status"]["address"] = json!(subnet.nth(2)),
                5 => one["metadata"]["uid"] = json!(Uid::from_random_bits(random.u128(..))),
                _ => {}
            }
            server.put(Kind::Allocation, &instance, one);
        }
    }
}

#[test]
fn a_follower_comes_to_know_what_a_new_one_is_told() {
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let mut server = Server::new();
        let mut views = BTreeMap::from(NODES.map(|node| (NodeName::from(node), View::new())));
        for (node, view) in &mut views {
            server.topology.follow(node.clone());
            learn(view, server.topology.take_update(node).unwrap());
        }
        for step in 0..40 {
            // A slow follower takes several changes at once.
            for _ in 0..random.u8(1..4) {
                change_something(&mut server, &mut random);
            }
            let woken = server.topology.take_woken();
            let mut fresh = Topology::of(&server.state);
            for (node, view) in &mut views {
                if woken.contains(node) {
                    learn(view, server.topology.take_update(node).unwrap_or_default());
                }
                fresh.follow(node.clone());
                let mut expected = View::new();
                learn(&mut expected, fresh.take_update(node).unwrap());
                assert_eq!(*view, expected, "seed {seed}, step {step}, {node}");
            }
        }
    }
}
