//! Metrics, logs and stopping.

use futures::{StreamExt, stream};
use orch_api::{Event, Kind};
use orch_client::Request;
use serde_json::Value;

use super::callers::*;
use crate::harness::*;

#[tokio::test]
async fn a_token_for_metrics_sees_requests_the_store_queues_and_nodes() {
    let cluster = Cluster::with_agents(1).await;
    let scraper = user(&cluster, "prometheus --role metrics -A").await;
    let _open = watch(&cluster.admin, Kind::Job, &key("")).await.unwrap();
    for series in [
        r#"orch_nodes{phase="Ready"}"#,
        r#"orch_store_objects{resource="tokens"}"#,
        r#"orch_api_requests_total{route="Enrol",code="200"}"#,
        r#"orch_api_streams{lane="users"}"#,
        r#"orch_api_queued{lane="users"}"#,
    ] {
        until(&format!("{series} is 1"), async || {
            metric(&scraper, series).await == 1.0
        })
        .await;
    }
    for series in [
        "orch_store_commit_seconds_count",
        "orch_api_request_seconds_count",
        "orch_api_connections",
    ] {
        assert!(metric(&scraper, series).await > 0.0, "{series}");
    }
}

#[tokio::test]
async fn a_server_that_stops_finishes_what_it_began_and_logs_in_json() {
    let mut cluster = Cluster::start(Plan::embedded(&["apiserver", "--log-format", "json"])).await;
    let scraper = user(&cluster, "prometheus --role metrics -A").await;
    let (release, released) = tokio::sync::oneshot::channel();
    let body = stream::once(released).map(|_| Ok(serde_json::to_vec(&note("late", "")).unwrap().into()));
    let server = &cluster.servers[0];
    let writer = cluster.servers[0].client();
    let writing = tokio::spawn(async move {
        writer
            .send(Request::post(Kind::Event.path(&key(""))).stream(body))
            .await
    });
    until("the write is under way", async || {
        metric(&scraper, r#"orch_api_seats{lane="users"}"#).await > 1.0
    })
    .await;

    server.process.signal(Signal::TERM);
    until("it turns others away", async || !server.is_ready().await).await;
    release.send(()).unwrap();
    writing.await.unwrap().unwrap().json::<Event>().await.unwrap();
    assert!(cluster.servers[0].process.exit().await.success());

    let output = cluster.servers[0].process.output();
    let lines: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines
            .iter()
            .any(|line| line["message"] == "the API server is ready" && line["level"] == "INFO")
    );
}
