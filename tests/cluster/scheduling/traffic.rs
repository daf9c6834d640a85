//! Rollouts and drains, as a client sees them that finds the service through discovery.

use std::cell::{Cell, RefCell};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use orch_api::Endpoint;
use tokio::net::TcpStream;

use super::*;

/// Serves `page`. With none it runs, and fails its check.
fn shop(cluster: &Cluster, count: u32, page: Option<&str>) -> Job {
    let publish = page
        .map(|page| format!("echo {page} > $ORCH_LOCAL_DIR/index.html; "))
        .unwrap_or_default();
    let serve = "exec /bin/busybox httpd -f -p 127.0.0.1:$ORCH_PORT_http -h $ORCH_LOCAL_DIR";
    let mut job = cluster.job("shop", count, &format!("{publish}{serve}"));
    let mut group = json!(job.spec.groups[0]);
    group["ports"] = json!([{"name": "http"}]);
    group["services"] = json!([{"name": "shop", "port": "http"}]);
    group["checks"] = json!([{"name": "page", "port": "http", "http": {}, "interval": "200ms", "timeout": "1m"}]);
    let deadline = if page.is_some() { "5m" } else { "1s" };
    group["update"] = json!({"autoRevert": true, "minHealthyTime": "200ms", "healthyDeadline": deadline});
    // For the request that was routed just before the instance left discovery.
    group["tasks"][0]["stop"] = json!({"delay": "2s"});
    job.spec.groups[0] = serde_json::from_value(group).unwrap();
    job
}

/// Sends requests for as long as `change` takes, and until only `count` instances are left. Each must be answered, and
/// discovery must never offer fewer. Returns the pages in the order in which they first came.
async fn under_traffic(cluster: &Cluster, count: usize, change: impl Future<Output = ()>) -> Vec<String> {
    let pages = RefCell::new(Vec::new());
    let is_over = Cell::new(false);
    let requests = async {
        let mut sent = 0;
        while !is_over.get() {
            let offered: Vec<_> = cluster
                .all::<Endpoint>("")
                .await
                .into_iter()
                .flat_map(|one| one.services)
                .collect();
            assert!(offered.len() >= count, "discovery offers only {offered:?}");
            let instance = &offered[sent % offered.len()];
            let address = SocketAddr::new(instance.address.parse::<IpAddr>().unwrap(), instance.port);
            assert!(address.ip().is_loopback(), "{address}");
            let (code, answer) = http_get(TcpStream::connect(address).await.expect("a request was dropped"), "/").await;
            assert_eq!(code, 200, "{answer}");
            let page = answer.lines().last().unwrap().to_string();
            if !pages.borrow().contains(&page) {
                pages.borrow_mut().push(page);
            }
            sent += 1;
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        println!("{sent} requests, and none dropped");
    };
    let changing = async {
        change.await;
        until("the other instances have ended", async || {
            cluster
                .phases("shop")
                .await
                .iter()
                .filter(|phase| !phase.is_finished())
                .count()
                == count
        })
        .await;
        is_over.set(true);
    };
    tokio::join!(requests, changing);
    pages.into_inner()
}

#[tokio::test]
#[ignore = "needs busybox-static"]
async fn an_update_a_revert_and_a_drain_drop_no_request() {
    let mut cluster = Cluster::with_agents(0).await;
    for _ in 0..2 {
        cluster.add_agent_with(&["--advertise", "127.0.0.1"]).await;
    }
    let apply = async |count, page| {
        let line = format!("apply --wait -f {}", file(&cluster, &shop(&cluster, count, page)));
        attempt(&cluster, &line).await
    };
    apply(3, Some("one")).await.unwrap();
    let update = async { drop(apply(3, Some("two")).await.unwrap()) };
    assert_eq!(under_traffic(&cluster, 3, update).await, ["one", "two"]);

    let bad = async {
        assert_has(
            &apply(3, None).await.unwrap_err(),
            &["reverted to version 2", "not become healthy"],
        )
    };
    assert_eq!(under_traffic(&cluster, 3, bad).await, ["two"]);

    apply(1, Some("two")).await.unwrap();
    let [only] = wanted(&cluster, "shop").await.try_into().unwrap();
    let drain = async {
        let progress = say(&cluster, &format!("drain {}", only.spec.node_name)).await;
        assert_has(
            &progress,
            &[
                " draining\n",
                &format!("1 left: default/{}", only.metadata.name),
                " drained\n",
            ],
        );
    };
    assert_eq!(under_traffic(&cluster, 1, drain).await, ["two"]);
    assert_ne!(wanted(&cluster, "shop").await[0].spec.node_name, only.spec.node_name);
}
