//! Servers that differ from those of the plan, as during an upgrade.

use std::net::SocketAddr;

use super::{API_PORT, Cluster, Server, Site, run};

impl Cluster {
    /// One more `orch server` on the same etcd and root key. It may yet refuse to start.
    pub(crate) fn spawn_server(&self, name: &str, flags: &[&str]) -> Server {
        self.spawn_server_at(Site::Loopback.listen_address(API_PORT), name, flags)
    }

    /// Stops a server cleanly, and starts it again with other flags.
    pub(crate) async fn restart_server(&mut self, index: usize, flags: &[&str]) {
        self.servers[index].process.terminate().await;
        self.servers[index] = self.spawn_server_at(self.servers[index].address, &format!("server-{index}"), flags);
        self.servers[index].ready().await;
        self.admin = self.servers[index].roaming_client();
    }

    fn spawn_server_at(&self, address: SocketAddr, name: &str, flags: &[&str]) -> Server {
        let endpoints = self.etcd.urls.join(",");
        let root_key = self.sandbox.path("root.key");
        let arguments = [&["server", "--etcd", &endpoints, "--root-key-file", &root_key], flags].concat();
        Server::spawn_at(&self.sandbox, Site::Loopback, address, name, &arguments)
    }

    /// The keys that etcd holds under a prefix.
    pub(crate) async fn etcd_keys(&self, prefix: &str) -> Vec<String> {
        let mut command = self.sandbox.command("etcdctl");
        command.args([
            "--endpoints",
            &self.etcd.urls[0],
            "get",
            "--prefix",
            "--keys-only",
            prefix,
        ]);
        run(command)
            .await
            .unwrap()
            .split_whitespace()
            .map(String::from)
            .collect()
    }
}
