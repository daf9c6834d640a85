//! What a later token or namespace of the same name gets.

use std::collections::BTreeMap;

use orch_state::store_key;

use super::*;

impl Server {
    fn bind(&mut self, kind: Kind, name: &str) {
        self.admin(
            Action::Create,
            kind,
            name,
            json!({"role": "admin", "users": ["ci", "bob"]}),
        )
        .unwrap();
    }

    fn reads_secrets(&self, caller: &Identity) -> bool {
        let access = Access {
            verb: Verb::List,
            kind: Kind::Secret,
            subresource: "",
            key: &key(Kind::Secret, ""),
        };
        authorize(&self.state, caller, access).is_ok()
    }
}

#[test]
fn a_token_leaves_all_its_bindings_before_its_name_is_free() {
    let mut server = Server::at("0.2.0");
    server.bind(Kind::ClusterRoleBinding, "ahead");
    let first = server.user("ci", "viewer");
    let bob = server.user("bob", "viewer");
    assert!(server.reads_secrets(&first));
    for index in 0..100 {
        server.bind(Kind::RoleBinding, &format!("b{index}"));
    }
    let mut writes = vec![write(Action::Delete, Kind::Token, "ci", json!({}))];
    while !writes.is_empty() {
        assert!(server.state.get(Kind::Token, &ObjectKey::global("ci")).is_some());
        let admitted = server.decide(&Identity::Admin, None, &writes).unwrap();
        assert!(server.commit(&admitted) <= 64 && !server.reads_secrets(&first));
        assert!(admitted.conditions.contains_key("fences/_grants"));
        writes = admitted.unfinished;
    }
    let second = server.user("ci", "viewer");
    assert!(!server.reads_secrets(&second) && server.reads_secrets(&bob));
}

#[test]
fn a_namespace_that_goes_is_taken_out_of_its_tokens() {
    let mut server = Server::at("0.2.0");
    server
        .admin(Action::Create, Kind::Namespace, "shop", json!({}))
        .unwrap();
    server.user("model", "developer");
    let mut token = server.stored(Kind::Token, "model");
    for (name, namespaces) in [("one", json!(["shop"])), ("two", json!(["shop", "default"]))] {
        token["metadata"] = json!({});
        token["namespaces"] = namespaces;
        server.admin(Action::Create, Kind::Token, name, token.clone()).unwrap();
    }
    for _ in 0..2 {
        _ = server
            .admin(Action::Delete, Kind::Namespace, "shop", json!({}))
            .unwrap();
    }
    let left = ["one", "two"].map(|name| server.state.object::<Token>(&ObjectKey::global(name)).unwrap());
    assert_eq!(
        left.map(|token| format!("{} {:?}", token.role, token.namespaces)),
        [" []", r#"developer ["default"]"#]
    );

    // As 0.1.0 leaves it.
    server.admin(Action::Create, Kind::Token, "old", token).unwrap();
    server
        .admin(Action::Create, Kind::Namespace, "shop", json!({}))
        .unwrap();
    assert_eq!(server.stored(Kind::Token, "old")["namespaces"], json!(["default"]));
}

#[test]
fn a_restore_gives_a_snapshots_binding_to_no_later_token() {
    let mut server = Server::at("0.2.0");
    server.user("ci", "viewer");
    let bob = server.user("bob", "viewer");
    server.bind(Kind::ClusterRoleBinding, "ops");
    let all = Vec::from_iter(Kind::ALL.iter().map(|kind| Filter::all(*kind)));
    let entries = all.iter().flat_map(|filter| server.state.select(filter));
    let snapshot: BTreeMap<_, _> = entries
        .map(|it| (store_key(it.kind, &it.key), it.json.clone()))
        .collect();
    server.admin(Action::Delete, Kind::Token, "ci", json!({})).unwrap();
    let later = server.user("ci", "viewer");

    let begin = || Restoration::new(&server.state, Uid::default(), Time::default(), None);
    let earlier = begin();
    let mut restored = Admitted::default();
    for (key, value) in snapshot {
        restored
            .operations
            .push((key.clone(), earlier.rewrite(&key, value).unwrap()));
    }
    let carried = begin().continuing(earlier).carried_over().unwrap();
    restored
        .operations
        .extend(carried.into_iter().map(|(key, value)| (key, Some(value))));
    server.state = State::default();
    server.commit(&restored);
    assert!(server.reads_secrets(&bob) && !server.reads_secrets(&later));
}
