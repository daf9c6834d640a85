//! The gate, older readers and writers, and what is stored by later builds.

use orch_api::wire::Batch;

use super::*;

fn job(group: Value) -> Value {
    let mut whole = json!({"name": "main", "tasks": [{"name": "main", "command": ["x"]}]});
    whole
        .as_object_mut()
        .unwrap()
        .extend(group.as_object().unwrap().clone());
    json!({"spec": {"groups": [whole]}})
}

impl Server {
    pub(super) fn at(version: &str) -> Self {
        let mut server = Self::new();
        server.advance(version);
        server
    }

    pub(super) fn advance(&mut self, version: &str) -> usize {
        self.admin(
            Action::PatchStatus,
            Kind::Cluster,
            Cluster::NAME,
            json!({"status": {"version": version}}),
        )
        .unwrap()
    }

    fn refusal(&self, write: Write, options: &WriteOptions) -> Status {
        let mut context = Context {
            caller: &Identity::Admin,
            fence: None,
            now: Time::default(),
            new_uid: &mut Uid::random,
        };
        admit_with(&self.state, &mut context, &[write], options).unwrap_err()
    }

    pub(super) fn stored(&self, kind: Kind, name: &str) -> Value {
        serde_json::from_slice(&self.state.get(kind, &key(kind, name)).unwrap().json).unwrap()
    }

    /// Past admission.
    pub(super) fn plant(&mut self, key: &str, json: Option<&Value>) {
        self.state.version.0 += 1;
        let json = json.map(|json| serde_json::to_vec_pretty(json).unwrap());
        self.state
            .apply(StoredChange::decode(key, json.as_deref(), self.state.version).unwrap());
    }
}

#[test]
fn a_refusal_names_the_version_and_what_holds_it_back() {
    for (version, is_held, older, reason, words) in [
        (
            Some("0.1.0"),
            false,
            1,
            Reason::Invalid,
            "the cluster is at 0.1.0; these members are older: m00 (0.1.0)",
        ),
        (Some("0.1.0"), false, 14, Reason::Invalid, "m04 (0.1.0); and 9 more"),
        (Some("0.1.0"), true, 0, Reason::Invalid, "the cluster is held at 0.1.0"),
        (Some("0.1.0"), false, 0, Reason::Invalid, "about to advance"),
        (None, false, 1, Reason::Invalid, "m00 (0.1.0)"),
        (
            None,
            false,
            0,
            Reason::ServiceUnavailable,
            "is the keyring controller running?",
        ),
    ] {
        let mut server = version.map_or_else(Server::new, Server::at);
        server
            .admin(
                Action::Patch,
                Kind::Cluster,
                Cluster::NAME,
                json!({"spec": {"hold": is_held}}),
            )
            .unwrap();
        for index in 0..older {
            server
                .admin(
                    Action::Create,
                    Kind::Member,
                    &format!("m{index:02}"),
                    json!({"spec": {"version": "0.1.0"}}),
                )
                .unwrap();
        }
        let refusal = server.refusal(
            write(Action::Create, Kind::Job, "j", job(json!({"specimen": "x"}))),
            &WriteOptions::default(),
        );
        assert_eq!(
            (refusal.reason, is_transient(&server.state, &refusal)),
            (reason, reason != Reason::Invalid),
            "{refusal}"
        );
        for wanted in ["spec.groups[0].specimen", "needs version 0.2.0", words] {
            assert!(refusal.message.contains(wanted), "{refusal}");
        }
    }
}

#[test]
fn the_gate_holds_for_the_servers_own_writes_and_opens_with_the_roles() {
    let mut server = Server::at("0.1.0");
    let member = || {
        write(
            Action::Create,
            Kind::Member,
            "m",
            json!({"spec": {"version": "0.2.0", "unknown": ["x"]}}),
        )
    };
    assert_eq!(server.send(&Identity::ApiServer, None, member()), Err(Reason::Invalid));
    let names_it = |server: &Server, role| server.stored(Kind::Role, role).to_string().contains("specimens");
    assert!(!names_it(&server, "garbage-collector"));
    server
        .admin(Action::Patch, Kind::Role, "viewer", json!({"rules": []}))
        .unwrap();
    server
        .admin(Action::Delete, Kind::Role, "developer", json!({}))
        .unwrap();

    let new_controllers = orch_api::ControllerName::ALL
        .iter()
        .filter(|name| *name.info().since > V0_1)
        .count();
    assert_eq!(
        server.advance("0.2.0"),
        4 + 2 * new_controllers,
        "the cluster, the roles of the collector, the cache and the ingress, and a role and a binding for each new controller"
    );
    assert!(names_it(&server, "garbage-collector") && !names_it(&server, "viewer"));
    assert!(outdated_roles(&server.state).is_empty());
    server.send(&Identity::ApiServer, None, member()).unwrap();
    assert!(
        server.state.count(Kind::Role) < 2 * Batch::MAX_WRITES_PER_TRANSACTION,
        "all must fit in a transaction"
    );
}

