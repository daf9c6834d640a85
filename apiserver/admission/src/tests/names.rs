//! Which namespace has a plugin id, a host or a router.

use super::*;

const SHOP: &str = "http.routers.shop.rule=Host(`shop.example`)";

/// The tags are without their prefix, with `;` between them.
fn spec(tags: &str) -> Value {
    let tags = Vec::from_iter(tags.split(';').map(|tag| format!("traefik.{tag}")));
    json!({"groups": [{
        "name": "g", "tasks": [{"name": "t", "command": ["x"]}], "ports": [{"name": "p"}],
        "services": [{"name": "shop", "port": "p", "tags": tags}],
    }]})
}

fn shop(namespace: &str) -> ObjectKey {
    ObjectKey::new(namespace, "shop")
}

impl Server {
    fn with_teams() -> Self {
        let mut server = Self::at("0.2.0");
        for name in ["live", "beta"] {
            server.admin(Action::Create, Kind::Namespace, name, json!({})).unwrap();
        }
        server
    }

    fn deployment(&self, namespace: &str, spec: Value) -> Write {
        let action = if self.state.get(Kind::Job, &shop(namespace)).is_some() {
            Action::Patch
        } else {
            Action::Create
        };
        Write::new(
            action,
            Kind::Job,
            shop(namespace),
            &json!({"metadata": {"name": "shop"}, "spec": spec}),
        )
    }

    fn deploy(&mut self, namespace: &str, spec: Value) -> Result<usize, String> {
        let write = self.deployment(namespace, spec);
        let admitted = self
            .decide(&Identity::Admin, None, &[write])
            .map_err(|status| status.message)?;
        Ok(self.commit(&admitted))
    }

    /// As 0.1.0 does, which looks at no other namespace.
    fn deploy_blindly(&mut self, namespace: &str, spec: Value) {
        let names = std::mem::take(&mut self.state.names);
        let write = self.deployment(namespace, spec);
        let admitted = self.decide(&Identity::Admin, None, &[write]).unwrap();
        self.state.names = names;
        self.commit(&admitted);
    }

    /// Gives the namespace's job a healthy instance, whose port tells the namespace.
    fn serve(&mut self, namespace: &str) {
        let job: Job = self.state.object(&shop(namespace)).unwrap();
        let port = if namespace == "live" { 1 } else { 2 };
        let tags = &job.spec.groups[0].services[0].tags;
        let endpoint = json!({
            "metadata": {"namespace": namespace, "name": "shop"}, "job": "shop",
            "services": [{"name": "shop", "address": "10.0.0.1", "port": port, "tags": tags}],
        });
        self.plant(&format!("endpoints/{namespace}/shop"), Some(&endpoint));
    }

    fn traefik(&self) -> Value {
        let endpoints = Vec::from_iter(self.state.select(&Filter::all(Kind::Endpoint)).cloned());
        Services::new(&endpoints).traefik_configuration(&self.state.shared_names())
    }

    /// Each HTTP router's name and the port that it leads to.
    fn routes(&self) -> String {
        let http = &self.traefik()["http"];
        let route = |(name, router): (&String, &Value)| {
            let url = &http["services"][router["service"].as_str().unwrap()]["loadbalancer"]["servers"][0]["url"];
            format!("{name}:{}", url.as_str().unwrap().rsplit_once(':').unwrap().1)
        };
        Vec::from_iter(http["routers"].as_object().into_iter().flatten().map(route)).join(" ")
    }
}

