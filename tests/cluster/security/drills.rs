//! Floods and slow clients, which take time and must run alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use orch_api::{ConfigMap, ControllerName, Job, Kind, Lease, ObjectKey};
use orch_client::Request;
use serde_json::json;
use tokio::task::JoinSet;

use super::callers::*;
use super::overload::{ask, raw};
use crate::harness::*;

#[tokio::test]
#[ignore = "needs a minute"]
async fn a_client_that_reads_nothing_or_shows_no_credential_is_cut_off() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    for index in 0..16 {
        let large: ConfigMap = object(&format!("default/m{index}"), json!({"data": {"a": "x".repeat(600 << 10)}}));
        cluster.admin.create(&large).await.unwrap();
    }
    let server = &cluster.servers[0];
    let _unread = server.client().send(Request::get(Kind::ConfigMap.path(&key("")))).await.unwrap();
    let _silent = dial(server.address, &authority(server), "localhost").await.unwrap();
    let mut idle = watch(&cluster.admin, Kind::Event, &key("quiet")).await.unwrap();
    let closed = async || metric(&cluster.admin, "orch_api_closed_connections_total").await;
    throughout(seconds(20), async || assert_eq!(closed().await, 0.0)).await;
    until("both are closed", async || closed().await == 2.0).await;
    until("their seats are free", async || metric(&cluster.admin, r#"orch_api_seats{lane="users"}"#).await == 1.0)
        .await;
    cluster.admin.create(&note("quiet", "")).await.unwrap();
    assert!(idle.line().await.unwrap().is_some());
}

fn peak_mebibytes(server: &Server) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the machine to itself"]
async fn a_flood_costs_no_heartbeat_no_lease_and_little_memory() {
    let cluster = Cluster::with_agents(2).await;
    cluster.launch(&cluster.sleeper("web", 2)).await;
    let (server, token) = (&cluster.servers[0], bearer(&cluster, "flooder --role developer").await);
    let terms = async || {
        let leases = cluster.all::<Lease>("").await;
        leases.into_iter().map(|lease| lease.spec.term).collect::<Vec<_>>()
    };
    let (before, terms_before, calm_peak) = (cluster.snapshot("web").await, terms().await, peak_mebibytes(server));
    assert_eq!(terms_before.len(), ControllerName::ALL.len());
    let mut node_changes = watch(&cluster.admin, Kind::Node, &ObjectKey::default()).await.unwrap();
    for _ in 0..2 {
        node_changes.line().await.unwrap();
    }

    // It ignores Retry-After. The large writes alone offer 300 MiB at a time.
    let (mut flood, refused) = (JoinSet::new(), Arc::new(AtomicUsize::new(0)));
    let large: ConfigMap = object("default/large", json!({"data": {"a": "x".repeat(600 << 10)}}));
    cluster.admin.create(&large).await.unwrap();
    let maps = Kind::ConfigMap.path(&key(""));
    let request: Arc<[u8]> = raw("PUT", &format!("{maps}/large"), &token, &json!(large).to_string()).into();
    for _ in 0..500 {
        let (address, authority, request, refused) =
            (server.address, authority(server), request.clone(), refused.clone());
        flood.spawn(async move {
            loop {
                let answer = ask(address, &authority, &request).await.unwrap_or_default();
                refused.fetch_add(answer.starts_with("HTTP/1.1 429").into(), Ordering::Relaxed);
            }
        });
    }
    let flooder = server.client().with_token(&token).unwrap();
    for index in 0..3000 {
        let (flooder, maps) = (flooder.clone(), maps.clone());
        flood.spawn(async move {
            loop {
                match index % 3 {
                    0 => drop(flooder.send(Request::get(&maps)).await),
                    1 => drop(flooder.list::<Job>("default", "", "").await),
                    _ => drop(flooder.patch::<ConfigMap>(&key("absent"), &json!({})).await),
                }
                tokio::task::yield_now().await;
            }
        });
    }
    let ((probe, _), mut slowest) = (node(&cluster, "probe").await, Duration::ZERO);
    let probe = probe.only_to(server.url()).unwrap();
    throughout(seconds(20), async || {
        let began = Instant::now();
        let heartbeat = Request::post(Kind::Node.path(&ObjectKey::global("probe")) + "/heartbeat");
        probe.send(heartbeat.json(&json!({}))).await.unwrap();
        slowest = slowest.max(began.elapsed());
        cluster.admin.get::<Job>(&key("web")).await.unwrap();
    })
    .await;
    flood.shutdown().await;

    let (peak, refused) = (peak_mebibytes(server), refused.load(Ordering::Relaxed));
    println!("the server's peak went from {calm_peak} MiB to {peak} MiB; {refused} large writes were refused");
    assert!(refused > 0 && peak < calm_peak + 200);
    report("the slowest heartbeat", slowest, seconds(2));
    assert_eq!((cluster.snapshot("web").await, terms().await), (before, terms_before));
    while let Ok(line) = tokio::time::timeout(seconds(1), node_changes.line()).await {
        let line = line.unwrap().expect("the server turned unready");
        assert!(String::from_utf8_lossy(&line).contains(r#""name":"probe""#), "a node changed: {line:?}");
    }
}
