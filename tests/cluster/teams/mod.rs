//! One namespace cannot harm another without a right.

mod names;
mod powers;
mod succession;

use serde_json::{Value, json};

use crate::harness::*;
use crate::security::callers::{add_namespace, bearer, object};

/// Someone who runs orchctl in one namespace.
struct Person<'a> {
    cluster: &'a Cluster,
    kubeconfig: String,
}

impl<'a> Person<'a> {
    async fn new(cluster: &'a Cluster, name: &str, role: &str, namespace: &str) -> Self {
        let kubeconfig = cluster.sandbox.path(&format!("{name}.kubeconfig"));
        cluster
            .orchctl(&[
                "token",
                "create",
                name,
                "--role",
                role,
                "-n",
                namespace,
                "--output-file",
                &kubeconfig,
            ])
            .await;
        Self { cluster, kubeconfig }
    }

    async fn orchctl(&self, words: &str) -> Result<String, String> {
        let arguments = Vec::from_iter(["--kubeconfig", &self.kubeconfig].into_iter().chain(words.split(' ')));
        run(self.cluster.orchctl_command(&arguments)).await
    }

    /// Writes the object to a file, and gives its path.
    fn manifest(&self, object: &Value) -> String {
        let file = format!("{}.json", self.kubeconfig);
        std::fs::write(&file, object.to_string()).unwrap();
        file
    }

    async fn apply(&self, object: &Value) -> Result<String, String> {
        self.orchctl(&format!("apply -f {}", self.manifest(object))).await
    }
}

/// A job for any namespace, with these fields in its group.
fn sleeper(cluster: &Cluster, name: &str, fields: Value) -> Value {
    let mut job = json!({"apiVersion": "orch.dev/v1", "kind": "Job", "metadata": {"name": name}});
    job["spec"] = json!(cluster.sleeper(name, 1).spec);
    job["spec"]["groups"][0]
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    job
}