#[test]
fn a_route_that_would_take_anothers_traffic_is_refused() {
    let db = "tcp.routers.r.rule=HostSNI(`*`);tcp.routers.r.entrypoints=";
    let udp = "udp.routers.r.entrypoints=";
    let rule = |rule: &str| format!("http.routers.r.rule={rule}");
    for (held, wanted, is_refused) in [
        (SHOP.into(), SHOP.into(), true),
        (
            SHOP.into(),
            rule("Host(`a`) || Host(`SHOP.example.`) && PathPrefix(`/x`)"),
            true,
        ),
        (
            SHOP.into(),
            "tcp.routers.r.rule=HostSNI(`shop.example`);tcp.routers.r.tls=true".into(),
            true,
        ),
        (
            SHOP.into(),
            rule("Host(`${ORCH_JOB}.example`);http.services.s${ORCH_INDEX}.loadbalancer.server.port=${X}"),
            true,
        ),
        (SHOP.into(), db.into(), true),
        (SHOP.into(), format!("{db}web"), true),
        (SHOP.into(), format!("{db}sql"), false),
        (SHOP.into(), SHOP.replace("shop.example", "beta.example"), false),
        (SHOP.into(), rule("PathPrefix(`/`)"), false),
        (
            rule("Host(`${ORCH_NAMESPACE}.example`)"),
            rule("Host(`${ORCH_NAMESPACE}.example`)"),
            false,
        ),
        ("enable=true".into(), "enable=true".into(), false),
        ("enable=true".into(), rule("Host(`shop-live`)"), true),
        (rule("PathPrefix(`/shop`)"), rule("PathPrefix(`/shop/cart`)"), true),
        (rule("PathPrefix(`/shop`)"), rule("PathPrefix(`/blog`)"), false),
        (rule("Host(`*.example`)"), SHOP.into(), true),
        (rule("HostRegexp(`.+`)"), SHOP.into(), false),
        (format!("{db}sql"), format!("{db}sql"), true),
        (format!("{udp}dns"), format!("{udp}dns"), true),
        (format!("{udp}dns"), format!("{udp}dns2"), false),
    ] {
        let (mut server, held): (_, String) = (Server::with_teams(), held);
        server.deploy("live", spec(&held)).unwrap();
        let refusal = server.deploy("beta", spec(&wanted)).err();
        assert_eq!(
            refusal.is_some_and(|it| it.contains("held by the namespace live")),
            is_refused,
            "{held} {wanted}"
        );
        server.deploy("live", json!({"priority": 40})).unwrap();
    }
}

#[test]
fn a_name_is_held_through_a_stop_and_a_rollout_and_free_after() {
    let mut server = Server::with_teams();
    server.deploy("live", spec(SHOP)).unwrap();
    let good = |version: u64| {
        Write::new(
            Action::PatchStatus,
            Kind::Job,
            shop("live"),
            &json!({"status": {"groups": [{"goodVersion": version}]}}),
        )
    };
    server.send(&Identity::Admin, None, good(1)).unwrap();
    for change in [json!({"stopped": true}), spec("enable=true")] {
        server.deploy("live", change).unwrap();
        assert!(server.deploy("beta", spec(SHOP)).is_err());
    }
    server.send(&Identity::Admin, None, good(3)).unwrap();
    server.deploy("beta", spec(SHOP)).unwrap();
    assert!(server.deploy("live", spec(SHOP)).is_err());
    let shared = json!({"metadata": {"annotations": {"orch.dev/shared-hosts": "a, shop.example"}}});
    server.admin(Action::Patch, Kind::Namespace, "live", shared).unwrap();
    server.deploy("live", spec(SHOP)).unwrap();
}

#[test]
fn a_plugin_id_is_one_namespaces_until_its_job_is_deleted() {
    let mut server = Server::with_teams();
    let plugin =
        json!({"groups": [{"name": "g", "tasks": [{"name": "t", "command": ["x"], "csiPlugin": {"id": "ebs"}}]}]});
    let both = ["live", "beta"].map(|namespace| server.deployment(namespace, plugin.clone()));
    assert!(
        server
            .decide(&Identity::Admin, None, &both)
            .unwrap_err()
            .message
            .contains("same transaction")
    );
    server.deploy("live", plugin.clone()).unwrap();
    assert!(
        server
            .deploy("beta", plugin.clone())
            .unwrap_err()
            .contains("the plugin id ebs is held")
    );
    server
        .send(
            &Identity::Admin,
            None,
            Write::new(Action::Delete, Kind::Job, shop("live"), &()),
        )
        .unwrap();
    server.deploy("beta", plugin).unwrap();
}

#[test]
fn of_two_that_race_for_a_name_the_second_is_decided_again() {
    for (last_taker, first, second) in [("", "live", "beta"), ("live", "live", "beta"), ("live", "beta", "live")] {
        let mut server = Server::with_teams();
        if !last_taker.is_empty() {
            server.deploy(last_taker, spec("enable=true")).unwrap();
        }
        let [first, second] = [first, second].map(|namespace| {
            let write = server.deployment(namespace, spec(SHOP));
            server.decide(&Identity::Admin, None, &[write]).unwrap()
        });
        assert!(
            first
                .operations
                .iter()
                .any(|(key, _)| second.conditions.contains_key(key)),
            "{last_taker}"
        );
    }
}

