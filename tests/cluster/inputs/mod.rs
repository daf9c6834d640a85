//! Templates, artifacts and discovery.

mod artifacts;
mod containers;
mod discovery;
pub(crate) mod dns;
pub(crate) mod ingress;
mod nomad;
mod prometheus;
mod templates;

use orch_api::{Allocation, Kind, Resource};
use orch_client::Request;
use serde_json::{Value, from_value, json};

use crate::harness::*;

/// Makes or changes a Secret or a ConfigMap.
async fn store<R: Resource>(cluster: &Cluster, name: &str, values: Value) {
    let field = if R::KIND == Kind::Secret { "stringData" } else { "data" };
    let object = json!({"metadata": named(name), field: values});
    if cluster.admin.patch::<R>(&key(name), &object).await.is_err() {
        cluster.admin.create::<R>(&from_value(object).unwrap()).await.unwrap();
    }
}

/// The first block of that language in a section of docs/users/discovery.md, for this cluster.
fn documented(cluster: &Cluster, heading: &str, language: &str) -> String {
    let page = include_str!("../../../docs/users/discovery.md");
    let (_, section) = page.split_once(&format!("\n## {heading}\n")).unwrap();
    let block = section
        .split_once(&format!("```{language}\n"))
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0;
    block.replace("orch.example:7443", &cluster.servers[0].address.to_string())
}

async fn get(cluster: &Cluster, path: &str) -> Value {
    cluster
        .admin
        .send(Request::get(path))
        .await
        .unwrap()
        .json()
        .await
        .unwrap()
}

/// Reports services as a node would, for an allocation that no node runs. No controller may be running.
async fn offer(cluster: &Cluster, allocation: &str, services: Value) {
    let spec = json!({"job": "shop", "jobVersion": "shop-1", "group": "web", "nodeName": "elsewhere"});
    let _ = cluster
        .admin
        .create::<Allocation>(&from_value(json!({"metadata": named(allocation), "spec": spec})).unwrap())
        .await;
    set_status(cluster, allocation, json!({"phase": "Running", "services": services})).await;
}

async fn set_status(cluster: &Cluster, allocation: &str, status: Value) {
    cluster
        .admin
        .patch_status::<Allocation>(&key(allocation), &json!({"status": status}))
        .await
        .unwrap();
}

pub(crate) fn authority_pem(server: &Server) -> String {
    let kubeconfig: Value =
        orch_yaml::from_str(&std::fs::read_to_string(server.file("admin.kubeconfig")).unwrap()).unwrap();
    let pem: orch_api::Binary =
        from_value(kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"].clone()).unwrap();
    String::from_utf8(pem.0).unwrap()
}
