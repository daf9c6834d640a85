//! This build beside the last release, and beside what a later one might store.

mod defaults;
mod folders;
mod rolling;
mod unknown;

use std::collections::BTreeMap;

use orch_api::{Job, Kind, ObjectKey, V0_1};
use orch_client::{Client, List, Request};
use serde_json::{Value, json};

use crate::harness::*;

/// Objects as they are served, by their paths.
type Objects = BTreeMap<String, Value>;

/// All of the kinds that the last release has.
async fn every_object(client: &Client) -> Objects {
    let mut objects = Objects::new();
    for kind in Kind::ALL.iter().filter(|kind| kind.is_known_to(&V0_1)) {
        let list = client
            .send(Request::get(kind.path(&ObjectKey::default())))
            .await
            .unwrap();
        for mut object in list.json::<List<Value>>().await.unwrap().items {
            let metadata = object["metadata"].as_object_mut().unwrap();
            metadata.remove("resourceVersion");
            let [namespace, name] = ["namespace", "name"].map(|field| metadata.get(field).and_then(Value::as_str));
            objects.insert(
                kind.path(&ObjectKey::new(namespace.unwrap_or_default(), name.unwrap())),
                object,
            );
        }
    }
    objects
}

fn is_of(path: &str, kinds: &[Kind]) -> bool {
    kinds
        .iter()
        .any(|kind| path.rsplit('/').nth(1) == Some(kind.info().plural))
}

/// Without those that change while nothing happens.
async fn lasting_objects(client: &Client) -> Objects {
    let mut objects = every_object(client).await;
    objects.retain(|path, _| {
        !is_of(
            path,
            &[
                Kind::Cluster,
                Kind::Lease,
                Kind::Member,
                Kind::HeartbeatSummary,
                Kind::Event,
            ],
        )
    });
    // Once the version has advanced, controllers and agents say more of what they see.
    for (path, object) in &mut objects {
        for kind in [Kind::Job, Kind::Allocation]
            .into_iter()
            .filter(|kind| is_of(path, &[*kind]))
        {
            let mut status = json!({"status": object["status"].take()});
            kind.withhold(&mut status, &V0_1);
            object["status"] = status["status"].take();
        }
    }
    objects
}

#[track_caller]
fn assert_whole(before: &Objects, after: &Objects) {
    for (path, object) in before {
        assert_eq!(
            after.get(path).map(Value::to_string),
            Some(object.to_string()),
            "{path}"
        );
    }
}

/// Sets these fields of the job's first group.
fn with(job: Job, fields: Value) -> Value {
    let mut job = json!(job);
    job["spec"]["groups"][0]
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    job
}

impl Cluster {
    /// Returns the file.
    fn manifest(&self, object: &Value) -> String {
        let file = self.sandbox.path("manifest.json");
        std::fs::write(&file, object.to_string()).unwrap();
        file
    }

    /// With this build's orchctl, whichever the cluster was started with.
    async fn ask(&self, line: &str) -> Result<String, String> {
        let mut command = self.sandbox.command(ORCHCTL);
        command
            .env("ORCH_KUBECONFIG", self.servers[0].file("admin.kubeconfig"))
            .args(line.split_whitespace());
        run(command).await
    }

    /// With the orchctl that the cluster was started with. It must succeed.
    async fn tell(&self, line: &str) -> String {
        self.orchctl(&Vec::from_iter(line.split_whitespace())).await
    }

    async fn move_agent(&mut self, index: usize, program: &str, version: &str) {
        self.agents[index].restart_on(&self.sandbox, program).await;
        let name = &self.agents[index].name;
        until(&format!("{name} runs {version}"), async || {
            let status = self
                .admin
                .get::<orch_api::Node>(&ObjectKey::global(name))
                .await
                .unwrap()
                .status;
            !status.agent_stopped && status.agent.unwrap().version == version
        })
        .await;
    }

    async fn move_server(&mut self, index: usize, program: &str) {
        self.servers[index].process.restart_on(&self.sandbox, program).await;
        self.servers[index].ready().await;
    }

    async fn version_turns(&self, version: &str) {
        let sentence = format!("version is {version}.");
        until(&sentence, async || {
            self.tell("cluster status").await.contains(&sentence)
        })
        .await;
    }
}
