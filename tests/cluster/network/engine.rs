//! A Docker engine on a host of the lab.

use serde_json::Value;

use super::lab::Lab;
use crate::harness::*;

const IMAGE: &str = "lab.invalid/lab:1";

pub(crate) struct Engine {
    pub(crate) daemon: Process,
    /// Run before the host goes, which would leave the containers' cgroups.
    removal: std::process::Command,
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.removal.output();
    }
}

/// The same job, with its tasks in containers of the lab's image.
pub(crate) fn boxed(mut job: Value) -> Value {
    for task in job["spec"]["groups"][0]["tasks"].as_array_mut().unwrap() {
        task["image"] = IMAGE.into();
        // As the first process of a container, it would ignore SIGTERM.
        task["stop"]["signal"] = "SIGKILL".into();
    }
    job
}

impl Lab {
    /// Gives each host an engine and an agent. The image has BusyBox, and these files with their libraries.
    pub(crate) async fn with_engines(sandbox: Sandbox, nodes: usize, files: &str) -> Self {
        let mut lab = Self::with_only_engines(sandbox, nodes, files).await;
        for host in 0..nodes {
            lab.add_agent(host, &["--allow-privileged"]).await;
        }
        lab
    }

    pub(crate) async fn with_only_engines(sandbox: Sandbox, nodes: usize, files: &str) -> Self {
        let mut lab = Self::without_agents(sandbox, nodes).await;
        let sandbox = &lab.cluster.sandbox;
        for (index, host) in lab.hosts.iter().enumerate() {
            let name = format!("docker-{index}");
            let mut daemon = host.site().command(sandbox, "dockerd");
            // The machine's settings are for its own engine.
            let settings = sandbox.path("docker.json");
            std::fs::write(&settings, "{}").unwrap();
            daemon.args(["--config-file", &settings]);
            daemon.args(["--data-root", &sandbox.path(&name), "--storage-driver", "vfs"]);
            let mut removal = host.site().command(sandbox, "sh");
            removal.args([
                "-c",
                "timeout 20 docker rm --force $(timeout 5 docker ps --all --quiet)",
            ]);
            lab.engines.push(Engine {
                daemon: Process::spawn(sandbox, host.site(), &name, daemon),
                removal,
            });
        }
        let root = sandbox.path("lab-image");
        let build = format!(
            "mkdir {root}; cd {root}; mkdir bin; mkdir -m 1777 tmp; cp /bin/busybox bin/; ln -s busybox bin/sh; \
             libraries=$(ldd {files} 2>/dev/null | grep -o '[[:space:]]/[^ ]*' | sort -u); \
             for file in {files} $libraries; do cp -rL --parents $file .; done; tar -cf ../lab-image.tar ."
        );
        lab.on_host(0, &build).await;
        for host in 0..nodes {
            lab.await_engine(host).await;
            lab.on_host(host, &format!("docker import {root}.tar {IMAGE}")).await;
        }
        lab
    }

    pub(crate) async fn await_engine(&self, host: usize) {
        until("the engine answers", async || {
            self.on_host(host, "docker info >/dev/null || echo away")
                .await
                .is_empty()
        })
        .await;
    }
}
