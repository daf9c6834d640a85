//! What takes a right, and on which ways to it.

use super::*;

/// A plain job, with this merged into its spec, its group and its task.
fn job(spec: Value, group: Value, task: Value) -> Value {
    let merged = |mut plain: Value, more: Value| {
        json_patch::merge(&mut plain, &more);
        plain
    };
    let task = merged(
        json!({"name": "t", "command": ["x"], "envFrom": [{"configMap": "settings"}]}),
        task,
    );
    json!({"spec": merged(json!({"groups": [merged(json!({"name": "g", "tasks": [task]}), group)]}), spec)})
}

fn in_group(group: Value) -> Value {
    job(json!({}), group, json!({}))
}

fn in_task(task: Value) -> Value {
    job(json!({}), json!({}), task)
}

fn mounting(volume: &str) -> Value {
    in_group(json!({"volumes": [{"name": "v", "hostVolume": volume}]}))
}

impl Server {
    fn allows(&mut self, caller: &Identity, action: Action, kind: Kind, name: &str, body: Value) -> bool {
        match self.send(caller, None, write(action, kind, name, body)) {
            Err(reason) => assert_eq!(reason, Reason::Forbidden),
            Ok(_) => return true,
        }
        false
    }

    fn lets_in(&self, caller: &Identity, kind: Kind, name: &str, subresource: &str) -> bool {
        let verb = if subresource == "scale" {
            Verb::Patch
        } else {
            Verb::Create
        };
        authorize(
            &self.state,
            caller,
            Access {
                verb,
                kind,
                subresource,
                key: &key(kind, name),
            },
        )
        .is_ok()
    }

    fn give(&mut self, user: &str, rule: Value) {
        self.admin(Action::Create, Kind::Role, user, json!({"rules": [rule]}))
            .unwrap();
        self.admin(
            Action::Create,
            Kind::RoleBinding,
            user,
            json!({"role": user, "users": [user]}),
        )
        .unwrap();
    }

    fn add_node(&mut self, name: &str, feature: &str) {
        self.admin(Action::Create, Kind::Node, name, json!({})).unwrap();
        self.admin(
            Action::PatchStatus,
            Kind::Node,
            name,
            json!({"status": {"agent": {"features": [feature]}}}),
        )
        .unwrap();
    }

    /// An allocation of the job's present version, named after its node.
    fn place(&mut self, job: &str, node: &str) -> Value {
        let version = self.state.object::<Job>(&key(Kind::Job, job)).unwrap().version_name();
        let body = json!({"spec": {"job": job, "jobVersion": version, "group": "g", "nodeName": node}});
        self.admin(Action::Create, Kind::Allocation, node, body.clone())
            .unwrap();
        body
    }
}

#[test]
fn each_power_takes_its_own_right_by_name() {
    let container = |docker: Value| in_task(json!({"image": "i", "docker": docker}));
    let port = |number: u16| in_group(json!({"ports": [{"name": "p", "static": number}]}));
    let priority = |number: u8| job(json!({"priority": number}), json!({}), json!({}));
    let disk = json!({"spec": {"plugin": "p", "externalId": "d"}});
    for (body, resource, name, other) in [
        (container(json!({"privileged": true})), "privileged", "", ""),
        (container(json!({"capAdd": ["NET_ADMIN"]})), "privileged", "", ""),
        (container(json!({"devices": ["/dev/kvm"]})), "privileged", "", ""),
        (in_task(json!({"user": "root"})), "hostusers", "root", "db"),
        (in_task(json!({"csiPlugin": {"id": "ebs"}})), "csiplugins", "ebs", "nfs"),
        (mounting("db"), "hostvolumes", "db", "db2"),
        (
            in_group(json!({"volumes": [{"name": "v", "hostPath": "/srv/a"}]})),
            "hostpaths",
            "/srv/a/",
            "/srv",
        ),
        (
            job(json!({}), json!({"network": {"mode": "host"}}), json!({"image": "i"})),
            "hostnetwork",
            "",
            "",
        ),
        (port(1023), "hostports", "1023", "80"),
        (
            in_group(json!({"tolerations": [{"key": "gpu"}]})),
            "taints",
            "gpu",
            "db",
        ),
        (priority(60), "priorities", "70", "59"),
        (disk, "disks", "p/d", "q/d"),
    ] {
        let mut server = Server::at("0.2.0");
        let kind = if resource == "disks" { Kind::Volume } else { Kind::Job };
        let rule = |resource: &str, name: &str| json!({"verbs": ["use"], "resources": [resource], "resourceNames": Vec::from_iter(name.split_terminator(' '))});
        server.give("near", rule(if other.is_empty() { "taints" } else { resource }, other));
        server.give("named", rule(resource, name));
        for (user, role, is_allowed) in [
            ("plain", "developer", false),
            ("near", "developer", false),
            ("named", "developer", true),
            ("own", "admin", true),
        ] {
            let caller = server.user(user, role);
            assert_eq!(
                server.allows(&caller, Action::Create, kind, user, body.clone()),
                is_allowed,
                "{user}: {body}"
            );
            // A disk has only one Volume.
            let _ = server.admin(Action::Delete, Kind::Volume, user, json!({}));
        }
    }
    let mut server = Server::at("0.2.0");
    let developer = server.user("dev", "developer");
    let harmless = [
        port(1024),
        priority(50),
        in_task(json!({"image": "i", "user": "root"})),
        in_group(json!({"network": {"mode": "host"}})),
    ];
    for (index, body) in harmless.into_iter().enumerate() {
        assert!(
            server.allows(&developer, Action::Create, Kind::Job, &format!("j{index}"), body),
            "{index}"
        );
    }
}

