//! Every change is a rollout, and finished work stays finished.

mod bad;
mod batch;
mod images;
mod inputs;
mod migrations;

use orch_api::{Allocation, Job};
use serde_json::{Value, json};

use crate::harness::*;

/// A sleeper or a script, with these fields of its group and of its task.
fn with(job: Job, group: Value, task: Value) -> Value {
    let mut job = json!({"apiVersion": "orch.dev/v1", "kind": "Job", "metadata": job.metadata.key(), "spec": job.spec});
    merge(&mut job["spec"]["groups"][0]["tasks"][0], task);
    merge(&mut job["spec"]["groups"][0], group);
    job
}

fn merge(base: &mut Value, more: Value) {
    match more {
        Value::Object(fields) => fields
            .into_iter()
            .for_each(|(name, value)| merge(&mut base[name], value)),
        other => *base = other,
    }
}

fn batch(mut job: Job) -> Job {
    job.spec.r#type = orch_api::JobType::Batch;
    job
}

fn config_map(name: &str, mode: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"MODE": mode}})
}

/// What orchctl prints or, if it fails, complains of.
async fn attempt(cluster: &Cluster, line: &str) -> Result<String, String> {
    run(cluster.orchctl_command(&Vec::from_iter(line.split_whitespace()))).await
}

async fn say(cluster: &Cluster, line: &str) -> String {
    attempt(cluster, line)
        .await
        .unwrap_or_else(|error| panic!("{line}: {error}"))
}

async fn apply(cluster: &Cluster, flags: &str, objects: &[&Value]) -> Result<String, String> {
    let path = cluster
        .sandbox
        .path(&format!("{}.json", objects[0]["metadata"]["name"].as_str().unwrap()));
    std::fs::write(&path, json!(objects).to_string()).unwrap();
    attempt(cluster, &format!("apply {flags} -f {path}")).await
}

async fn wanted(cluster: &Cluster, job: &str) -> Vec<Allocation> {
    cluster
        .allocations(job)
        .await
        .into_iter()
        .filter(Allocation::is_wanted)
        .collect()
}

async fn why_says(cluster: &Cluster, job: &str, words: &str) {
    until(&format!("`why {job}` says {words:?}"), async || {
        say(cluster, &format!("why {job}")).await.contains(words)
    })
    .await;
}

/// The lines of a file in the sandbox.
fn lines(cluster: &Cluster, file: &str) -> Vec<String> {
    std::fs::read_to_string(cluster.sandbox.path(file))
        .unwrap_or_default()
        .lines()
        .map(String::from)
        .collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
