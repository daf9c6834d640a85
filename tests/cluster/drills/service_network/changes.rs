//! Requests that never stop, each with a lookup and a new connection.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use orch_api::NodePhase;
use serde_json::Value;

use super::*;

/// Clients on the first node: at an address of their own and on the node's, and one whose requests are slow.
struct Load(String);

impl Load {
    async fn begin(lab: &Lab) -> Self {
        let load = Self(lab.cluster.sandbox.path("requests"));
        let client = |name: &str, urls: &str| {
            let script = format!(
                "umask 0; while sleep 0.02; do for url in {urls}; do \
                 said=$(timeout 8 wget -qO- http://$url 2>&1); echo \"$? {name} $url $said\" >> {}; done; done",
                load.0
            );
            on_node(job(name, &script, json!({})), 0)
        };
        lab.apply(&[on_node(idler("first"), 0)]).await;
        for service in ["inner", "outer"] {
            lab.reaches("first", service).await;
        }
        let slow = client("slow", "inner/cgi-bin/slow outer/cgi-bin/slow");
        lab.apply(&[
            apart(client("networked", "inner outer")),
            client("plain", "inner outer"),
            slow,
        ])
        .await;
        load
    }

    fn lines(&self) -> Vec<String> {
        std::fs::read_to_string(&self.0)
            .unwrap_or_default()
            .lines()
            .map(String::from)
            .collect()
    }

    /// Waits for each client to finish the request that it is making, and one more.
    async fn has_not_failed_in(&self, what: &str) {
        let before = self.lines().len();
        until("every client goes on", async || {
            let count = |client| {
                self.lines()[before..]
                    .iter()
                    .filter(|line| line.contains(client))
                    .count()
            };
            [" networked ", " plain ", " slow "]
                .into_iter()
                .all(|client| count(client) > 1)
        })
        .await;
        let lines = self.lines();
        let failures = Vec::from_iter(lines.iter().filter(|line| !line.starts_with("0 ")));
        println!(
            "{} of {} requests have failed after {what}",
            failures.len(),
            lines.len()
        );
        assert!(failures.is_empty(), "{what}: {failures:#?}");
    }
}

fn services(version: u32) -> [Value; 2] {
    let elsewhere = json!({"attribute": "node.name", "operator": "!=", "value": "node-0"});
    let fields = json!({"count": 2, "constraints": [elsewhere], "spread": [{"attribute": "node.name"}]});
    [apart(web("inner")), web("outer")].map(|job| {
        let mut job = with(job, fields.clone());
        job["spec"]["groups"][0]["tasks"][0]["env"] = json!({"VERSION": version.to_string()});
        job
    })
}

async fn no_request_fails(outage: Duration) {
    let mut lab = Lab::start(3).await;
    lab.apply(&services(1)).await;
    let load = Load::begin(&lab).await;

    lab.apply(&services(2)).await;
    load.has_not_failed_in("a rollout").await;
    lab.cluster.orchctl(&["drain", "node-1"]).await;
    load.has_not_failed_in("a drain").await;

    for agent in &mut lab.cluster.agents {
        agent.kill();
    }
    load.has_not_failed_in("the death of every agent").await;
    for agent in &mut lab.cluster.agents {
        agent.start();
    }
    load.has_not_failed_in("their return").await;

    lab.cluster.servers[0].process.kill();
    // An agent that is upgraded meanwhile has only its disk to go by.
    for agent in &mut lab.cluster.agents {
        agent.terminate().await;
        agent.start();
    }
    tokio::time::sleep(outage).await;
    load.has_not_failed_in(&format!("{outage:?} with no control plane"))
        .await;
    lab.cluster.servers[0].process.start();
    lab.cluster.servers[0].ready().await;
    lab.apply(&services(3)).await;
    load.has_not_failed_in("its return, and another rollout").await;
}

mod brief {
    use super::*;

    #[tokio::test]
    #[ignore = "needs root, nftables and busybox-static"]
    async fn no_request_fails_in_a_change_or_a_short_outage() {
        no_request_fails(seconds(5)).await;
    }
}

mod full {
    use super::*;

    #[tokio::test]
    #[ignore = "needs root, nftables and busybox-static"]
    async fn no_request_fails_in_a_change_or_an_outage_beyond_a_rekeying() {
        no_request_fails(seconds(200)).await;
    }
}

#[tokio::test]
#[ignore = "needs root, nftables and busybox-static"]
async fn a_dead_nodes_instance_gets_nothing_once_it_has_expired() {
    let mut lab = Lab::start(3).await;
    lab.apply(&[on_node(apart(web("shop")), 1), on_node(apart(idler("client")), 0)])
        .await;
    lab.reaches("client", "shop").await;
    let address = lab.resolve("client", "shop.default").await;
    let mut pooled = within_network(pid_of(&lab.instance("client").await), || {
        TcpStream::connect((address, 80))
    })
    .unwrap();
    let services = json!({"services": [{"name": "shop", "port": "http"}]});
    lab.apply(&[on_node(with(apart(web("survivor")), services), 2)]).await;
    let dead = lab.instance("shop").await;

    lab.hosts[1].cut_power().await;
    lab.cluster.node_turns("node-1", NodePhase::Down).await;
    until("it has left the service", async || !lab.is_listed(&dead).await).await;
    // The connection that was open is reset, where it would have hung.
    pooled.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    pooled.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(
        pooled.read(&mut [0]).unwrap_err().kind(),
        std::io::ErrorKind::ConnectionReset
    );
    let pages = lab
        .exec(
            "client",
            "for i in $(seq 40); do timeout 2 wget -qO- http://shop || exit; done",
        )
        .await
        .unwrap();
    assert!(pages.lines().all(|page| page.starts_with("survivor")), "{pages}");
}
