//! Data stays where it is, until someone moves it or gives it up.

mod exclusive;
mod host;
mod local;
mod postgres;

use orch_api::{ConditionType, Job, Node, NodePhase, ObjectKey, Volume};
use serde_json::{Value, json};

use crate::harness::*;
use crate::volumes::amend;

const VOLUME: &str = "db.main.data-0";

/// The group's fields for a job that starts on `node-0` if it is free to, and is quick to be replaced.
fn liking_first_node() -> Value {
    json!({
        "affinities": [{"attribute": "node.name", "operator": "=", "value": "node-0", "weight": 100}],
        "restart": {"attempts": 0},
        "reschedule": {"delay": "1s", "maxDelay": "1s"},
    })
}

/// Mounts the volume at `data`.
fn with_data(job: Job, mut volume: Value) -> Job {
    volume["name"] = "data".into();
    let mounts = json!({"mounts": [{"volume": "data", "path": "data"}]});
    amend(
        amend(job, json!({"volumes": [volume]}), mounts),
        liking_first_node(),
        json!({}),
    )
}

impl Cluster {
    /// The job `db`, which adds its node's name to a file that only it can read, and prints that file.
    fn diarist(&self, volume: Value) -> Job {
        with_data(
            self.job(
                "db",
                1,
                "umask 077; echo $ORCH_NODE >> data/log; cat data/log; exec sleep 900",
            ),
            volume,
        )
    }

    async fn diary_reads(&self, nodes: &[&str]) {
        until(&format!("db has been on {nodes:?}"), async || {
            let Some(last) = self.allocations("db").await.into_iter().rfind(|one| one.is_wanted()) else {
                return false;
            };
            let log = run(self.orchctl_command(&["logs", &last.metadata.name, "--task", "main"])).await;
            log.is_ok_and(|log| log.lines().eq(nodes.iter().copied()))
        })
        .await;
    }

    async fn says(&self, line: &str) -> String {
        self.orchctl(&Vec::from_iter(line.split_whitespace())).await
    }

    async fn refuses(&self, line: &str, wanted: &str) {
        let refusal = run(self.orchctl_command(&Vec::from_iter(line.split_whitespace())))
            .await
            .unwrap_err();
        assert!(refusal.contains(wanted), "{line}: {refusal}");
    }

    async fn drain_says(&self, node: &str, wanted: &str) {
        until(&format!("the drain says {wanted:?}"), async || {
            let node: Node = self.admin.get(&ObjectKey::global(node)).await.unwrap();
            node.status
                .conditions
                .get(ConditionType::Drained)
                .is_some_and(|one| one.message.contains(wanted))
        })
        .await;
    }

    /// Where a node keeps the local volume of `db`, or would.
    async fn folder_on(&self, node: &str) -> std::path::PathBuf {
        let id = self
            .admin
            .get::<Volume>(&key(VOLUME))
            .await
            .unwrap()
            .spec
            .folder
            .unwrap()
            .id;
        self.sandbox.path(&format!("{node}/volumes/{id}")).into()
    }
}
