//! Losing a cluster's data, and getting it back.

use std::fs;

use orch_api::Restore;

use super::etcd::Etcd;
use super::{Cluster, ORCH, Process, Signal, Site, leftovers, run, send_signal, until};

impl Cluster {
    /// Returns the file.
    pub(crate) async fn save_snapshot(&self, name: &str) -> String {
        let file = self.sandbox.path(name);
        self.orchctl(&["snapshot", "save", &file]).await;
        file
    }

    pub(crate) async fn restore_snapshot(&self, file: &str) {
        self.orchctl(&["snapshot", "restore", file, "--yes"]).await;
    }

    /// None also while the API is away.
    pub(crate) async fn last_restore(&self) -> Option<Restore> {
        self.admin
            .get::<orch_api::Cluster>(&orch_api::Cluster::key())
            .await
            .ok()?
            .status
            .restore
    }

    /// Kills the servers, and leaves nothing in their data folders but the root key.
    pub(crate) fn lose_servers(&mut self) {
        for server in &mut self.servers {
            server.process.kill();
            let root_key = fs::read(server.file("root.key"));
            fs::remove_dir_all(server.file("")).unwrap();
            if let Ok(root_key) = root_key {
                fs::create_dir(server.file("")).unwrap();
                orch_files::write_private(server.file("root.key").as_ref(), &root_key).unwrap();
            }
        }
    }

    /// Kills every process, tasks included, and wipes the agents' folders.
    pub(crate) async fn lose_machines(&mut self) {
        let cgroups = leftovers::cgroups_of(&self.sandbox.processes());
        self.agents.iter_mut().for_each(Process::kill);
        until("no process is left", async || {
            let left = self.sandbox.processes();
            for pid in &left {
                send_signal(*pid, Signal::KILL);
            }
            left.is_empty()
        })
        .await;
        leftovers::remove(&self.sandbox, &cgroups);
        self.agents
            .iter()
            .for_each(|agent| fs::remove_dir_all(self.sandbox.path(&agent.name)).unwrap());
    }

    /// Starts the one etcd member again, if there is one: empty, or from a file of `save_etcd`.
    pub(crate) async fn replace_etcd(&mut self, backup: Option<&str>) {
        let Some(member) = self.etcd.members.first_mut() else {
            return;
        };
        member.kill();
        let folder = self.sandbox.path(&member.name);
        fs::remove_dir_all(&folder).unwrap();
        if let Some(backup) = backup {
            let mut command = self.sandbox.command("etcdctl");
            command.args(["snapshot", "restore", backup, "--data-dir", &folder]);
            run(command).await.unwrap();
        }
        member.start();
        self.etcd.leader(&self.sandbox).await;
    }

    /// Returns the file.
    pub(crate) async fn save_etcd(&self) -> String {
        let file = self.sandbox.path("etcd.backup");
        let mut command = self.sandbox.command("etcdctl");
        command.args(["--endpoints", &self.etcd.urls[0], "snapshot", "save", &file]);
        run(command).await.unwrap();
        file
    }

    /// Starts the servers that are not running, and takes the first one's credentials.
    pub(crate) async fn start_servers(&mut self) {
        for server in &mut self.servers {
            if !server.process.is_running() {
                server.process.start();
            }
            server.ready().await;
        }
        self.admin = self.servers[0].roaming_client();
    }

    /// Restarts a lone embedded server on a new, empty etcd, and adds two more.
    pub(crate) async fn move_to_etcd(&mut self) {
        fs::copy(self.servers[0].file("root.key"), self.sandbox.path("root.key")).unwrap();
        self.etcd = Etcd::start(&self.sandbox, &[Site::Loopback]).await;
        self.restart_first_server(&["--etcd", &self.etcd.urls.join(",")]).await;
        for name in ["server-1", "server-2"] {
            self.servers.push(self.spawn_server(name, &[]));
        }
        self.start_servers().await;
    }

    /// At its old address, and in its old folder.
    pub(crate) async fn restart_first_server(&mut self, flags: &[&str]) {
        let server = &mut self.servers[0];
        let mut command = self.sandbox.command(ORCH);
        server.process.kill();
        command
            .args([
                "server",
                "--data-dir",
                &server.file(""),
                "--listen",
                &server.address.to_string(),
            ])
            .args(flags);
        server.process = Process::spawn(&self.sandbox, Site::Loopback, "server-0", command);
        server.ready().await;
    }
}
