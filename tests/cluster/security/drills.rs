//! Floods and slow clients, which take time and must run alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use orch_api::{ConfigMap, ControllerName, Job, Kind, Lease, ObjectKey};
use orch_client::Request;
use serde_json::json;
use tokio::runtime::{Builder, Runtime};

use super::callers::*;
use super::overload::{ask, raw};
use crate::harness::*;

#[tokio::test]
#[ignore = "needs a minute"]
async fn a_client_that_reads_nothing_or_shows_no_credential_is_cut_off() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    for index in 0..16 {
        let large: ConfigMap = object(
            &format!("default/m{index}"),
            json!({"data": {"a": "x".repeat(600 << 10)}}),
        );
        cluster.admin.create(&large).await.unwrap();
    }
    let server = &cluster.servers[0];
    let _unread = server
        .client()
        .send(Request::get(Kind::ConfigMap.path(&key(""))))
        .await
        .unwrap();
    let _silent = dial(server.address, &authority(server), "localhost").await.unwrap();
    let mut idle = watch(&cluster.admin, Kind::Event, &key("quiet")).await.unwrap();
    let closed = async || metric(&cluster.admin, "orch_api_closed_connections_total").await;
    throughout(seconds(20), async || assert_eq!(closed().await, 0.0)).await;
    until("both are closed", async || closed().await == 2.0).await;
    until("their seats are free", async || {
        metric(&cluster.admin, r#"orch_api_seats{lane="users"}"#).await == 1.0
    })
    .await;
    cluster.admin.create(&note("quiet", "")).await.unwrap();
    assert!(idle.line().await.unwrap().is_some());
}

fn peak_mebibytes(server: &Server) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
}

/// On a thread of its own, so that it delays the server and not the test.
struct Flood {
    runtime: Option<Runtime>,
    refused: Arc<AtomicUsize>,
}

impl Flood {
    /// 500 connections offer 300 MiB of writes at a time, and dial again at once whatever they are told. One more
    /// keeps 3,000 reads and small writes in flight.
    fn begin(server: &Server, token: &str, large: &ConfigMap) -> Self {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let maps = Kind::ConfigMap.path(&key(""));
        let refused = Arc::new(AtomicUsize::new(0));
        let write = raw(
            "PUT",
            &Kind::ConfigMap.path(&large.metadata.key()),
            token,
            &json!(large).to_string(),
        );
        let address = server.address;
        let shared = Arc::new((authority(server), write));
        for _ in 0..500 {
            let shared = shared.clone();
            let refused = refused.clone();
            runtime.spawn(async move {
                loop {
                    let answer = ask(address, &shared.0, &shared.1).await.unwrap_or_default();
                    refused.fetch_add(answer.starts_with("HTTP/1.1 429").into(), Ordering::Relaxed);
                }
            });
        }
        let client = server.client().with_token(token).unwrap();
        for index in 0..3000 {
            let client = client.clone();
            let maps = maps.clone();
            runtime.spawn(async move {
                loop {
                    match index % 3 {
                        0 => drop(client.send(Request::get(&maps)).await),
                        1 => drop(client.list::<Job>("default", "", "").await),
                        _ => drop(client.patch::<ConfigMap>(&key("absent"), &json!({})).await),
                    }
                    tokio::task::yield_now().await;
                }
            });
        }
        Self {
            runtime: Some(runtime),
            refused,
        }
    }
}

impl Drop for Flood {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

#[tokio::test]
#[ignore = "needs the machine to itself"]
async fn a_flood_costs_no_heartbeat_no_lease_and_little_memory() {
    let cluster = Cluster::with_agents(2).await;
    cluster.launch(&cluster.sleeper("web", 2)).await;
    let server = &cluster.servers[0];
    let token = bearer(&cluster, "flooder --role developer").await;
    let terms = async || {
        let leases = cluster.all::<Lease>("").await;
        leases.into_iter().map(|lease| lease.spec.term).collect::<Vec<_>>()
    };
    let before = cluster.snapshot("web").await;
    let terms_before = terms().await;
    let calm_peak = peak_mebibytes(server);
    assert_eq!(terms_before.len(), ControllerName::ALL.len());
    let mut node_changes = watch(&cluster.admin, Kind::Node, &ObjectKey::default()).await.unwrap();
    for _ in 0..2 {
        node_changes.line().await.unwrap();
    }

    let large: ConfigMap = object("default/large", json!({"data": {"a": "x".repeat(600 << 10)}}));
    cluster.admin.create(&large).await.unwrap();
    let probe = node(&cluster, "probe").await.0;
    let mut slowest = Duration::ZERO;
    let flood = Flood::begin(server, &token, &large);
    throughout(seconds(20), async || {
        let began = Instant::now();
        let heartbeat = Request::post(Kind::Node.path(&ObjectKey::global("probe")) + "/heartbeat");
        probe.send(heartbeat.json(&json!({}))).await.unwrap();
        slowest = slowest.max(began.elapsed());
        cluster.admin.get::<Job>(&key("web")).await.unwrap();
    })
    .await;
    let refused = flood.refused.load(Ordering::Relaxed);
    drop(flood);

    let peak = peak_mebibytes(server);
    println!("the server's peak went from {calm_peak} MiB to {peak} MiB; {refused} large writes were refused");
    assert!(refused > 0 && peak < calm_peak + 200);
    report("the slowest heartbeat", slowest, seconds(2));
    assert_eq!((cluster.snapshot("web").await, terms().await), (before, terms_before));
    while let Ok(line) = tokio::time::timeout(seconds(1), node_changes.line()).await {
        let line = line.unwrap().expect("the server turned unready");
        assert!(
            String::from_utf8_lossy(&line).contains(r#""name":"probe""#),
            "a node changed: {line:?}"
        );
    }
}
