//! Hosts and routers of two namespaces.

use std::net::SocketAddr;

use orch_api::{Allocation, Job, ObjectKey};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::inputs::ingress::start_traefik;

fn routed(cluster: &Cluster, namespace: &str, name: &str, tags: &[String]) -> Job {
    let fields = json!({"ports": [{"name": "http"}], "services": [{"name": name, "port": "http", "tags": tags}]});
    object(&format!("{namespace}/{name}"), sleeper(cluster, name, fields))
}

/// Makes the job, and stands in for an instance of it that answers with `NAMESPACE/NAME`. No controller may run.
async fn serve(cluster: &Cluster, namespace: &str, name: &str, tags: &[String]) {
    cluster
        .admin
        .create(&routed(cluster, namespace, name, tags))
        .await
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let path = format!("{namespace}/{name}");
    let service =
        json!({"name": name, "address": "127.0.0.1", "port": listener.local_addr().unwrap().port(), "tags": tags});
    let spec = json!({"job": name, "jobVersion": "v", "group": "main", "nodeName": "elsewhere"});
    cluster
        .admin
        .create(&object::<Allocation>(&path, json!({"spec": spec})))
        .await
        .unwrap();
    let status = json!({"status": {"phase": "Running", "services": [service]}});
    cluster
        .admin
        .patch_status::<Allocation>(&ObjectKey::new(namespace, name), &status)
        .await
        .unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut request = Vec::new();
            while !request.ends_with(b"\r\n\r\n") {
                request.push(stream.read_u8().await.unwrap());
            }
            stream
                .write_all(format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{path}").as_bytes())
                .await
                .unwrap();
        }
    });
}

async fn fetch(entry: SocketAddr, host: &str) -> String {
    let (Ok(mut stream), mut answer) = (TcpStream::connect(entry).await, String::new()) else {
        return String::new();
    };
    stream
        .write_all(format!("GET / HTTP/1.0\r\nhost: {host}\r\n\r\n").as_bytes())
        .await
        .unwrap();
    stream.read_to_string(&mut answer).await.unwrap();
    answer
}

#[tokio::test]
#[ignore = "needs traefik"]
async fn traefik_gives_each_host_to_its_holder_and_a_catch_all_the_rest() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    add_namespace(&cluster, "staging").await;
    let tags = |tags: &[&str]| Vec::from_iter(tags.iter().map(|tag| format!("traefik.http.{tag}")));
    for namespace in ["default", "staging"] {
        let rule = format!("routers.shop.rule=Host(`{namespace}.example`)");
        let mark = format!("middlewares.mark.headers.customResponseHeaders.Team={namespace}");
        serve(
            &cluster,
            namespace,
            "shop",
            &tags(&[&rule, &mark, "routers.shop.middlewares=mark"]),
        )
        .await;
    }
    let greedy = [
        "routers.all.rule=HostRegexp(`.+`) && !Host(`staging.example`)",
        "routers.all.priority=9999",
    ];
    let older = [
        "routers.old.rule=HostRegexp(`{any:.+}.example`)",
        "routers.old.rulesyntax=v2",
        "routers.old.priority=1",
    ];
    serve(&cluster, "staging", "all", &tags(&greedy)).await;
    serve(&cluster, "staging", "old", &tags(&older)).await;

    let (_traefik, entry) = start_traefik(&cluster).await;
    until("it routes", async || {
        fetch(entry, "other.test").await.ends_with("staging/all")
    })
    .await;
    for (host, team) in [
        ("default.example", "default"),
        ("DEFAULT.example.", "default"),
        ("staging.example", "staging"),
    ] {
        let answer = fetch(entry, host).await;
        assert!(
            answer.ends_with(&format!("{team}/shop")) && answer.contains(&format!("Team: {team}")),
            "{answer}"
        );
    }
    assert!(
        cluster
            .orchctl(&["why", "all", "-n", "staging"])
            .await
            .contains("the host default.example")
    );

    for (namespace, name) in [("default", "shop"), ("staging", "all")] {
        let sick = json!({"status": {"services": []}});
        cluster
            .admin
            .patch_status::<Allocation>(&ObjectKey::new(namespace, name), &sick)
            .await
            .unwrap();
        until("nobody gets the host", async || {
            fetch(entry, "default.example").await.contains(" 404 ")
        })
        .await;
    }
    until("the older syntax works", async || {
        fetch(entry, "other.example").await.ends_with("staging/old")
    })
    .await;
    assert!(fetch(entry, "default.example").await.contains(" 404 "));
}

#[tokio::test]
async fn of_two_applies_that_race_through_two_servers_one_is_refused() {
    let cluster = Cluster::start(Plan::on_etcd(&["apiserver"], 2)).await;
    add_namespace(&cluster, "staging").await;
    let [one, other] = [0, 1].map(|index| cluster.servers[index].client());
    for round in 0..20 {
        let tags = [format!("traefik.http.routers.shop.rule=Host(`{round}.example`)")];
        let [ours, theirs] = ["default", "staging"].map(|it| routed(&cluster, it, &format!("shop{round}"), &tags));
        let outcomes = <[_; 2]>::from(tokio::join!(one.create(&ours), other.create(&theirs)));
        let refusals = Vec::from_iter(
            outcomes
                .into_iter()
                .filter_map(|outcome| Some(outcome.err()?.to_string())),
        );
        assert!(
            matches!(&refusals[..], [only] if only.contains("is held by the namespace")),
            "{refusals:?}"
        );
    }
}