#[test]
fn without_the_right_such_a_job_can_be_stopped_and_deleted_and_no_more() {
    let mut server = Server::at("0.2.0");
    let developer = server.user("dev", "developer");
    server.admin(Action::Create, Kind::Job, "j", mounting("db")).unwrap();
    server.place("j", "n");
    for (kind, name, subresource) in [
        (Kind::Job, "j", "scale"),
        (Kind::Job, "j", "controls"),
        (Kind::Allocation, "n", "exec"),
        (Kind::Allocation, "n", "portforward"),
        (Kind::Allocation, "n", "signal"),
        (Kind::Allocation, "n", "restart"),
        (Kind::Allocation, "n", "evict"),
    ] {
        assert!(!server.lets_in(&developer, kind, name, subresource), "{subresource}");
        assert!(server.lets_in(&developer, kind, "other", subresource), "{subresource}");
    }
    let mut changed = mounting("db");
    changed["spec"]["groups"][0]["tasks"][0]["command"] = json!(["y"]);
    for (action, kind, name, body, is_allowed) in [
        (
            Action::Create,
            Kind::ConfigMap,
            "settings",
            json!({"data": {"LD_PRELOAD": "x"}}),
            false,
        ),
        (Action::Create, Kind::ConfigMap, "other", json!({}), true),
        (Action::Create, Kind::Secret, "settings", json!({}), true),
        (Action::Patch, Kind::Job, "j", changed, false),
        (Action::Patch, Kind::Job, "j", mounting("db"), true),
        (
            Action::Patch,
            Kind::Job,
            "j",
            json!({"metadata": {"labels": {"a": "b"}}}),
            true,
        ),
        (
            Action::Patch,
            Kind::Job,
            "j",
            json!({"spec": {"stopped": true, "priority": 1}}),
            false,
        ),
        (Action::Patch, Kind::Job, "j", json!({"spec": {"stopped": true}}), true),
        (
            Action::Patch,
            Kind::Job,
            "j",
            json!({"spec": {"stopped": false}}),
            false,
        ),
        (Action::Delete, Kind::Job, "j", json!({}), true),
        (Action::Delete, Kind::Allocation, "n", json!({}), true),
    ] {
        assert_eq!(
            server.allows(&developer, action, kind, name, body.clone()),
            is_allowed,
            "{action:?} {body}"
        );
    }
}

#[test]
fn giving_a_power_up_opens_nothing_that_still_has_it() {
    let mut server = Server::at("0.2.0");
    let developer = server.user("dev", "developer");
    server.admin(Action::Create, Kind::Job, "j", mounting("db")).unwrap();
    let good = |version: u64| json!({"status": {"groups": [{"name": "g", "goodVersion": version}]}});
    server.admin(Action::PatchStatus, Kind::Job, "j", good(1)).unwrap();
    server.place("j", "n");
    assert!(!server.allows(&developer, Action::Patch, Kind::Job, "j", in_group(json!({"count": 9}))));
    assert!(server.allows(&developer, Action::Patch, Kind::Job, "j", in_group(json!({}))));
    assert!(!server.lets_in(&developer, Kind::Job, "j", "controls"));
    server.admin(Action::PatchStatus, Kind::Job, "j", good(2)).unwrap();
    assert!(server.lets_in(&developer, Kind::Job, "j", "controls"));
    assert!(!server.lets_in(&developer, Kind::Allocation, "n", "exec"));
    assert!(!server.allows(&developer, Action::Create, Kind::ConfigMap, "settings", json!({})));
    server.send(&Identity::Admin, None, report("n", "Stopped")).unwrap();
    assert!(server.allows(&developer, Action::Create, Kind::ConfigMap, "settings", json!({})));
}

