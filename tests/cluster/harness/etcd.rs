//! A real etcd cluster, with default timings.

use serde_json::{Value, json};

use super::{ETCD_CLIENT_PORT, ETCD_PEER_PORT, Process, Sandbox, Site, eventually, run, until};

pub(crate) struct Etcd {
    pub(crate) members: Vec<Process>,
    pub(crate) urls: Vec<String>,
}

impl Etcd {
    /// Starts a member on each site, and makes the first the leader.
    pub(super) async fn start(sandbox: &Sandbox, sites: &[Site]) -> Self {
        let urls_at = |port| {
            sites
                .iter()
                .map(|site| format!("http://{}", site.listen_address(port)))
                .collect::<Vec<_>>()
        };
        let urls = urls_at(ETCD_CLIENT_PORT);
        let peer_urls = urls_at(ETCD_PEER_PORT);
        let peers: Vec<_> = peer_urls
            .iter()
            .enumerate()
            .map(|(index, url)| format!("etcd-{index}={url}"))
            .collect();
        let member = |(index, site): (usize, &Site)| {
            let name = format!("etcd-{index}");
            let url = &urls[index];
            let peer_url = &peer_urls[index];
            let mut command = site.command(sandbox, "etcd");
            command.args(["--pre-vote", "--name", &name, "--data-dir", &sandbox.path(&name)]);
            command.args(["--listen-client-urls", url, "--advertise-client-urls", url]);
            command.args([
                "--listen-peer-urls",
                peer_url,
                "--initial-advertise-peer-urls",
                peer_url,
            ]);
            command.args(["--initial-cluster", &peers.join(",")]);
            Process::spawn(sandbox, *site, &name, command)
        };
        let etcd = Self {
            members: sites.iter().enumerate().map(member).collect(),
            urls,
        };
        if !sites.is_empty() {
            etcd.make_first_the_leader(sandbox).await;
        }
        etcd
    }

    async fn make_first_the_leader(&self, sandbox: &Sandbox) {
        until("the first etcd member leads", async || {
            let leader = self.leader(sandbox).await;
            if leader != 0
                && let Some((id, _)) = self.ids(sandbox, 0).await
            {
                self.control(sandbox, leader, &["move-leader", &format!("{id:x}")])
                    .await;
            }
            leader == 0
        })
        .await;
    }

    /// The index of a member that takes itself for the leader.
    pub(crate) async fn leader(&self, sandbox: &Sandbox) -> usize {
        eventually("etcd has a leader", async || {
            for index in 0..self.urls.len() {
                if self
                    .ids(sandbox, index)
                    .await
                    .is_some_and(|(own, leader)| own == leader)
                {
                    return Some(index);
                }
            }
            None
        })
        .await
    }

    /// Raises or clears the alarm by which etcd refuses writes once it has reached its quota.
    pub(crate) async fn set_full(&self, sandbox: &Sandbox, is_full: bool) {
        let (member, _) = eventually("etcd answers", async || self.ids(sandbox, 0).await).await;
        let action = if is_full { "ACTIVATE" } else { "DEACTIVATE" };
        let request = json!({"action": action, "alarm": "NOSPACE", "memberID": member.to_string()});
        let mut command = sandbox.command("curl");
        command.args(["--fail", "--noproxy", "*", "--data", &request.to_string()]);
        command.arg(format!("{}/v3/maintenance/alarm", self.urls[0]));
        run(command).await.unwrap();
    }

    /// A member's own id, and that of its leader.
    async fn ids(&self, sandbox: &Sandbox, index: usize) -> Option<(u64, u64)> {
        let printed = self
            .control(sandbox, index, &["endpoint", "status", "--write-out=json"])
            .await?;
        let status = &serde_json::from_str::<Value>(&printed).ok()?[0]["Status"];
        status["header"]["member_id"].as_u64().zip(status["leader"].as_u64())
    }

    async fn control(&self, sandbox: &Sandbox, index: usize, arguments: &[&str]) -> Option<String> {
        let mut command = sandbox.command("etcdctl");
        command
            .args(["--command-timeout=1s", "--endpoints", &self.urls[index]])
            .args(arguments);
        run(command).await.ok()
    }
}
