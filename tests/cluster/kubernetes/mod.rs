//! Unmodified kubectl, helm, k9s and the Python client against a cluster, and the protocol that they rest on.

mod deletion;
mod helm;
mod k9s;
mod kubectl;
mod kubectl_apply;
mod kubectl_tasks;
mod protocol;
mod python;

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

/// One of the Kubernetes programs, set up for a cluster.
struct Tool<'a> {
    cluster: &'a Cluster,
    program: &'static str,
    kubeconfig: String,
}

impl<'a> Tool<'a> {
    fn new(cluster: &'a Cluster, program: &'static str) -> Self {
        Self {
            cluster,
            program,
            kubeconfig: cluster.servers[0].file("admin.kubeconfig"),
        }
    }

    /// `line` is split at spaces, and each of `more` is one argument.
    fn command(&self, line: &str, more: &[&str]) -> Command {
        let sandbox = &self.cluster.sandbox;
        let mut command = sandbox.command(self.program);
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", sandbox.path("kube-cache"));
        command
            .current_dir(sandbox.path(""))
            .args(line.split_whitespace())
            .args(more);
        command
    }

    /// What it prints. It must succeed.
    async fn run_with(&self, line: &str, more: &[&str]) -> String {
        run(self.command(line, more))
            .await
            .unwrap_or_else(|error| panic!("{} {line}: {error}", self.program))
    }

    async fn run(&self, line: &str) -> String {
        self.run_with(line, &[]).await
    }

    /// Its complaint. It must fail.
    async fn fail(&self, line: &str) -> String {
        run(self.command(line, &[])).await.expect_err(line)
    }

    async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run_with(line, &["-o", "json"]).await).unwrap()
    }

    fn spawn(&self, name: &str, line: &str) -> Process {
        Process::spawn(&self.cluster.sandbox, Site::Loopback, name, self.command(line, &[]))
    }

    /// Into the folder in which it runs.
    fn write(&self, name: &str, contents: impl ToString) {
        let path = std::path::PathBuf::from(self.cluster.sandbox.path(name));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents.to_string()).unwrap();
    }
}

/// The job `web` as a user would write it, with `task` added to its task.
fn manifest(count: u32, task: Value) -> Value {
    let mut own = json!({"name": "main", "command": ["sleep", "900"]});
    own.as_object_mut().unwrap().extend(task.as_object().unwrap().clone());
    let groups = json!([{"name": "main", "count": count, "tasks": [own]}]);
    json!({"apiVersion": "orch.dev/v1", "kind": "Job", "metadata": {"name": "web"}, "spec": {"groups": groups}})
}

#[track_caller]
fn shows(output: &str, wanted: &[&str]) {
    for text in wanted {
        assert!(output.contains(text), "no {text:?} in:\n{output}");
    }
}
