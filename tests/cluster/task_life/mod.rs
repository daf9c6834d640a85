//! The life of tasks on a node: their stages, health and images, changes to their inputs, and reboots.

mod changes;
mod health;
mod images;
mod reboot;
mod sockets;
mod stages;

use orch_api::{Allocation, Binary, Event, Job, Secret, Task};
use serde_json::{Value, json};

use crate::harness::*;

/// A task whose script can `note` a word in its allocation's journal. It ends by itself if the test run is killed.
fn task(cluster: &Cluster, name: &str, script: &str, more: Value) -> Value {
    let script = format!(
        "note() {{ echo \"$*\" >> \"$ORCH_ALLOC_DIR/journal\"; }}
        idle() {{ sleep 900 & while kill -0 $!; do wait $!; done; }}
        {script}"
    );
    let env = &cluster.sleeper(name, 1).spec.groups[0].tasks[0].env;
    merged(
        json!(Task {
            name: name.into(),
            command: shell(&script),
            env: env.clone(),
            ..Task::default()
        }),
        more,
    )
}

fn shell(script: &str) -> Vec<String> {
    ["/bin/sh", "-c", script].map(String::from).into()
}

/// A command that adds to the journal from within a task.
fn noting(words: &str) -> Vec<String> {
    shell(&format!("echo \"{words}\" >> \"${{ORCH_ALLOC_DIR}}/journal\""))
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

fn job(name: &str, r#type: &str, group: Value) -> Job {
    let spec = json!({"type": r#type, "groups": [merged(json!({"name": "main"}), group)]});
    Job {
        metadata: named(name),
        spec: serde_json::from_value(spec).unwrap(),
        ..Job::default()
    }
}

fn secret(name: &str, value: &str) -> Secret {
    Secret {
        metadata: named(name),
        data: [("VALUE".into(), Binary(value.into()))].into(),
        ..Secret::default()
    }
}

fn folder(cluster: &Cluster, allocation: &Allocation) -> String {
    cluster.sandbox.path(&format!(
        "{}/allocations/{}",
        allocation.spec.node_name, allocation.metadata.uid
    ))
}

fn journal(cluster: &Cluster, allocation: &Allocation) -> Vec<String> {
    let text = std::fs::read_to_string(format!("{}/alloc/journal", folder(cluster, allocation)));
    text.unwrap_or_default().lines().map(String::from).collect()
}

/// Waits until the job has one allocation, and that is as described.
async fn turns(cluster: &Cluster, job: &str, what: &str, holds: impl Fn(&Allocation) -> bool) -> Allocation {
    eventually(&format!("{job} is {what}"), async || {
        let [only] = cluster.allocations(job).await.try_into().ok()?;
        Some(only).filter(&holds)
    })
    .await
}

/// Waits for an event that begins with `REASON: MESSAGE`, and returns all of the allocation's in that form.
async fn events_until(cluster: &Cluster, allocation: &Allocation, last: &str) -> Vec<String> {
    eventually(&format!("there is the event {last:?}"), async || {
        let events = cluster
            .all::<Event>(&format!("involvedObject.uid={}", allocation.metadata.uid))
            .await;
        let lines: Vec<_> = events
            .iter()
            .map(|event| format!("{}: {}", event.reason, event.message))
            .collect();
        lines.iter().any(|line| line.starts_with(last)).then_some(lines)
    })
    .await
}

/// Deletes jobs, and waits until the node has nothing of them.
async fn clear_away(cluster: &Cluster, jobs: &[&str]) {
    for job in jobs {
        cluster.admin.delete::<Job>(&key(job)).await.unwrap();
    }
    let folders = || {
        std::fs::read_dir(cluster.sandbox.path("node-0/allocations"))
            .unwrap()
            .count()
    };
    until("their folders are gone", async || folders() == 0).await;
}
