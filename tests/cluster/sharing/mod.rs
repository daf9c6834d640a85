//! A node shares nothing between tasks, or with its network, unasked, and loses sight of none that it started.

mod found;
mod images;
mod namespaces;
mod network;
mod scratch;
mod secrets;

use orch_api::{Binary, Job, Namespace, ObjectKey, ObjectMeta, Secret};
use serde_json::json;

use crate::drivers::{amend, failure_of, output_of, start};
use crate::harness::*;

async fn add_namespace(cluster: &Cluster, name: &str) {
    let metadata = ObjectMeta::named(ObjectKey::global(name));
    cluster
        .admin
        .create(&Namespace {
            metadata,
            ..Namespace::default()
        })
        .await
        .unwrap();
}

async fn add_secret(cluster: &Cluster, namespace: &str, name: &str, fields: &[(&str, &str)]) {
    let data = fields
        .iter()
        .map(|(key, value)| ((*key).into(), Binary((*value).into())))
        .collect();
    let metadata = ObjectMeta::named(ObjectKey::new(namespace, name));
    cluster
        .admin
        .create(&Secret {
            metadata,
            data,
            ..Secret::default()
        })
        .await
        .unwrap();
}

fn within(namespace: &str, mut job: Job) -> Job {
    job.metadata.namespace = namespace.into();
    job
}
