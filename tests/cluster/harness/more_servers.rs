//! Servers that differ from those of the plan, as during an upgrade.

use std::process::Command;

use super::{Cluster, Server, Site, run};

impl Cluster {
    /// One more `orch server` on the same etcd and root key. It may yet refuse to start.
    pub(crate) fn spawn_server(&self, name: &str, flags: &[&str]) -> Server {
        let (endpoints, root_key) = (self.etcd.urls.join(","), self.sandbox.path("root.key"));
        let arguments = [&["server", "--etcd", &endpoints, "--root-key-file", &root_key], flags].concat();
        Server::spawn(&self.sandbox, Site::Loopback, name, &arguments)
    }

    /// The keys that etcd holds under a prefix.
    pub(crate) async fn etcd_keys(&self, prefix: &str) -> Vec<String> {
        let mut command: Command = self.sandbox.command("etcdctl");
        command.args(["--endpoints", &self.etcd.urls[0], "get", "--prefix", "--keys-only", prefix]);
        run(command).await.unwrap().split_whitespace().map(String::from).collect()
    }
}