#[test]
fn an_allocation_written_directly_takes_the_rights_of_its_version() {
    let mut server = Server::at("0.2.0");
    let placer = server.user("placer", "viewer");
    server
        .admin(
            Action::Create,
            Kind::Role,
            "placer",
            json!({"rules": [{"verbs": ["*"], "resources": ["allocations"]}]}),
        )
        .unwrap();
    server
        .admin(
            Action::Create,
            Kind::ClusterRoleBinding,
            "placer",
            json!({"role": "placer", "users": ["placer"]}),
        )
        .unwrap();
    server
        .admin(
            Action::Create,
            Kind::Node,
            "tainted",
            json!({"spec": {"taints": [{"key": "gpu"}]}}),
        )
        .unwrap();
    for (name, body, is_allowed) in [
        ("plain", in_group(json!({})), true),
        ("tainted", in_group(json!({})), false),
        ("db", mounting("db"), false),
    ] {
        server.admin(Action::Create, Kind::Job, name, body).unwrap();
        let body = server.place(name, name);
        assert_eq!(
            server.allows(&placer, Action::Create, Kind::Allocation, &format!("{name}-2"), body),
            is_allowed
        );
        assert!(server.allows(
            &placer,
            Action::Patch,
            Kind::Allocation,
            name,
            json!({"spec": {"desired": "Stop"}})
        ));
    }
}

#[test]
fn a_user_that_an_agent_names_needs_no_right_and_reaches_no_other_node() {
    let mut server = Server::at("0.2.0");
    let developer = server.user("dev", "developer");
    let body = in_task(json!({"user": "db"}));
    server.add_node("open", "privileged");
    server.add_node("theirs", "user:other/db");
    assert!(!server.allows(&developer, Action::Create, Kind::Job, "j", body.clone()));
    server.add_node("own", "user:default/db");
    assert!(server.allows(&developer, Action::Create, Kind::Job, "j", body));
    assert!(server.allows(
        &developer,
        Action::Patch,
        Kind::Job,
        "j",
        json!({"metadata": {"labels": null}})
    ));
    let is_confined = |server: &Server| {
        server
            .stored(Kind::Job, "j")
            .to_string()
            .contains(Power::ALLOWED_USERS_LABEL)
    };
    assert!(is_confined(&server) && server.lets_in(&developer, Kind::Job, "j", "scale"));
    for (node, is_allowed) in [("own", true), ("open", false)] {
        server.place("j", node);
        assert_eq!(server.lets_in(&developer, Kind::Allocation, node, "exec"), is_allowed);
    }
    server
        .admin(Action::Patch, Kind::Job, "j", in_task(json!({"user": "root"})))
        .unwrap();
    assert!(!is_confined(&server));
}

#[test]
fn until_a_role_can_name_powers_a_namespace_keeps_those_that_it_has() {
    let mut server = Server::at("0.1.0");
    let developer = server.user("dev", "developer");
    server
        .admin(Action::Create, Kind::Job, "j", in_task(json!({"user": "db"})))
        .unwrap();
    server.place("j", "n");
    let changed = |command: &str| in_task(json!({"user": "db", "command": [command]}));
    assert!(server.allows(&developer, Action::Patch, Kind::Job, "j", changed("y")));
    assert!(server.stored(Kind::Job, "j")["metadata"]["labels"].is_null());
    assert!(server.lets_in(&developer, Kind::Allocation, "n", "exec"));
    assert!(!server.allows(&developer, Action::Create, Kind::Job, "k", mounting("db")));
    let role = json!({"rules": [{"verbs": ["use"], "resources": ["hostusers"]}]});
    assert_eq!(
        server.admin(Action::Create, Kind::Role, "r", role),
        Err(Reason::Invalid)
    );
    server.advance("0.2.0");
    assert!(!server.allows(&developer, Action::Patch, Kind::Job, "j", changed("z")));
}

#[test]
fn nobody_grants_more_of_a_power_than_they_hold() {
    let mut server = Server::at("0.2.0");
    let lead = server.user("lead", "viewer");
    let uses =
        |resource: &str, names: Value| json!({"verbs": ["use"], "resources": [resource], "resourceNames": names});
    let rules = [
        json!({"verbs": ["*"], "resources": ["roles"]}),
        uses("priorities", json!(["60"])),
    ];
    server
        .admin(Action::Create, Kind::Role, "lead", json!({"rules": rules}))
        .unwrap();
    server
        .admin(
            Action::Create,
            Kind::ClusterRoleBinding,
            "lead",
            json!({"role": "lead", "users": ["lead"]}),
        )
        .unwrap();
    for (rule, is_allowed) in [
        (uses("priorities", json!(["55", "61"])), false),
        (uses("priorities", json!([])), false),
        (uses("hostports", json!(["60"])), false),
        (uses("*", json!([])), false),
        (uses("priorities", json!(["55"])), true),
    ] {
        assert_eq!(
            server.allows(&lead, Action::Create, Kind::Role, "r", json!({"rules": [rule]})),
            is_allowed
        );
    }
    for rule in [
        uses("jobs", json!([])),
        uses("privileged", json!(["x"])),
        uses("priorities", json!(["high"])),
        uses("taints", json!(["*"])),
        json!({"verbs": ["get"], "resources": ["taints"]}),
        json!({"verbs": ["get"], "resources": ["secrets"], "resourceNames": ["db"]}),
    ] {
        assert_eq!(
            server.admin(Action::Create, Kind::Role, "s", json!({"rules": [rule]})),
            Err(Reason::Invalid)
        );
    }
}