#[test]
fn the_same_names_serve_two_hosts_and_never_each_others() {
    let mut server = Server::with_teams();
    let tags = format!("{SHOP};http.routers.shop.middlewares=auth@nomad;http.middlewares.auth.basicauth.users=a:b");
    server.deploy("live", spec(&tags)).unwrap();
    server.deploy("live", json!({"stopped": true})).unwrap();
    server
        .deploy("beta", spec(&tags.replace("shop.example", "beta.example")))
        .unwrap();
    server.serve("beta");
    assert_eq!(server.routes(), "shop.beta:2");
    server.serve("live");
    assert_eq!(server.routes(), "shop:1 shop.beta:2");
    let routers = &server.traefik()["http"]["routers"];
    assert_eq!(
        [&routers["shop"], &routers["shop.beta"]].map(|it| &it["middlewares"][0]),
        ["auth@http", "auth.beta@http"]
    );
    assert!(server.state.conflicts(&shop("beta"))().is_empty());
}

#[test]
fn a_router_leads_to_no_service_of_another_namespace() {
    for (service, routes) in [
        ("shop", "r:2 shop:1"),
        ("shop-live", "shop:1"),
        ("shop-live.live@http", "shop:1"),
    ] {
        let mut server = Server::with_teams();
        server.deploy("live", spec(SHOP)).unwrap();
        server
            .deploy("beta", spec(&format!("http.routers.r.service={service}")))
            .unwrap();
        for namespace in ["live", "beta"] {
            server.serve(namespace);
        }
        assert_eq!(server.routes(), routes);
    }
}

#[test]
fn a_catch_all_leaves_out_a_held_host_even_if_nothing_serves_it() {
    let mut server = Server::with_teams();
    server
        .deploy("beta", spec("http.routers.all.rule=PathPrefix(`/`)"))
        .unwrap();
    server.serve("beta");
    server.deploy("live", spec(SHOP)).unwrap();
    let router = &server.traefik()["http"]["routers"]["all"];
    assert_eq!(
        router["rule"],
        r"(PathPrefix(`/`)) && !HostRegexp(`^(?i:shop\.example)\.?$`)"
    );
    assert_eq!(router["priority"], "PathPrefix(`/`)".len());
    assert!(server.state.conflicts(&shop("beta"))()[0].contains("the host shop.example"));
}

#[test]
fn a_stored_conflict_stays_decided_whatever_either_job_goes_through() {
    for earlier in [
        None,
        Some(spec("enable=true")),
        Some(json!({"stopped": true, "groups": spec(SHOP)["groups"]})),
    ] {
        let mut server = Server::with_teams();
        if let Some(spec) = earlier {
            server.deploy_blindly("beta", spec);
        }
        for namespace in ["live", "beta"] {
            server.deploy_blindly(namespace, spec(SHOP));
            server.serve(namespace);
        }
        let scrub = Write::new(
            Action::Patch,
            Kind::Job,
            shop("live"),
            &json!({"metadata": {"annotations": null}}),
        );
        for (namespace, stopped) in [("live", false), ("live", true), ("beta", false), ("live", false)] {
            server.deploy(namespace, json!({"stopped": stopped})).unwrap();
            server.send(&Identity::Admin, None, scrub.clone()).unwrap();
            assert_eq!(server.routes(), "shop:1");
        }
        server.plant("endpoints/live/shop", None);
        assert_eq!(server.routes(), "");
        assert!(server.state.conflicts(&shop("live"))().is_empty());
        assert!(server.state.conflicts(&shop("beta"))()[0].contains("shop.example is held by the namespace live"));
    }
}

#[test]
fn a_host_that_was_shared_by_paths_stays_so_and_no_further() {
    let mut server = Server::with_teams();
    let under = |path: &str| {
        spec(&format!(
            "http.routers.api.rule=Host(`shop.example`) && PathPrefix(`{path}`)"
        ))
    };
    for (namespace, spec) in [("live", spec(SHOP)), ("beta", under("/api"))] {
        server.deploy_blindly(namespace, spec);
        server.serve(namespace);
    }
    server.deploy("beta", json!({"priority": 40})).unwrap();
    assert_eq!(server.routes(), "api:2 shop:1");
    assert!(server.deploy("beta", under("/cart")).is_err());
}
