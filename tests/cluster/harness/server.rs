//! One API server, with or without controllers.

use std::net::SocketAddr;

use orch_client::{Client, Config, Kubeconfig, Request, ServerUrl};

use super::{API_PORT, Process, Sandbox, Site, seconds, until};

pub(crate) struct Server {
    pub(crate) process: Process,
    pub(crate) address: SocketAddr,
    data_dir: String,
}

impl Server {
    pub(crate) fn spawn(sandbox: &Sandbox, site: Site, name: &str, arguments: &[&str]) -> Self {
        Self::spawn_at(sandbox, site, site.listen_address(API_PORT), name, arguments)
    }

    pub(super) fn spawn_at(sandbox: &Sandbox, site: Site, address: SocketAddr, name: &str, arguments: &[&str]) -> Self {
        let data_dir = sandbox.path(name);
        let mut command = site.command(sandbox, &sandbox.orch);
        command
            .args(arguments)
            .args(["--data-dir", &data_dir, "--listen", &address.to_string()]);
        Self {
            process: Process::spawn(sandbox, site, name, command),
            address,
            data_dir,
        }
    }

    pub(crate) fn url(&self) -> ServerUrl {
        self.address.to_string().parse().unwrap()
    }

    /// The path of a file in its data folder.
    pub(crate) fn file(&self, name: &str) -> String {
        format!("{}/{name}", self.data_dir)
    }

    pub(crate) fn kubeconfig(&self, name: &str) -> Kubeconfig {
        Kubeconfig::load(self.file(&format!("{name}.kubeconfig")).as_ref()).unwrap()
    }

    /// An administrator that starts with this server, and moves on to the others when it fails.
    pub(crate) fn roaming_client(&self) -> Client {
        let kubeconfig = self.kubeconfig("admin");
        Client::new(
            Config {
                memory_file: None,
                ..kubeconfig.config().unwrap()
            },
            kubeconfig.token().unwrap(),
        )
        .unwrap()
    }

    /// An administrator that talks to this server only.
    pub(crate) fn client(&self) -> Client {
        self.roaming_client().only_to(self.url()).unwrap()
    }

    pub(crate) async fn is_ready(&self) -> bool {
        self.client()
            .send(Request::get("/readyz").timeout(seconds(2)))
            .await
            .is_ok()
    }

    pub(crate) async fn ready(&mut self) {
        until(&format!("{} is ready", self.process.name), async || {
            assert!(self.process.is_running(), "{} has exited", self.process.name);
            std::fs::metadata(self.file("admin.kubeconfig")).is_ok() && self.is_ready().await
        })
        .await;
    }
}
