//! The cluster's version, and secrets at rest.

mod at_rest;
mod upgrade;

use orch_api::{Binary, Keyring, Secret};

use crate::harness::{Cluster, named};

fn secret(name: &str, value: &str) -> Secret {
    Secret {
        metadata: named(name),
        data: [("password".into(), Binary(value.into()))].into(),
        ..Secret::default()
    }
}

async fn keyring(cluster: &Cluster) -> Option<Keyring> {
    cluster.admin.get(&Keyring::key()).await.ok()
}