#[test]
fn an_older_controller_erases_nothing_and_an_older_agent_is_shown_nothing_new() {
    let mut server = Server::at("0.2.0");
    let mut body = job(json!({"specimenNote": "x"}));
    let later = job(json!({"name": "later", "update": {"healthCheck": "specimen"}}))["spec"]["groups"][0].take();
    body["spec"]["groups"].as_array_mut().unwrap().push(later);
    server.admin(Action::Create, Kind::Job, "j", body).unwrap();
    let job: Job = server.state.object(&key(Kind::Job, "j")).unwrap();
    let options = WriteOptions {
        writer_version: Some(V0_1.clone()),
        ..WriteOptions::default()
    };
    assert_eq!(
        server
            .refusal(Write::update(&job.clone().within(&V0_1)), &options)
            .reason,
        Reason::Outdated
    );

    let entry = server
        .state
        .get(Kind::JobVersion, &key(Kind::JobVersion, &job.version_name()))
        .unwrap();
    let node = Identity::Node {
        name: "n".into(),
        uid: Uid::default(),
    };
    for (caller, version, is_whole) in [
        (&node, &V0_1, false),
        (&node, &V0_2, true),
        (&Identity::Admin, &V0_1, true),
    ] {
        let shown = String::from_utf8(Audience::new(caller, version.clone()).shown(entry).json.to_vec()).unwrap();
        assert_eq!(
            ["main", "later", "specimen"].map(|word| shown.contains(word)),
            [true, is_whole, is_whole],
            "{shown}"
        );
    }
}

#[test]
fn an_unknown_field_outlasts_every_sort_of_write() {
    let mut server = Server::at("0.2.0");
    server.admin(Action::Create, Kind::Job, "j", job(json!({}))).unwrap();
    let mut planted = server.stored(Kind::Job, "j");
    planted["metadata"]["shade"] = 1.into();
    planted["status"]["shade"] = 2.into();
    planted["spec"]["groups"][0]["drain"] = json!({"shade": 3});
    server.plant("jobs/default/j", Some(&planted));
    let mut with_another_first = job(json!({"name": "first"}));
    let changed = job(json!({"count": 2, "drain": {"maxParallel": 2}}))["spec"]["groups"][0].take();
    with_another_first["spec"]["groups"]
        .as_array_mut()
        .unwrap()
        .push(changed);
    for (action, body, group) in [
        (Action::Patch, json!({"metadata": {"labels": {"a": "b"}}}), 0),
        (Action::PatchStatus, json!({"status": {"running": 1}}), 0),
        (
            Action::Patch,
            json!({"metadata": {"labels": {"a": "c"}}, "spec": planted["spec"]}),
            0,
        ),
        (Action::Patch, with_another_first, 1),
    ] {
        assert!(server.admin(action, Kind::Job, "j", body).unwrap() > 0);
        let job = server.stored(Kind::Job, "j");
        let shades = [&job["metadata"], &job["status"], &job["spec"]["groups"][group]["drain"]].map(|it| &it["shade"]);
        assert_eq!(shades, [1, 2, 3], "{job}");
        assert_eq!(job.to_string().matches("shade").count(), 3, "{job}");
        assert_eq!(
            job["metadata"]["resourceVersion"],
            json!(server.state.get(Kind::Job, &key(Kind::Job, "j")).unwrap().version)
        );
    }
    assert_eq!(
        server.admin(Action::Patch, Kind::Job, "j", json!({"metadata": {"shade": 9}})),
        Err(Reason::BadRequest)
    );
    assert_eq!(server.state.unknown().0, 2, "the job and its new version");
    server.admin(Action::Delete, Kind::Job, "j", json!({})).unwrap();
    assert_eq!(server.state.unknown().0, 1);
}

#[test]
fn a_namespace_waits_for_what_is_unknown_in_it() {
    let mut server = Server::at("0.2.0");
    server
        .admin(Action::Create, Kind::Namespace, "team", json!({}))
        .unwrap();
    server.plant("widgets/team/w", Some(&json!({})));
    assert_eq!(
        server.state.unknown(),
        (1, vec!["widgets/team/w: its kind is unknown".into()])
    );
    let is_left_after_deletions = |server: &mut Server| {
        for _ in 0..2 {
            _ = server.admin(Action::Delete, Kind::Namespace, "team", json!({}));
        }
        server.state.get(Kind::Namespace, &ObjectKey::global("team")).is_some()
    };
    assert!(is_left_after_deletions(&mut server));
    server.plant("widgets/team/w", None);
    assert!(!is_left_after_deletions(&mut server));
}
