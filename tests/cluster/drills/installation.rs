//! Three hosts that are set up as docs/operators/production.md says.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::time::Instant;

use orch_api::{ControllerName, NodePhase};
use orch_client::{Client, Config, Kubeconfig};

use super::runbook::{Machine, PROGRAM, step};
use crate::harness::*;

pub(super) struct Installation {
    /// etcd and the agents. First, so that they are reaped before their hosts go.
    services: Vec<Process>,
    pub(super) cluster: Cluster,
    pub(super) machines: Vec<Machine>,
    pub(super) hosts: Vec<Host>,
    _switch: Switch,
}

/// It starts out knowing only the temporary server.
pub(super) fn first_admin(machine: &Machine) -> Client {
    let kubeconfig = Kubeconfig::load(machine.path("/var/lib/orch-temporary/admin.kubeconfig").as_ref()).unwrap();
    Client::new(
        Config {
            memory_file: None,
            ..kubeconfig.config().unwrap()
        },
        kubeconfig.token().unwrap(),
    )
    .unwrap()
}

impl Installation {
    /// Takes the steps up to the chart, and also returns the temporary server.
    pub(super) async fn begin() -> (Self, Process) {
        let mut switch = Switch::join().await;
        let hosts = switch.add_hosts(3).await;
        let sandbox = Sandbox::new();
        let machines = Machine::all(&sandbox, &hosts).await;
        let mut services = Vec::new();
        for machine in &machines {
            machine.run(&sandbox, step("Prepare each host")).await;
            services.push(machine.spawn(&sandbox, "etcd", step("Start etcd")));
        }
        let temporary = machines[0].spawn(&sandbox, "temporary", step("Start a temporary server"));
        temporary.prints("join-token are ready").await;
        let read = |path| std::fs::read(machines[0].path(path)).unwrap();
        let root_key = read("/etc/orch/root.key");
        let join_token = read("/var/lib/orch-temporary/join-token");
        for (index, machine) in machines.iter().enumerate() {
            if index > 0 {
                std::fs::write(machine.path("/etc/orch/root.key"), &root_key).unwrap();
            }
            std::fs::write(machine.path("/etc/orch/join-token"), &join_token).unwrap();
            machine.run(&sandbox, step("Hand out the keys")).await;
            services.push(machine.spawn(&sandbox, "agent", step("Start the agents")));
        }
        let cluster = Cluster::around(sandbox, first_admin(&machines[0])).await;
        for node in ["10.0.0.1", "10.0.0.2", "10.0.0.3"] {
            cluster.node_turns(node, NodePhase::Ready).await;
        }
        (
            Self {
                services,
                cluster,
                machines,
                hosts,
                _switch: switch,
            },
            temporary,
        )
    }

    /// On the first host.
    pub(super) async fn run(&self, script: &str) -> String {
        self.machines[0].run(&self.cluster.sandbox, script).await
    }

    pub(super) async fn take(&self, heading: &str) {
        let began = Instant::now();
        self.run(step(heading)).await;
        println!("{heading}: {:.1} s", began.elapsed().as_secs_f64());
    }

    pub(super) async fn install(&self) {
        self.take("Install the chart").await;
        // From any answer, the test's client learns of the new servers.
        self.leaders().await;
    }

    /// `launcher` is what comes before the program in a script that acts as that version.
    pub(super) async fn add_binary(&self, version: &str, launcher: &str) {
        for machine in &self.machines {
            machine.give(
                "orch",
                &format!("#!/bin/sh\nexec {launcher} {PROGRAM} \"$@\" --emulate-version {version}"),
            );
            machine
                .run(
                    &self.cluster.sandbox,
                    &step("Add the new binary").replace("0.3.0", version),
                )
                .await;
        }
    }

    /// How many processes the kernel has of each part, version and user, such as `drain 0.2.0 orch`.
    pub(super) fn processes(&self) -> BTreeMap<String, usize> {
        let mut processes = BTreeMap::new();
        for pid in self.cluster.sandbox.processes() {
            let line = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            let words: Vec<_> = line.split_terminator('\0').collect();
            let ([PROGRAM, "controller", part, ..] | [PROGRAM, part @ ("apiserver" | "server"), ..]) = words[..] else {
                continue;
            };
            let version = if let [.., "--emulate-version", version] = words[..] {
                version
            } else {
                "0.2.0"
            };
            let owner = |path| std::fs::metadata(path).map(|file| file.uid()).ok();
            let is_named = owner(format!("/proc/{pid}")) == owner(format!("/proc/{pid}/root/var/lib/orch"));
            let user = if is_named { "orch" } else { "another" };
            *processes.entry(format!("{part} {version} {user}")).or_default() += 1;
        }
        processes
    }

    /// Waits for three API servers and two processes of each controller, one of which leads, and nothing else.
    pub(super) async fn runs(&self, version: &str) {
        let controllers = ControllerName::ALL.iter().map(|name| (name.as_str(), 2));
        self.runs_only(controllers.chain([("apiserver", 3)]), version).await;
    }

    pub(super) async fn runs_only(&self, parts: impl IntoIterator<Item = (&str, usize)>, version: &str) {
        let parts = parts.into_iter();
        let wanted: BTreeMap<_, _> = parts
            .map(|(part, count)| (format!("{part} {version} orch"), count))
            .collect();
        let began = Instant::now();
        while self.processes() != wanted {
            assert!(
                began.elapsed() < PATIENCE,
                "not all on {version}: {:#?}",
                self.processes()
            );
            tokio::time::sleep(seconds(1) / 2).await;
        }
        for name in ControllerName::ALL {
            let leads = async || self.cluster.leader_of(*name).await.spec.version.to_string() == version;
            until(&format!("{name} {version} leads"), leads).await;
        }
    }

    pub(super) async fn leaders(&self) -> Vec<String> {
        let mut names = Vec::new();
        for name in ControllerName::ALL {
            names.push(self.cluster.leader_of(*name).await.metadata.name.to_string());
        }
        names
    }

    /// `agent` or `etcd`, on each host.
    pub(super) fn start_services(&mut self, name: &str) {
        self.services
            .iter_mut()
            .filter(|service| service.name.starts_with(name))
            .for_each(Process::start);
    }

    pub(super) async fn kill_everything(&mut self) {
        let all = self.cluster.sandbox.processes();
        self.services.iter_mut().for_each(Process::kill);
        let all = &all | &self.cluster.sandbox.processes();
        for pid in &all {
            send_signal(*pid, Signal::KILL);
        }
        until("all are gone", async || !all.iter().copied().any(is_alive)).await;
        assert!(self.cluster.sandbox.processes().is_empty());
    }
}
