//! Who may say what of a local volume, and what a deleted disk leaves.

use super::*;

const SCHEDULER: Identity = Identity::Controller(ControllerName::Scheduler);

/// With the nodes `a`, `b` and `c`, and in the namespace `default` the local volume `v`, which is ready on `a`.
fn with_local_volume() -> (Server, [Identity; 3]) {
    let mut server = Server::new();
    server
        .admin(
            Action::PatchStatus,
            Kind::Cluster,
            Cluster::NAME,
            json!({"status": {"version": VERSION}}),
        )
        .unwrap();
    let nodes = ["a", "b", "c"].map(|name| {
        let node = server.enrol(name, name).unwrap();
        server.set_liveness(name, Liveness::Heard);
        node
    });
    server
        .admin(
            Action::Create,
            Kind::Lease,
            "scheduler",
            json!({"spec": {"holder": "s", "term": 1}}),
        )
        .unwrap();
    let made = || {
        write(
            Action::Create,
            Kind::Volume,
            "v",
            json!({"spec": {"folder": {"job": "j", "volume": "data", "node": "a"}}}),
        )
    };
    assert_eq!(server.send(&Identity::Admin, None, made()), Err(Reason::Forbidden));
    server
        .send(
            &SCHEDULER,
            Some(&Fence {
                lease: "scheduler".into(),
                holder: "s".into(),
                term: 1,
            }),
            made(),
        )
        .unwrap();
    says(&mut server, &nodes[0], json!({"phase": "Ready"})).unwrap();
    (server, nodes)
}

fn says(server: &mut Server, node: &Identity, status: Value) -> Result<usize, Reason> {
    server.send(
        node,
        None,
        write(Action::PatchStatus, Kind::Volume, "v", json!({"status": status})),
    )
}

fn order(server: &mut Server, spec: Value) -> Result<usize, Reason> {
    server.admin(Action::Patch, Kind::Volume, "v", json!({"spec": spec}))
}

fn volume(server: &Server) -> Option<Volume> {
    server.state.object(&key(Kind::Volume, "v"))
}

#[test]
fn only_the_destination_can_complete_a_move() {
    let (mut server, [a, b, c]) = with_local_volume();
    let may_read = |server: &Server, node| {
        let access = Access {
            verb: Verb::Get,
            kind: Kind::Volume,
            subresource: "archive",
            key: &key(Kind::Volume, "v"),
        };
        authorize(&server.state, node, access).is_ok()
    };
    assert_eq!(
        order(&mut server, json!({"folder": {"node": "nowhere"}})),
        Err(Reason::Conflict)
    );
    assert_eq!(
        order(&mut server, json!({"folder": {"job": "other"}})),
        Err(Reason::Forbidden)
    );
    assert!(!may_read(&server, &b));
    order(&mut server, json!({"folder": {"node": "b"}})).unwrap();
    assert!(may_read(&server, &b) && !may_read(&server, &c));
    for (node, phase) in [(&a, "Creating"), (&a, "Deleted"), (&c, "Creating")] {
        assert_eq!(
            says(&mut server, node, json!({"phase": phase})),
            Err(Reason::Forbidden),
            "{node} {phase}"
        );
    }
    says(&mut server, &b, json!({"phase": "Creating"})).unwrap();
    let is = volume(&server).unwrap().status.folder.unwrap();
    assert_eq!((&*is.node, is.moves, &*is.left_on), ("b", 1, &["a".into()][..]));
}

#[test]
fn a_deleted_local_volume_waits_for_its_node_unless_that_is_silent_and_it_is_released() {
    let (mut server, _) = with_local_volume();
    server.admin(Action::Delete, Kind::Volume, "v", json!({})).unwrap();
    server.set_liveness("a", Liveness::Expired);
    assert!(
        volume(&server)
            .unwrap()
            .status
            .message
            .contains("waits for a to erase it")
    );
    order(&mut server, json!({"released": true})).unwrap();
    assert_eq!(volume(&server), None);
}

#[test]
fn a_namespace_is_not_deleted_over_its_local_volumes() {
    let (mut server, _) = with_local_volume();
    server
        .admin(Action::Create, Kind::Namespace, "team", json!({}))
        .unwrap();
    let mut made = write(
        Action::Create,
        Kind::Volume,
        "v",
        json!({"spec": {"folder": {"volume": "data", "node": "a"}}}),
    );
    made.key.namespace = "team".into();
    server
        .send(
            &SCHEDULER,
            Some(&Fence {
                lease: "scheduler".into(),
                holder: "s".into(),
                term: 1,
            }),
            made,
        )
        .unwrap();
    assert_eq!(
        server.admin(Action::Delete, Kind::Namespace, "team", json!({})),
        Err(Reason::Conflict)
    );
}

