//! A cluster of real processes.

use std::process::Command;

use orch_api::{ControllerName, Lease, Member, Node, NodePhase, ObjectKey, Resource};
use orch_client::Client;

use super::etcd::Etcd;
use super::{Process, Sandbox, Server, Site, eventually, run, until};

/// What to start, and where.
pub(crate) struct Plan {
    /// `server` or `apiserver`, and its flags.
    pub(crate) command: &'static [&'static str],
    /// Empty for the embedded store.
    pub(crate) etcd: Vec<Site>,
    pub(crate) servers: Vec<Site>,
}

impl Plan {
    pub(crate) fn embedded(command: &'static [&'static str]) -> Self {
        Self {
            command,
            etcd: Vec::new(),
            servers: vec![Site::Loopback],
        }
    }

    pub(crate) fn on_etcd(command: &'static [&'static str], servers: usize) -> Self {
        Self {
            command,
            etcd: vec![Site::Loopback],
            servers: vec![Site::Loopback; servers],
        }
    }
}

pub(crate) struct Cluster {
    pub(crate) admin: Client,
    /// Each is named after its node: `node-0`, `node-1` and so on.
    pub(crate) agents: Vec<Process>,
    pub(crate) servers: Vec<Server>,
    pub(crate) etcd: Etcd,
    /// Last, so that it sweeps up after the rest.
    pub(crate) sandbox: Sandbox,
}

impl Cluster {
    /// Starts the control plane. The first server leads every controller that it runs.
    pub(crate) async fn start(plan: Plan) -> Self {
        Self::start_in(Sandbox::new(), plan).await
    }

    pub(crate) async fn start_in(sandbox: Sandbox, plan: Plan) -> Self {
        let etcd = Etcd::start(&sandbox, &plan.etcd).await;
        let endpoints = etcd.urls.join(",");
        let root_key = sandbox.path("root.key");
        let mut arguments = plan.command.to_vec();
        if !endpoints.is_empty() {
            arguments.extend(["--etcd", &endpoints, "--root-key-file", &root_key]);
        }
        let mut servers = Vec::new();
        for (index, site) in plan.servers.into_iter().enumerate() {
            let mut server = Server::spawn(&sandbox, site, &format!("server-{index}"), &arguments);
            server.ready().await;
            if plan.command[0] == "server" {
                let client = server.client();
                let version = eventually("the cluster has a version", async || {
                    let cluster = client.get::<orch_api::Cluster>(&orch_api::Cluster::key()).await;
                    cluster.ok()?.status.version
                });
                for controller in ControllerName::known_to(Some(&version.await)) {
                    leader_of(&client, controller).await;
                }
            }
            servers.push(server);
        }
        Self {
            admin: servers[0].roaming_client(),
            agents: Vec::new(),
            servers,
            etcd,
            sandbox,
        }
    }

    /// For a test that starts every process itself.
    pub(crate) async fn around(sandbox: Sandbox, admin: Client) -> Self {
        Self {
            admin,
            agents: Vec::new(),
            servers: Vec::new(),
            etcd: Etcd::start(&sandbox, &[]).await,
            sandbox,
        }
    }

    /// One `orch server` on the embedded store, and this many agents.
    pub(crate) async fn with_agents(count: usize) -> Self {
        let mut cluster = Self::start(Plan::embedded(&["server"])).await;
        for _ in 0..count {
            cluster.add_agent().await;
        }
        cluster
    }

    pub(crate) async fn add_agent(&mut self) {
        self.add_agent_on(Site::Loopback, "4").await;
    }

    pub(crate) async fn add_agent_with(&mut self, flags: &[&str]) {
        self.start_agent(Site::Loopback, "4", flags).await;
    }

    pub(crate) async fn add_agent_on(&mut self, site: Site, cpu: &str) {
        self.start_agent(site, cpu, &[]).await;
    }

    /// Returns once the node is Ready. The agent starts out on the first server.
    pub(crate) async fn start_agent(&mut self, site: Site, cpu: &str, flags: &[&str]) {
        let token_file = self.servers[0].file("join-token");
        self.enrol_agent(site, cpu, &token_file, flags).await;
    }

    pub(crate) async fn add_agent_with_token(&mut self, token_file: &str) {
        self.enrol_agent(Site::Loopback, "4", token_file, &[]).await;
    }

    async fn enrol_agent(&mut self, site: Site, cpu: &str, token_file: &str, flags: &[&str]) {
        let name = format!("node-{}", self.agents.len());
        let urls: Vec<_> = self.servers.iter().map(|server| server.url().to_string()).collect();
        let mut command = site.command(&self.sandbox, &self.sandbox.orch);
        command.args(["agent", "--server", &urls.join(","), "--token-file", token_file]);
        command.args([
            "--name",
            &name,
            "--data-dir",
            &self.sandbox.path(&name),
            "--cpu",
            cpu,
            "--memory",
            "8Gi",
        ]);
        command.args(flags);
        self.agents.push(Process::spawn(&self.sandbox, site, &name, command));
        self.node_turns(&name, NodePhase::Ready).await;
    }

    /// One controller in a process of its own, with its own credentials.
    pub(crate) fn spawn_controller(&self, controller: ControllerName, name: &str, flags: &[&str]) -> Process {
        let kubeconfig = self.servers[0].file(&format!("controllers/{controller}.kubeconfig"));
        let mut command = self.sandbox.command(&self.sandbox.orch);
        command
            .args(["controller", controller.as_str(), "--kubeconfig", &kubeconfig])
            .args(flags);
        Process::spawn(&self.sandbox, Site::Loopback, name, command)
    }

    pub(crate) async fn leader_of(&self, controller: ControllerName) -> Member {
        leader_of(&self.admin, controller).await
    }

    pub(crate) async fn node_turns(&self, name: &str, phase: NodePhase) {
        until(&format!("{name} is {phase:?}"), async || {
            let node = self.admin.get::<Node>(&ObjectKey::global(name)).await;
            node.is_ok_and(|node| {
                node.status.phase == phase && (phase != NodePhase::Ready || !node.status.awaiting_report)
            })
        })
        .await;
    }

    /// Every object of a kind that matches the field selector.
    pub(crate) async fn all<R: Resource>(&self, fields: &str) -> Vec<R> {
        self.admin.list("", "", fields).await.unwrap()
    }

    pub(crate) fn orchctl_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.sandbox.command(&self.sandbox.orchctl);
        command
            .env("ORCH_KUBECONFIG", self.servers[0].file("admin.kubeconfig"))
            .args(arguments);
        command
    }

    /// What orchctl prints. It must succeed.
    pub(crate) async fn orchctl(&self, arguments: &[&str]) -> String {
        run(self.orchctl_command(arguments))
            .await
            .unwrap_or_else(|error| panic!("orchctl {arguments:?}: {error}"))
    }
}

async fn leader_of(client: &Client, controller: ControllerName) -> Member {
    eventually(&format!("{controller} has a leader"), async || {
        let lease: Lease = client.get(&ObjectKey::global(controller.as_str())).await.ok()?;
        client
            .get(&ObjectKey::global(
                Some(&lease.spec.holder).filter(|holder| !holder.is_empty())?,
            ))
            .await
            .ok()
    })
    .await
}
