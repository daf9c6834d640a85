//! A cluster in which only the test places and reports allocations.

use orch_api::wire::{IdentityPurpose, IdentityRequest, JWKS_PATH};
use orch_api::{Allocation, ControllerName, Job, Keyring, ObjectKey, Uid};
use orch_client::{Client, ClientError};
use orch_jwt::{Jwt, KeySet};
use serde_json::{Value, json};

use crate::harness::*;
use crate::security::callers::{authority, dial, node, object};

pub(super) struct Stage {
    _keyring: Process,
    pub(super) cluster: Cluster,
    /// That of the node `own`, which has all the allocations.
    pub(super) node: Client,
    node_uid: Uid,
}

/// Its one task has these fields too.
pub(super) fn job(path: &str, mut task: Value) -> Job {
    task["name"] = "main".into();
    task["command"] = json!(["true"]);
    object(path, json!({"spec": {"groups": [{"name": "app", "tasks": [task]}]}}))
}

pub(super) fn claims(token: &str) -> Value {
    Jwt::parse(token).unwrap().claims.into()
}

pub(super) fn key_id(token: &str) -> String {
    Jwt::parse(token).unwrap().header.kid
}

/// With no credentials.
pub(super) async fn fetch(server: &Server, path: &str) -> Result<Value, u16> {
    let stream = dial(server.address, &authority(server), "localhost").await.unwrap();
    match http_get(stream, path).await {
        (200, answer) => Ok(serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()),
        (code, _) => Err(code),
    }
}

pub(super) async fn published(server: &Server) -> KeySet {
    serde_json::from_value(fetch(server, JWKS_PATH).await.unwrap()).unwrap()
}

pub(super) async fn ask(
    caller: &Client,
    allocation: &Allocation,
    purpose: IdentityPurpose,
) -> Result<String, ClientError> {
    let request = IdentityRequest {
        allocation: allocation.metadata.uid,
        task: "main".into(),
        purpose,
    };
    Ok(caller.identity(&allocation.metadata.key(), &request).await?.token)
}

impl Stage {
    pub(super) async fn embedded() -> Self {
        Self::start(Plan::embedded(&["apiserver"])).await
    }

    pub(super) async fn start(plan: Plan) -> Self {
        let cluster = Cluster::start(plan).await;
        let keyring = cluster.spawn_controller(ControllerName::Keyring, "keyring", &[]);
        until("the cluster has its keyring", async || {
            let keyring = cluster.admin.get::<Keyring>(&Keyring::key()).await;
            keyring.is_ok_and(|keyring| keyring.status.active_key > 0)
        })
        .await;
        let (node, node_uid) = node(&cluster, "own").await;
        Self {
            _keyring: keyring,
            cluster,
            node,
            node_uid,
        }
    }

    /// Stores the job, and places it.
    pub(super) async fn run(&self, path: &str, task: Value) -> Allocation {
        self.place(&self.cluster.admin.create(&job(path, task)).await.unwrap())
            .await
    }

    pub(super) async fn place(&self, job: &Job) -> Allocation {
        let ObjectKey { namespace, name } = job.metadata.key();
        let spec = json!({
            "job": name, "jobVersion": job.version_name(), "group": "app", "nodeName": "own", "nodeUid": self.node_uid,
        });
        let path = format!("{namespace}/{name}-{}", Uid::random().short());
        self.cluster
            .admin
            .create(&object(&path, json!({"spec": spec})))
            .await
            .unwrap()
    }

    pub(super) async fn set_status(&self, allocation: &Allocation, status: Value) {
        let patch = json!({"status": status});
        let key = allocation.metadata.key();
        self.cluster
            .admin
            .patch_status::<Allocation>(&key, &patch)
            .await
            .unwrap();
    }

    pub(super) async fn token(&self, allocation: &Allocation) -> String {
        ask(&self.node, allocation, IdentityPurpose::Task).await.unwrap()
    }

    pub(super) fn calling_with(&self, token: &str) -> Client {
        self.cluster.admin.with_token(token).unwrap()
    }

    pub(super) async fn keyring(&self) -> Keyring {
        self.cluster.admin.get(&Keyring::key()).await.unwrap()
    }

    /// Whether the first server publishes a key that the token is signed with.
    pub(super) async fn verifies(&self, token: &str) -> bool {
        let keys = published(&self.cluster.servers[0]).await.keys;
        Jwt::parse(token).unwrap().verify(&keys).is_ok()
    }
}
