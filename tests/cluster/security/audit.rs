//! The audit log.

use orch_api::wire::{Batch, Write};
use orch_api::{Job, Kind, Secret};
use serde_json::{Value, json};

use super::callers::*;
use crate::harness::*;

#[tokio::test]
async fn writes_and_secret_reads_are_logged_without_their_values() {
    let mut cluster = Cluster::with_agents(1).await;
    add_secret(&cluster, "default/db", "hunter2").await;
    let alice = user(&cluster, "alice --role developer").await;
    alice.create(&cluster.sleeper("web", 1)).await.unwrap();
    alice.get::<Job>(&key("web")).await.unwrap();
    alice.get::<Secret>(&key("db")).await.unwrap();
    watch(&alice, Kind::Secret, &key("db")).await.unwrap();
    alice.list::<Secret>("", "", "").await.unwrap_err();
    alice
        .patch::<Secret>(&key("db"), &json!({"stringData": {"password": "hunter3"}}))
        .await
        .unwrap();
    let transactions = ["default/new", "other/new"]
        .map(|path| vec![Write::create(&secret(path, "hunter4"))])
        .into();
    alice
        .batch(&Batch {
            fence: None,
            transactions,
        })
        .await
        .unwrap();
    cluster.running("web", 1).await;
    cluster.servers[0].process.terminate().await;

    let read = |name| std::fs::read_to_string(cluster.servers[0].file(name)).unwrap();
    let main = read("audit.log");
    let routine = read("audit-routine.log");
    let lines = main.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let lines: Vec<_> = lines.filter(|line| line["user"] == "alice").collect();
    let brief = |deed: &Value| {
        let words = ["verb", "resource", "namespace", "name"].map(|field| deed[field].as_str().unwrap_or("-"));
        format!("{} {}", words.join(" "), deed["code"])
    };
    let expected = [
        "create jobs default web 201",
        "get secrets default db 200",
        "watch secrets default db 200",
        "list secrets - - 403",
        "patch secrets default db 200",
        "create batch - - 200",
    ];
    assert_eq!(lines.iter().map(brief).collect::<Vec<_>>(), expected);
    let batched: Vec<_> = lines[5]["writes"].as_array().unwrap().iter().map(brief).collect();
    assert_eq!(
        batched,
        ["create secrets default new 200", "create secrets other new 403"]
    );
    assert!(
        lines
            .iter()
            .all(|line| line["address"].is_string() && line["time"].is_string())
    );

    assert!(
        routine.contains("controller:scheduler") && routine.contains("node:node-0"),
        "{routine}"
    );
    // The second is how "hunter" begins in base64.
    for absent in ["hunter", "aHVudGVy", "/heartbeat", r#""resource":"leases""#] {
        assert!(!main.contains(absent) && !routine.contains(absent), "{absent}");
    }
}
