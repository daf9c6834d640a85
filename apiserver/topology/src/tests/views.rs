//! What one node is told.

use orch_api::wire::network::{Offer, Record, Subject};
use orch_api::{Kind, Node, NodeName, ServiceNetwork, Time};
use serde_json::{Value, json};

use super::{Server, allocation, key, serving};

fn with_nodes(names: &[&str]) -> Server {
    let mut server = Server::new();
    for (name, subnet) in names.iter().zip(ServiceNetwork::default().subnets()) {
        server.put_node(name, json!({}));
        server.put_subnet(name, subnet);
    }
    server
}

fn told(server: &mut Server, node: &str) -> Vec<(Subject, Record)> {
    server.topology.follow(node.into());
    let changes = server.topology.take_update(&node.into()).unwrap().changes;
    changes
        .into_iter()
        .filter_map(|(subject, record)| Some((subject, record?)))
        .collect()
}

fn offers(server: &mut Server, node: &str) -> Vec<Offer> {
    let offers = told(server, node).into_iter().flat_map(|(_, record)| match record {
        Record::Member(member) => member.offers,
        _ => Vec::new(),
    });
    offers.collect()
}

fn in_words(server: &mut Server, node: &str) -> String {
    let words = told(server, node).into_iter().filter_map(|told| match told {
        (Subject::Job(job), _) => Some(job.to_string()),
        (Subject::Node(peer), _) if *peer != *node => Some(peer.to_string()),
        (_, Record::Member(member)) => Some(member.name),
        _ => None,
    });
    Vec::from_iter(words).join(" ")
}

#[test]
fn a_node_is_told_only_what_its_tasks_may_reach() {
    let all = "shop/db main-0.db host";
    for (namespace, phase, allow, client_knows, host_knows) in [
        ("shop", "Running", &[][..], all, "shop/db main-0.db client"),
        ("shop", "Pending", &[], all, "shop/db main-0.db client"),
        ("shop", "Succeeded", &[], "", "shop/db main-0.db"),
        ("blog", "Running", &[], "", "shop/db main-0.db"),
        ("blog", "Running", &["wiki"], "", "shop/db main-0.db"),
        ("blog", "Running", &["wiki", "blog"], all, "shop/db main-0.db client"),
        ("blog", "Running", &["*"], all, "shop/db main-0.db client"),
    ] {
        let case = format!("{phase} in {namespace}, allowing {allow:?}");
        let mut server = with_nodes(&["host", "client", "idle"]);
        server.put_job("shop/db", serving("db", allow));
        server.put(Kind::Allocation, "shop/db-0", allocation("db", "host", allow));
        let client = json!({"spec": {"nodeName": "client"}, "status": {"phase": phase}});
        server.put(Kind::Allocation, &format!("{namespace}/web-0"), client);
        let known = ["client", "host", "idle"].map(|node| in_words(&mut server, node));
        assert_eq!(known, [client_knows, host_knows, ""], "{case}");
    }
}

#[test]
fn of_an_instance_a_node_is_told_only_the_services_that_allow_it() {
    let mut server = with_nodes(&["host", "client"]);
    let mut group = serving("db", &["blog"]);
    let mut instance = allocation("db", "host", &["blog"]);
    let push = |list: &mut Value, item| list.as_array_mut().unwrap().push(item);
    push(&mut group["services"], json!({"name": "admin", "port": "http"}));
    let admin = json!({"name": "admin", "address": "192.0.2.1", "port": 20000});
    push(&mut instance["status"]["services"], admin);
    server.put_job("shop/db", group);
    server.put(Kind::Allocation, "shop/db-0", instance);
    server.put(Kind::Allocation, "blog/web-0", json!({"spec": {"nodeName": "client"}}));
    assert_eq!(offers(&mut server, "host").len(), 2);
    assert_eq!(offers(&mut server, "client").len(), 1);
    assert!(!format!("{:?}", told(&mut server, "client")).contains("admin"));
}

#[test]
fn an_instance_on_an_older_agent_is_offered_at_the_port_that_its_job_implies() {
    for (port, cluster_port, own_port) in [
        (json!({"name": "http"}), 80, 20000),
        (json!({"name": "http", "static": 20000}), 20000, 20000),
        (json!({"name": "http", "containerPort": 5432}), 5432, 5432),
        (
            json!({"name": "http", "static": 20000, "containerPort": 5432}),
            5432,
            5432,
        ),
    ] {
        let mut server = Server::new();
        let mut group = serving("db", &[]);
        group["ports"] = json!([{"name": "metrics", "containerPort": 9000}, port]);
        server.put_job("shop/db", group);
        server.put(Kind::Allocation, "shop/db-0", allocation("db", "older", &[]));
        let offers = offers(&mut server, "older");
        let found = Vec::from_iter(
            offers
                .iter()
                .map(|it| (it.declared.cluster_port, it.own_port, it.published)),
        );
        let published = "192.0.2.1:20000".parse().ok();
        assert_eq!(found, [(cluster_port, own_port, published)], "{port}");
    }
}

#[test]
fn of_two_ports_that_default_to_one_number_the_first_has_it() {
    let mut server = with_nodes(&["a"]);
    let services = json!([{"name": "web", "port": "http"}, {"name": "web", "port": "metrics"}]);
    let ports = json!([{"name": "http"}, {"name": "metrics"}]);
    server.put_job("shop/web", json!({"ports": ports, "services": services}));
    let mut web = allocation("web", "a", &[]);
    web["spec"]["ports"] = json!([{"name": "http", "port": 20000}, {"name": "metrics", "port": 20001}]);
    web["status"]["services"] =
        json!([20000, 20001].map(|port| json!({"name": "web", "address": "192.0.2.1", "port": port})));
    server.put(Kind::Allocation, "shop/web-0", web);
    let own_ports = Vec::from_iter(offers(&mut server, "a").iter().map(|offer| offer.own_port));
    assert_eq!(own_ports, [20000]);
}

#[test]
fn an_instance_is_offered_only_while_it_listens_and_is_to_stay() {
    for (field, value, is_offered) in [
        ("/status/phase", json!("Running"), true),
        ("/status/phase", json!("Unknown"), true),
        ("/status/phase", json!("Lost"), false),
        ("/status/phase", json!("Failed"), false),
        ("/spec/desired", json!("Stop"), false),
        ("/status/services/0/starting", json!(true), false),
    ] {
        let mut server = with_nodes(&["host"]);
        let mut instance = allocation("db", "host", &[]);
        let (parent, name) = field.rsplit_once('/').unwrap();
        instance.pointer_mut(parent).unwrap()[name] = value.clone();
        server.put_job("shop/db", serving("db", &[]));
        server.put(Kind::Allocation, "shop/db-0", instance);
        server.put(Kind::Allocation, "shop/web-0", json!({"spec": {"nodeName": "host"}}));
        assert_eq!(
            offers(&mut server, "host").len(),
            usize::from(is_offered),
            "{field} {value}"
        );
    }
}

#[test]
fn after_a_restore_no_node_is_told_anything_until_all_have_spoken() {
    let mut server = with_nodes(&["first", "second"]);
    let mut second: Node = server.state.object(&key("second")).unwrap();
    second.set_unconfirmed("not heard since the restore", Time::default());
    server.put(Kind::Node, "second", json!(second));
    let first = NodeName::from("first");
    server.topology.follow(first.clone());
    assert_eq!(server.topology.take_update(&first), None);

    server.put_node("second", json!({}));
    assert!(server.topology.take_woken().contains(&first));
    assert!(server.topology.take_update(&first).unwrap().reset);
}
