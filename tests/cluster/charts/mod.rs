//! `orchctl chart`, alone and beside helm.

mod handover;
mod hooks;
mod releases;
mod rendering;
mod takeover;

use std::process::Command;

use orch_api::{ConfigMap, Job, Secret};

use crate::harness::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs lines that start with `helm` or `chart`. In them, `EXAMPLE` stands for the example chart.
struct Shell<'a> {
    sandbox: &'a Sandbox,
    kubeconfig: String,
}

impl<'a> Shell<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        Self {
            sandbox: &cluster.sandbox,
            kubeconfig: cluster.servers[0].file("admin.kubeconfig"),
        }
    }

    fn command(&self, line: &str) -> Command {
        let (program, line) = line
            .strip_prefix("helm ")
            .map_or((ORCHCTL, line), |rest| ("helm", rest));
        let mut command = self.sandbox.command(program);
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("ORCH_KUBECONFIG", &self.kubeconfig);
        command.env("HELM_QPS", "1000");
        command
            .env("KUBECACHEDIR", self.sandbox.path("kube-cache"))
            .current_dir(self.sandbox.path(""));
        command.args(
            line.split_whitespace()
                .map(|word| word.replace("EXAMPLE", "ROOT/charts/example").replace("ROOT", ROOT)),
        );
        command
    }

    /// What it prints. It must succeed.
    async fn run(&self, line: &str) -> String {
        run(self.command(line))
            .await
            .unwrap_or_else(|error| panic!("{line}: {error}"))
    }

    async fn refuses(&self, line: &str, wanted: &[&str]) {
        shows(&run(self.command(line)).await.expect_err(line), wanted);
    }

    fn spawn(&self, name: &str, line: &str) -> Process {
        Process::spawn(self.sandbox, Site::Loopback, name, self.command(line))
    }

    fn write(&self, name: &str, contents: &str) {
        let path = std::path::PathBuf::from(self.sandbox.path(name));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    /// Of each revision of the release `web`.
    async fn statuses(&self) -> Vec<String> {
        let table = self.run("chart history web").await;
        table
            .lines()
            .skip(1)
            .map(|row| row.split_whitespace().nth(2).unwrap().into())
            .collect()
    }
}

#[track_caller]
fn shows(output: &str, wanted: &[&str]) {
    for text in wanted {
        assert!(output.contains(text), "no {text:?} in:\n{output}");
    }
}
