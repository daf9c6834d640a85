//! What a directory makes of what it is told.

use std::net::Ipv4Addr;

use orch_api::wire::network::{Declared, Member, Offer, Peer, Record, Subject, Update};
use orch_api::{ObjectKey, Protocol, ServiceNetwork, Uid};
use serde_json::{from_value, json};

use super::{Directory, Target};

type Change = (Subject, Option<Record>);

/// These two names of the namespace `shop` have one hash in the default range.
const RIVALS: [&str; 2] = ["s100", "s524"];

fn uid(number: u128) -> Uid {
    Uid::from_random_bits(number)
}

fn service(name: &str) -> ObjectKey {
    ObjectKey::new("shop", name)
}

fn declared(name: &str) -> Declared {
    Declared {
        service: service(name),
        cluster_port: 5432,
        allow: Vec::new(),
    }
}

fn settings(range: &str) -> Change {
    let network = ServiceNetwork {
        range: range.parse().ok(),
        ..ServiceNetwork::default()
    };
    (Subject::Settings, Some(Record::Settings(network)))
}

fn job(name: &str) -> Change {
    (
        Subject::Job(service(name)),
        Some(Record::Services(vec![declared(name)])),
    )
}

/// The node `there`.
fn peer() -> Change {
    let peer = Peer {
        subnet: "10.50.4.0/22".parse().unwrap(),
        endpoint: "192.0.2.2:51820".parse().unwrap(),
        public_key: String::new(),
        is_silent: false,
    };
    (Subject::Node("there".into()), Some(Record::Peer(peer)))
}

/// An instance of `db`, whose port is not published.
fn instance(node: &str, address: &str) -> Member {
    Member {
        namespace: "shop".into(),
        name: "main-0.db".into(),
        node: node.into(),
        address: address.parse().ok(),
        is_leaving: false,
        allowed: [].into(),
        offers: vec![Offer {
            declared: declared("db"),
            protocols: vec![Protocol::Tcp],
            own_port: 8000,
            published: None,
            is_on_host_network: false,
        }],
    }
}

fn member(number: u128, member: Member) -> Change {
    (Subject::Allocation(uid(number)), Some(Record::Member(member)))
}

fn update(reset: bool, changes: impl IntoIterator<Item = Change>) -> Update {
    Update {
        reset,
        changes: changes.into_iter().collect(),
    }
}

/// That of the node `here`, in cluster 1, which tells it these one at a time.
fn told(changes: impl IntoIterator<Item = Change>) -> Directory {
    let mut directory = Directory::new("here".into());
    for change in [settings("10.48.0.0/12")].into_iter().chain(changes) {
        directory.apply(update(false, [change]), uid(1), |_| false);
    }
    directory
}

fn through_disk(directory: &Directory) -> Directory {
    Directory::restore("here".into(), from_value(json!(directory.snapshot())).unwrap())
}

fn address(directory: &Directory, name: &str) -> String {
    let address = directory.service_address(&service(name));
    address.map(|address| address.to_string()).unwrap_or_default()
}

fn targets(directory: &Directory, namespace: &str) -> Vec<Target> {
    let backends = directory.backends(&service("db"), &[namespace.into()].into());
    backends.into_iter().map(|backend| backend.target).collect()
}

fn inside(address: &str) -> Vec<Target> {
    vec![Target::Inside(address.parse().unwrap())]
}

/// Clients keep these addresses through an upgrade, so the values must never change.
#[test]
fn a_service_has_the_same_address_on_every_node() {
    for (case, changes, name, expected) in [
        ("alone", vec![job("db")], "db", "10.48.154.76"),
        ("after another", vec![job("redis"), job("db")], "db", "10.48.154.76"),
        ("that other", vec![job("redis"), job("db")], "redis", "10.48.156.241"),
        (
            "with no job",
            vec![member(1, instance("here", ""))],
            "db",
            "10.48.154.76",
        ),
        ("past a 255 and a 0", vec![job("s279")], "s279", "10.48.156.1"),
        (
            "in a new range",
            vec![job("db"), settings("192.168.16.0/20")],
            "db",
            "192.168.16.76",
        ),
        ("gone", vec![job("db"), (job("db").0, None)], "db", ""),
    ] {
        assert_eq!(address(&told(changes), name), expected, "{case}");
    }
}

