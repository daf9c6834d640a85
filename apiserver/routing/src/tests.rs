//! A server's state, changed by hand, and what a proxy comes to hold.

use std::collections::BTreeMap;

use orch_api::wire::ingress::{Answer, Answers, Proxy, Record, Subject};
use orch_api::{Kind, ObjectKey, Time, Uid};
use orch_state::{State, StoredChange, store_key};
use serde_json::{Value, json};

use crate::{FollowerId, Routing, overview};

struct Server {
    state: State,
    routing: Routing,
    follower: FollowerId,
    held: BTreeMap<Subject, Record>,
}

fn key(path: &str) -> ObjectKey {
    let (namespace, name) = path.split_once('/').unwrap_or(("", path));
    ObjectKey::new(namespace, name)
}

impl Server {
    fn new() -> Self {
        let mut routing = Routing::default();
        Self {
            state: State::default(),
            follower: routing.follow(),
            routing,
            held: BTreeMap::new(),
        }
    }

    /// A null deletes it. What the follower then holds must be what a new one would be told.
    fn store(&mut self, kind: Kind, path: &str, mut object: Value) {
        let key = key(path);
        self.state.version.0 += 1;
        let json = (!object.is_null()).then(|| {
            object["metadata"]["namespace"] = key.namespace.as_str().into();
            object["metadata"]["name"] = key.name.as_str().into();
            object.to_string().into_bytes()
        });
        let change = StoredChange::decode(&store_key(kind, &key), json.as_deref(), self.state.version).unwrap();
        let transition = self.state.apply(change).unwrap();
        self.routing.apply(&self.state, &transition);
        for (subject, record) in self.routing.take_update(self.follower).unwrap_or_default().changes {
            self.held.remove(&subject);
            self.held.extend(record.map(|record| (subject, record)));
        }
        let mut fresh = Routing::of(&self.state);
        let follower = fresh.follow();
        let told = fresh.take_update(follower).unwrap().changes.into_iter();
        assert_eq!(self.held, told.map(|(subject, it)| (subject, it.unwrap())).collect());
    }

    fn put_job(&mut self, path: &str, version: u64, routes: Value, good_version: Option<u64>) {
        let services = json!([{"name": "shop", "port": "http", "routes": routes}]);
        let spec = json!({"groups": [{"name": "web", "ports": [{"name": "http"}], "services": services}]});
        let uid = Uid::from_random_bits(1);
        let of_version = json!({"job": key(path).name, "jobUid": uid, "version": version, "template": spec});
        self.store(
            Kind::JobVersion,
            &format!("{path}-v{version}"),
            json!({"spec": of_version}),
        );
        let status = json!({"groups": [{"name": "web", "goodVersion": good_version}]});
        let metadata = json!({"uid": uid, "generation": version});
        self.store(
            Kind::Job,
            path,
            json!({"metadata": metadata, "spec": spec, "status": status}),
        );
    }

    fn put_allocation(&mut self, version: u64, desired: &str) {
        let spec = json!({
            "job": "shop", "jobVersion": format!("shop-v{version}"), "group": "web", "desired": desired,
            "ports": [{"name": "http", "port": 20000}],
        });
        let services = json!([{"name": "shop", "address": "192.0.2.1", "port": 20000}]);
        let allocation = json!({"spec": spec, "status": {"phase": "Running", "services": services}});
        self.store(Kind::Allocation, "a/shop-0", allocation);
    }

    /// Each route with its namespace, its instances and its problems, behind a proxy with every listener.
    /// `!` is the want of an instance.
    fn routes(&self) -> Vec<String> {
        let address = Some(([127, 0, 0, 1], 1).into());
        let proxy = Proxy {
            http: address,
            https: address,
            ..Proxy::default()
        };
        let answers = Answers {
            answers: vec![Answer {
                proxy,
                ..Answer::default()
            }],
            is_partial: false,
        };
        let routes = overview(&self.routing, &self.state, None, answers, Time::default()).routes;
        let line = |it: orch_api::wire::ingress::RouteStatus| {
            let problems = it
                .problems
                .concat()
                .replace("no instance is ready and listens on the service's port", "!");
            format!("{} {} {} {problems}", it.job.namespace, it.route, it.instances)
        };
        routes.into_iter().map(|it| line(it).trim().into()).collect()
    }
}

#[test]
fn a_changed_route_takes_effect_with_its_rollout() {
    let mut server = Server::new();
    server.put_job("a/shop", 1, json!([{"host": "${ORCH_NAMESPACE}.example"}]), None);
    assert_eq!(server.routes(), ["a http://a.example 0 !"]);
    server.put_allocation(1, "Run");
    server.put_job("a/shop", 2, json!([{"host": "new.example"}]), Some(1));
    assert_eq!(server.routes(), ["a http://a.example 1"]);
    server.put_allocation(2, "Run");
    assert_eq!(server.routes(), ["a http://a.example 0", "a http://new.example 1"]);
    server.put_job("a/shop", 2, json!([{"host": "new.example"}]), Some(2));
    server.put_allocation(2, "Stop");
    assert_eq!(server.routes(), ["a http://new.example 0 !"]);
}

#[test]
fn a_host_goes_to_one_namespace_unless_an_administrator_shares_it() {
    let mut server = Server::new();
    server.put_job("a/shop", 1, json!([{"host": "shop.example"}]), None);
    server.put_job("b/shop", 1, json!([{"host": "shop.example", "path": "/b"}]), None);
    assert_eq!(server.routes(), ["a http://shop.example 0 !"]);
    let annotations = json!({"orch.dev/shared-hosts": "shop.example"});
    server.store(Kind::Namespace, "b", json!({"metadata": {"annotations": annotations}}));
    assert_eq!(server.routes().len(), 2);
    server.store(Kind::Namespace, "b", json!({}));
    assert_eq!(server.routes().len(), 1);
    server.store(Kind::Job, "a/shop", Value::Null);
    assert_eq!(server.routes(), ["b http://shop.example/b 0 !"]);
}

#[test]
fn a_proxy_gets_only_the_key_pairs_that_routes_name() {
    let mut server = Server::new();
    let secret = json!({"data": {"tls.crt": "YQ==", "tls.key": "Yg==", "password": "c2VjcmV0"}});
    for path in ["a/other", "b/tls"] {
        server.store(Kind::Secret, path, secret.clone());
    }
    let routes = json!([{"host": "a.example", "tls": {"secret": "tls"}}, {"host": "b.example", "tls": "auto"}]);
    server.put_job("a/shop", 1, routes, None);
    assert_eq!(
        server.routes(),
        [
            "a https://a.example 0 there is no Secret tls with tls.crt and tls.key",
            "a https://b.example 0 it waits for its certificate: there is no CertificateIssuer",
        ]
    );
    server.store(Kind::Secret, "a/tls", secret);
    let secrets = |server: &Server| {
        Vec::from_iter(
            server
                .held
                .keys()
                .filter(|it| matches!(it, Subject::Secret(_)))
                .cloned(),
        )
    };
    assert_eq!(secrets(&server), [Subject::Secret(key("a/tls"))]);
    assert!(
        !json!(Vec::from_iter(server.held.values()))
            .to_string()
            .contains("c2VjcmV0")
    );
    server.store(Kind::Job, "a/shop", Value::Null);
    assert_eq!(secrets(&server), []);
}
