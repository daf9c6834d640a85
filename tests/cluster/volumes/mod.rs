//! CSI volumes, on the plugin that ships with orch.

mod capabilities;
mod claims;
mod containers;
mod disks;
mod kills;
mod lost_node;

use orch_api::{Allocation, ClaimState, ConditionType, Job, Node, Phase, Reason, Volume};
use serde_json::{Value, json};

use crate::harness::*;

const PLUGIN: &str = "folders";

/// Sets these fields of the job's group, and of its first task.
pub(crate) fn amend(job: Job, group: Value, task: Value) -> Job {
    let mut job = serde_json::to_value(job).unwrap();
    for (place, fields) in [("/spec/groups/0/tasks/0", task), ("/spec/groups/0", group)] {
        let Value::Object(fields) = fields else {
            panic!("expected fields")
        };
        job.pointer_mut(place).unwrap().as_object_mut().unwrap().extend(fields);
    }
    serde_json::from_value(job).unwrap()
}

pub(crate) fn only_on(node: &str) -> Value {
    json!([{"attribute": "node.name", "operator": "=", "value": node}])
}

impl Cluster {
    pub(crate) async fn add_privileged_agents(&mut self, count: usize) {
        for _ in 0..count {
            self.add_agent_with(&["--allow-privileged"]).await;
        }
    }

    /// A job named after the plugin's type.
    pub(crate) fn plugin_job(&self, r#type: &str, flags: &str, group: Value) -> Job {
        let storage = self.sandbox.path("storage");
        let faults = self.sandbox.path("faults");
        std::fs::create_dir_all(&faults).unwrap();
        let orch = &self.sandbox.orch;
        let job = self.job(
            r#type,
            1,
            &format!("exec {orch} csi-plugin --storage {storage} --faults {faults} {flags}"),
        );
        let job = amend(
            job,
            json!({"restart": {"attempts": 100}}),
            json!({"csiPlugin": {"id": PLUGIN, "type": r#type}}),
        );
        amend(job, group, json!({}))
    }

    /// Runs a plugin on every node, and waits until each is healthy.
    pub(crate) async fn start_plugins(&self, r#type: &str, flags: &str) {
        let mut job = self.plugin_job(r#type, &format!("--node-id $ORCH_NODE {flags}"), json!({}));
        job.spec.r#type = orch_api::JobType::System;
        self.admin.create(&job).await.unwrap();
        until("every node has its plugin", async || {
            self.all::<Node>("")
                .await
                .iter()
                .all(|node| node.healthy_plugins(PLUGIN).any(|one| one.node.is_some()))
        })
        .await;
    }

    pub(crate) async fn create_volume(&self, name: &str, more: Value) {
        let mut spec = json!({"plugin": PLUGIN, "capacity": "1Gi", "reclaim": "delete"});
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let volume: Volume = serde_json::from_value(json!({"metadata": named(name), "spec": spec})).unwrap();
        self.admin.create(&volume).await.unwrap();
    }

    /// A sleeper that first adds its node's name to the file `log` of the volume.
    pub(crate) fn volume_user(&self, name: &str, count: u32, source: &str, group: Value) -> Job {
        let job = self.job(name, count, "echo $ORCH_NODE >> data/log; exec sleep 900");
        let volumes = json!({"volumes": [{"name": "data", "source": source}]});
        amend(
            amend(job, volumes, json!({"mounts": [{"volume": "data", "path": "data"}]})),
            group,
            json!({}),
        )
    }

    pub(crate) async fn volume_turns(&self, name: &str, what: &str, holds: impl Fn(&Volume) -> bool) -> Volume {
        eventually(&format!("the volume {name} {what}"), async || {
            self.admin.get(&key(name)).await.ok().filter(&holds)
        })
        .await
    }

    /// Waits until the volume is at rest on the last of the nodes, and its data shows that it has been on each.
    pub(crate) async fn volume_has_visited(&self, name: &str, nodes: &[&str]) {
        let here = nodes[nodes.len() - 1];
        let volume = self
            .volume_turns(name, &format!("has visited {nodes:?}"), |volume| {
                let status = &volume.status;
                let is_published = status
                    .claims
                    .iter()
                    .map(|claim| claim.state)
                    .eq([ClaimState::Published]);
                let log = self.stored(volume, "data/log");
                is_published && status.call.is_none() && log.lines().eq(nodes.iter().copied())
            })
            .await;
        assert_eq!(self.attached(&volume), [here]);
        let mounts = self.mounts_of(&volume);
        assert!(
            mounts.len() == 2 && mounts.iter().all(|path| path.contains(here)),
            "{mounts:?}"
        );
    }

    fn stored(&self, volume: &Volume, file: &str) -> String {
        let path = self
            .sandbox
            .path(&format!("storage/volumes/{}/{file}", volume.status.external_id));
        std::fs::read_to_string(path).unwrap_or_default()
    }

    /// The nodes that the plugin has it attached to.
    fn attached(&self, volume: &Volume) -> Vec<String> {
        let state: Value = serde_json::from_str(&self.stored(volume, "state.json")).unwrap();
        state["attachments"].as_object().unwrap().keys().cloned().collect()
    }

    fn mounts_of(&self, volume: &Volume) -> Vec<String> {
        self.sandbox
            .mounts()
            .into_iter()
            .filter(|path| path.contains(&volume.metadata.uid.to_string()))
            .collect()
    }

    /// Tells the plugins how to end a call. An empty order lifts the fault.
    pub(crate) fn fault(&self, call: &str, order: &str) {
        // Renamed into place, so that no plugin reads it half written.
        std::fs::write(self.sandbox.path("faults/draft"), order).unwrap();
        std::fs::rename(
            self.sandbox.path("faults/draft"),
            self.sandbox.path(&format!("faults/{call}")),
        )
        .unwrap();
    }

    /// How many lines of the plugins' journal hold this text.
    pub(crate) fn journaled(&self, text: &str) -> usize {
        std::fs::read_to_string(self.sandbox.path("faults/journal"))
            .unwrap_or_default()
            .matches(text)
            .count()
    }

    pub(crate) async fn job_waits_for(&self, job: &str, text: &str) {
        until(&format!("{job} says {text:?}"), async || {
            let job = self.admin.get::<Job>(&key(job)).await.unwrap();
            job.status
                .conditions
                .get(ConditionType::Ready)
                .is_some_and(|ready| ready.message.contains(text))
        })
        .await;
    }

    pub(crate) async fn volume_goes(&self, name: &str) {
        until(&format!("the volume {name} is gone"), async || {
            self.admin
                .get::<Volume>(&key(name))
                .await
                .is_err_and(|error| error.reason() == Some(Reason::NotFound))
        })
        .await;
    }

    /// Kills the tasks of the running allocations that match the field selector.
    pub(crate) async fn kill_tasks(&self, fields: &str) {
        let running = self
            .all::<Allocation>(fields)
            .await
            .into_iter()
            .filter(|one| one.status.phase == Phase::Running);
        running
            .flat_map(|one| one.status.tasks)
            .filter_map(|task| task.pid)
            .for_each(|pid| send_signal(pid, Signal::KILL));
    }
}
