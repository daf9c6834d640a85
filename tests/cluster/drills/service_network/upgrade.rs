//! From the last release, whose containers are on Docker's bridge.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;

use orch_api::{Cluster, Release};

use super::*;
use crate::network::engine::boxed;

#[tokio::test]
#[ignore = "needs root, nftables, dockerd, busybox-static and the last release"]
async fn an_upgrade_restarts_no_container_and_older_agents_services_are_reached() {
    let mut sandbox = Sandbox::of_last_release();
    let program = sandbox.path("orch");
    symlink(std::mem::replace(&mut sandbox.orch, program.clone()), &program).unwrap();
    let mut lab = Lab::with_engines(sandbox, 2, "").await;
    let everywhere = json!({"count": 2, "distinctNodes": true, "ports": [{"name": "http", "containerPort": 8080}]});
    lab.apply(&[boxed(with(web("shop"), everywhere)), on_node(web("blog"), 1)])
        .await;
    let containers = async |lab: &Lab| {
        let started = "docker ps --filter label=orch.dev/job=shop --quiet | xargs docker inspect -f '{{.Id}} {{.State.StartedAt}}'";
        [lab.on_host(0, started).await, lab.on_host(1, started).await]
    };
    let before = containers(&lab).await;
    let all = BTreeSet::from_iter(
        lab.instances("shop")
            .await
            .into_iter()
            .map(|one| one.metadata.name.to_string()),
    );

    std::fs::remove_file(&program).unwrap();
    symlink(ORCH, &program).unwrap();
    lab.cluster.sandbox.orchctl = ORCHCTL.into();
    lab.cluster.servers[0].process.terminate().await;
    lab.cluster.servers[0].process.start();
    until("the version has advanced", async || {
        let cluster = lab.cluster.admin.get::<Cluster>(&Cluster::key()).await;
        cluster.is_ok_and(|cluster| cluster.status.version == Some(Release::current()))
    })
    .await;
    for node in 0..2 {
        lab.cluster.agents[node].terminate().await;
        lab.cluster.agents[node].start();
        lab.apply(&[on_node(apart(boxed(idler("client"))), 0), on_node(idler("plain"), 0)])
            .await;
        for client in ["client", "plain"] {
            until(&format!("{client} has reached both instances"), async || {
                let pages = lab
                    .exec(
                        client,
                        "for i in $(seq 20); do timeout 2 wget -qO- http://shop:8080 || exit; done",
                    )
                    .await;
                pages.is_ok_and(|pages| BTreeSet::from_iter(pages.lines().map(String::from)) == all)
            })
            .await;
            lab.reaches(client, "blog").await;
        }
        assert_eq!(containers(&lab).await, before);
    }

    // The second node's supervisor is still the old one, which would leave a process on the node's network.
    lab.submit(&[on_node(apart(idler("networked")), 1)]).await;
    until("why explains it", async || {
        lab.cluster
            .orchctl(&["why", "networked"])
            .await
            .contains("its own address")
    })
    .await;
    for client in ["client", "plain"] {
        lab.reaches(client, "blog").await;
    }
}
