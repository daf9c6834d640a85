//! Revoking the kubeconfigs that servers write, and rotating the token key and the CA. The whole procedure, under
//! load, is in `drills::rotation`.

mod keys;
mod restores;
mod revocation;
mod upgrade;

use orch_api::wire::credentials::{CREDENTIALS_PATH, Report};
use orch_api::{KeyNumbers, Node, ObjectKey, Reason, V0_2};
use orch_client::{Client, Kubeconfig, Request};

use crate::harness::*;

pub(crate) fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

pub(crate) fn client_of(kubeconfig: &str) -> Client {
    let kubeconfig = Kubeconfig::load(kubeconfig.as_ref()).unwrap();
    Client::new(kubeconfig.config().unwrap(), kubeconfig.token().unwrap()).unwrap()
}

/// The server must be reached, and must turn the credential down.
pub(crate) async fn assert_refused(client: &Client) {
    let answer = client.send(Request::get("/apis")).await;
    assert_eq!(refusal(answer), Reason::Unauthorized);
}

impl Cluster {
    /// `orch root-key`, of this build.
    pub(crate) async fn root_key(&self, line: &str) -> Result<String, String> {
        let mut command = self.sandbox.command(ORCH);
        command.arg("root-key").args(words(line));
        run(command).await
    }

    /// With the first server's kubeconfig.
    pub(crate) async fn prune(&self, file: &str, flags: &str) -> Result<String, String> {
        let kubeconfig = self.servers[0].file("admin.kubeconfig");
        let line = format!("prune {file} --kubeconfig {kubeconfig} {flags}");
        self.root_key(line.trim_end()).await
    }

    /// Returns the copy.
    pub(crate) fn keep_copy(&self, file: &str, name: &str) -> String {
        std::fs::copy(file, self.sandbox.path(name)).unwrap();
        self.sandbox.path(name)
    }

    pub(crate) async fn reaches_new_version(&self) {
        until("the cluster is at 0.2.0", async || {
            let cluster = self.admin.get::<orch_api::Cluster>(&orch_api::Cluster::key()).await;
            cluster.is_ok_and(|cluster| cluster.status.version >= Some(V0_2.clone()))
        })
        .await;
    }

    /// Waits until the first server's files are for these keys, and takes its new credential.
    pub(crate) async fn moves_to(&mut self, token_key: u32, authority: u32) {
        let file = self.servers[0].file("admin.kubeconfig");
        until("the cluster uses the new keys", async || {
            let client = self.admin.only_to(self.servers[0].url()).unwrap();
            let client = client.following(orch_client::CurrentCredential::in_file(file.clone().into(), None));
            client.unwrap().keys() == KeyNumbers { token_key, authority }
        })
        .await;
        self.admin = self.servers[0].roaming_client();
    }

    /// The members and nodes that have not moved.
    pub(crate) async fn stragglers(&self) -> Vec<String> {
        let answer = self.admin.send(Request::get(CREDENTIALS_PATH)).await.unwrap();
        let report: Report = answer.json().await.unwrap();
        report.behind.into_iter().map(|one| one.name).collect()
    }

    async fn node_named(&self, name: &str) -> Node {
        self.admin.get(&ObjectKey::global(name)).await.unwrap()
    }
}