#[test]
fn a_retained_disk_goes_back_only_to_a_volume_that_it_suits() {
    let (mut server, _) = with_local_volume();
    let create = |server: &mut Server, name, plugin, capacity| {
        server.admin(
            Action::Create,
            Kind::Volume,
            name,
            json!({"spec": {"plugin": plugin, "capacity": capacity}}),
        )?;
        Ok(server
            .state
            .object::<Volume>(&key(Kind::Volume, name))
            .unwrap()
            .status
            .external_id)
    };
    create(&mut server, "d", "ebs", "1Gi").unwrap();
    server
        .admin(
            Action::PatchStatus,
            Kind::Volume,
            "d",
            json!({"status": {"phase": "Ready", "externalId": "x"}}),
        )
        .unwrap();
    assert_eq!(server.admin(Action::Delete, Kind::Volume, "d", json!({})), Ok(2));
    assert_eq!(create(&mut server, "other", "ebs", "1Gi"), Ok(String::new()));
    assert_eq!(create(&mut server, "d", "ebs", "2Gi"), Err(Reason::Invalid));
    assert_eq!(create(&mut server, "d", "nfs", "1Gi"), Ok(String::new()));
    server.admin(Action::Delete, Kind::Volume, "d", json!({})).unwrap();
    assert_eq!(create(&mut server, "d", "ebs", "1Gi"), Ok("x".into()));
    assert_eq!(server.state.count(Kind::RetainedDisk), 0);
}

#[test]
fn the_data_of_a_job_with_powers_is_given_up_only_by_someone_who_has_them() {
    let (mut server, _) = with_local_volume();
    let group = json!({"name": "g", "tasks": [{"name": "t", "command": ["run"]}]});
    server
        .admin(
            Action::Create,
            Kind::Job,
            "j",
            json!({"spec": {"priority": 90, "groups": [group]}}),
        )
        .unwrap();
    let developer = server.user("dev", "developer");
    let release = || write(Action::Patch, Kind::Volume, "v", json!({"spec": {"released": true}}));
    assert_eq!(server.send(&developer, None, release()), Err(Reason::Forbidden));
    server.admin(Action::Delete, Kind::Job, "j", json!({})).unwrap();
    server.send(&developer, None, release()).unwrap();
}

#[test]
fn the_disk_of_an_earlier_namespace_or_an_adopted_one_is_not_handed_on() {
    let (mut server, _) = with_local_volume();
    let developer = server.user("dev", "developer");
    let here = server
        .state
        .get(Kind::Namespace, &key(Kind::Namespace, "default"))
        .unwrap()
        .uid;
    for (name, namespace, capacity, outcome) in [
        ("own", here, Some("1Gi"), Ok("x")),
        ("earlier", Uid::default(), Some("1Gi"), Err(Reason::Forbidden)),
        ("adopted", here, None, Ok("")),
    ] {
        let disk = json!({
            "volume": format!("default/{name}"), "namespaceUid": namespace, "plugin": name, "externalId": "x", "capacity": capacity,
        });
        server
            .admin(Action::Create, Kind::RetainedDisk, name, json!({"spec": disk}))
            .unwrap();
        let create = write(
            Action::Create,
            Kind::Volume,
            name,
            json!({"spec": {"plugin": name, "capacity": "1Gi"}}),
        );
        let made = server
            .send(&developer, None, create)
            .map(|_| server.state.object::<Volume>(&key(Kind::Volume, name)).unwrap());
        assert_eq!(
            made.map(|volume| volume.status.external_id),
            outcome.map(String::from),
            "{name}"
        );
    }
}

#[test]
fn data_moves_to_no_node_that_its_job_could_not_use() {
    let (mut server, _) = with_local_volume();
    server
        .admin(
            Action::Patch,
            Kind::Node,
            "b",
            json!({"spec": {"taints": [{"key": "gpu"}]}}),
        )
        .unwrap();
    let features = json!({"status": {"agent": {"version": VERSION, "features": ["namespace:other"]}}});
    server.admin(Action::PatchStatus, Kind::Node, "c", features).unwrap();
    for node in ["b", "c"] {
        assert_eq!(
            order(&mut server, json!({"folder": {"node": node}})),
            Err(Reason::Conflict),
            "{node}"
        );
    }
}

#[test]
fn data_moves_to_no_node_that_has_its_own_for_the_same_slot() {
    let (mut server, _) = with_local_volume();
    let fence = Fence {
        lease: "scheduler".into(),
        holder: "s".into(),
        term: 1,
    };
    let twin = json!({"spec": {"folder": {"job": "j", "volume": "data", "node": "b"}}});
    server
        .send(&SCHEDULER, Some(&fence), write(Action::Create, Kind::Volume, "w", twin))
        .unwrap();
    assert_eq!(
        order(&mut server, json!({"folder": {"node": "b"}})),
        Err(Reason::Conflict)
    );
    order(&mut server, json!({"folder": {"node": "c"}})).unwrap();
}