#[test]
fn of_two_names_with_one_hash_the_later_takes_the_next_address_and_keeps_it() {
    for [earlier, later] in [RIVALS, [RIVALS[1], RIVALS[0]]] {
        let mut directory = told([job(earlier), job(later)]);
        assert_eq!(address(&directory, earlier), "10.49.207.213");
        assert_eq!(address(&directory, later), "10.49.207.214");

        directory = through_disk(&directory);
        directory.apply(update(true, [settings("10.48.0.0/12"), job(later)]), uid(1), |_| false);
        assert_eq!(address(&directory, earlier), "");
        assert_eq!(address(&directory, later), "10.49.207.214");
    }
}

#[test]
fn a_restored_directory_goes_on_where_its_snapshot_was() {
    let before = told([peer(), job(RIVALS[0]), member(1, instance("there", "10.50.4.2"))]);
    let mut directory = through_disk(&before);
    assert_eq!(json!(directory.snapshot()), json!(before.snapshot()));
    assert_eq!(targets(&directory, "shop"), inside("10.50.4.2:8000"));

    let news = [job(RIVALS[1]), (Subject::Allocation(uid(1)), None)];
    directory.apply(update(false, news), uid(1), |_| true);
    assert_eq!(address(&directory, RIVALS[1]), "10.49.207.214");
    assert_eq!(targets(&directory, "shop"), []);
}

#[test]
fn an_empty_new_cluster_takes_nothing_from_work_that_still_runs() {
    for (case, cluster, still_runs, is_kept) in [
        ("a new cluster", 2, true, true),
        ("a new cluster, and the old work has ended", 2, false, false),
        ("the same cluster", 1, true, false),
    ] {
        let mut directory = told([peer(), member(1, instance("there", "10.50.4.2"))]);
        // The second stands for a stream that is opened again.
        for _ in 0..2 {
            directory.apply(update(true, [settings("10.48.0.0/12")]), uid(cluster), |_| still_runs);
            directory = through_disk(&directory);
            assert_eq!(targets(&directory, "shop").len(), usize::from(is_kept), "{case}");
        }
        directory.forget_former();
        assert!(
            !directory.has_services() && directory.peers().next().is_none(),
            "{case}"
        );
    }
}

#[test]
fn the_new_cluster_s_instances_take_the_place_of_the_former_s() {
    let mut directory = told([peer(), member(1, instance("there", "10.50.4.2"))]);
    let news = [
        settings("10.48.0.0/12"),
        peer(),
        member(2, instance("there", "10.50.4.3")),
    ];
    directory.apply(update(true, news), uid(2), |_| true);
    assert_eq!(targets(&directory, "shop"), inside("10.50.4.3:8000"));
    directory.forget_former();
    assert_eq!(targets(&directory, "shop"), inside("10.50.4.3:8000"));
}

#[test]
fn no_node_is_believed_about_an_address_outside_its_subnet() {
    for (node, address, is_believed) in [
        ("there", "10.50.4.2", true),
        ("there", "10.50.7.254", true),
        ("there", "10.50.8.2", false),
        ("there", "10.50.3.254", false),
        ("there", "192.0.2.9", false),
        ("no peer", "10.50.4.2", false),
    ] {
        let directory = told([peer(), member(1, instance(node, address))]);
        let parsed: Ipv4Addr = address.parse().unwrap();
        let believes = [
            targets(&directory, "shop") == inside(&format!("{address}:8000")),
            directory.namespace_at(parsed).is_some(),
            directory.instance_addresses("main-0.db.shop") == [parsed],
        ];
        assert_eq!(believes, [is_believed; 3], "{address} on {node}");
    }
}

#[test]
fn a_namespace_is_sent_only_to_the_instances_that_allow_it() {
    for (allow, namespace, count) in [
        (None, "shop", 1),
        (None, "blog", 0),
        (Some("blog"), "blog", 1),
        (Some("blog"), "wiki", 0),
        (Some("*"), "wiki", 1),
    ] {
        let mut one = instance("here", "10.50.0.2");
        one.offers[0].declared.allow.extend(allow.map(String::from));
        let directory = told([member(1, one)]);
        assert_eq!(targets(&directory, namespace).len(), count, "{namespace}, {allow:?}");
    }
}

#[test]
fn an_instance_without_an_address_is_reached_at_its_published_port() {
    let published = "192.0.2.2:20000".parse().unwrap();
    for (node, is_on_host_network, expected) in [
        ("here", false, Target::OnThisNode(20000)),
        ("there", false, inside("10.50.4.1:20000")[0]),
        ("there", true, Target::Outside(published)),
        ("no peer", false, Target::Outside(published)),
    ] {
        let mut one = instance(node, "");
        one.offers[0].published = Some(published);
        one.offers[0].is_on_host_network = is_on_host_network;
        assert_eq!(targets(&told([peer(), member(1, one)]), "shop"), [expected], "{node}");
    }
}
