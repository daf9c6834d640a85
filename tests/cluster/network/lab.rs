//! A server and its nodes, each on a host of its own, and jobs that serve and fetch pages.

use std::net::Ipv4Addr;

use orch_api::{Allocation, Endpoint, ObjectKey, Phase};
use serde_json::{Value, json};

use super::engine::Engine;
use crate::harness::*;

pub(crate) struct Lab {
    /// First, so that they can still remove their containers.
    pub(crate) engines: Vec<Engine>,
    pub(crate) cluster: Cluster,
    pub(crate) hosts: Vec<Host>,
    _server_host: Host,
    _switch: Switch,
}

/// A job of one group, with these fields, and one task that runs a script of BusyBox's.
pub(crate) fn job(name: &str, script: &str, mut group: Value) -> Value {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    group["name"] = "main".into();
    group["tasks"] = json!([{"name": "main", "command": ["/bin/busybox", "sh", "-c", script]}]);
    json!({
        "apiVersion": "orch.dev/v1", "kind": "Job",
        "metadata": {"name": name, "namespace": namespace}, "spec": {"groups": [group]},
    })
}

/// What [`job`] gives, with more fields for its group. A null takes one away.
pub(crate) fn with(mut job: Value, fields: Value) -> Value {
    let group = job["spec"]["groups"][0].as_object_mut().unwrap();
    group.extend(fields.as_object().unwrap().clone());
    group.retain(|_, value| !value.is_null());
    job
}

pub(crate) fn on_node(job: Value, node: usize) -> Value {
    with(
        job,
        json!({"constraints": [{"attribute": "node.name", "value": format!("node-{node}")}]}),
    )
}

/// Its processes share an address.
pub(crate) fn apart(job: Value) -> Value {
    with(job, json!({"network": {"mode": "cluster"}}))
}

pub(crate) fn idler(name: &str) -> Value {
    job(name, "exec sleep 900", json!({}))
}

/// The service of its own name, on port 80. `/` gives the allocation's name, `/large` 3 MB, and `/cgi-bin/slow` takes
/// two seconds. It has no check, is slow to listen, and dies at once when it is told to stop.
pub(crate) fn web(name: &str) -> Value {
    let script = "cd $ORCH_LOCAL_DIR; echo $ORCH_ALLOCATION > index.html; yes payload | head -c 3000000 > large; \
        mkdir -p cgi-bin; printf '#!/bin/sh\\nsleep 2; echo; echo done\\n' > cgi-bin/slow; chmod +x cgi-bin/slow; \
        sleep 0.3; exec httpd -f -p $ORCH_PORT_http";
    let service = json!({"name": name.rsplit('/').next(), "port": "http"});
    job(
        name,
        script,
        json!({"ports": [{"name": "http"}], "services": [service]}),
    )
}

impl Lab {
    pub(crate) async fn start(nodes: usize) -> Self {
        let mut lab = Self::without_agents(Sandbox::new(), nodes).await;
        for host in 0..nodes {
            lab.add_agent(host, &["--docker", "off"]).await;
        }
        lab
    }

    /// Each host has a `/run` and a resolver's file of its own, and filters by the way back as many systems do.
    pub(crate) async fn without_agents(sandbox: Sandbox, hosts: usize) -> Self {
        let mut switch = Switch::join().await;
        let server_host = switch.add_hosts(1).await.remove(0);
        let hosts = switch.add_hosts(hosts).await;
        let plan = Plan {
            servers: vec![server_host.site()],
            ..Plan::embedded(&["server"])
        };
        let lab = Self {
            engines: Vec::new(),
            cluster: Cluster::start_in(sandbox, plan).await,
            hosts,
            _server_host: server_host,
            _switch: switch,
        };
        for host in 0..lab.hosts.len() {
            let script = "mount -t tmpfs run /run; cp -a /etc /run/etc; mount --bind /run/etc /etc; \
                rm -f /etc/resolv.conf; echo nameserver 127.0.0.1 > /etc/resolv.conf; \
                echo 1 > /proc/sys/net/ipv4/conf/all/rp_filter; echo 0 > /proc/sys/net/ipv4/ip_forward";
            lab.on_host(host, script).await;
        }
        lab
    }

    pub(crate) async fn add_agent(&mut self, host: usize, flags: &[&str]) {
        self.cluster.start_agent(self.hosts[host].site(), "4", flags).await;
    }

    /// What a script prints on a host, as root. It must succeed.
    pub(crate) async fn on_host(&self, host: usize, script: &str) -> String {
        let mut command = self.hosts[host].site().command(&self.cluster.sandbox, "sh");
        command.args(["-ec", script]);
        run(command).await.unwrap_or_else(|error| panic!("{script}: {error}"))
    }

    pub(crate) async fn submit(&self, jobs: &[Value]) {
        self.orchctl_on(jobs, &["apply"]).await;
    }

    /// Returns once they are ready, and the service network has each instance of their services.
    pub(crate) async fn apply(&self, jobs: &[Value]) {
        self.orchctl_on(jobs, &["apply", "--wait", "--timeout=35s"]).await;
        until("every instance listens", async || {
            let endpoints: Vec<Endpoint> = self.cluster.all("").await;
            endpoints
                .iter()
                .flat_map(|endpoint| &endpoint.services)
                .all(|instance| !instance.starting)
        })
        .await;
    }

    async fn orchctl_on(&self, jobs: &[Value], command: &[&str]) {
        let file = self.cluster.sandbox.path("jobs.yaml");
        std::fs::write(&file, Vec::from_iter(jobs.iter().map(Value::to_string)).join("\n---\n")).unwrap();
        self.cluster.orchctl(&[command, &["-f", &file]].concat()).await;
    }

    /// What a script of BusyBox's prints in a task of the job, or its complaint.
    pub(crate) async fn exec(&self, job: &str, script: &str) -> Result<String, String> {
        let (namespace, job) = job.split_once('/').unwrap_or(("default", job));
        let command = [
            "exec",
            "-n",
            namespace,
            job,
            "--task",
            "main",
            "--",
            "/bin/busybox",
            "sh",
            "-c",
            script,
        ];
        let printed = run(self.cluster.orchctl_command(&command)).await?;
        Ok(printed.trim().into())
    }

    /// The page at `url`, as a task of the job gets it within a second.
    pub(crate) async fn fetch(&self, job: &str, url: &str) -> Result<String, String> {
        self.exec(job, &format!("timeout 1 wget -qO- http://{url}")).await
    }

    /// For the first time after a change, which takes a moment to reach the node.
    pub(crate) async fn reaches(&self, job: &str, url: &str) -> String {
        eventually(&format!("{job} reaches {url}"), async || {
            self.fetch(job, url).await.ok()
        })
        .await
    }

    pub(crate) async fn resolve(&self, job: &str, name: &str) -> Ipv4Addr {
        let script = format!("nslookup -type=a {name}.orch.internal | sed -n 's/^Address: //p'");
        eventually(&format!("{name} resolves"), async || {
            self.exec(job, &script).await.ok()?.parse().ok()
        })
        .await
    }

    /// Those that run and are wanted, by their index.
    pub(crate) async fn instances(&self, job: &str) -> Vec<Allocation> {
        let (namespace, job) = job.split_once('/').unwrap_or(("default", job));
        let mut all = self.cluster.allocations(job).await;
        all.retain(|one| one.metadata.namespace == namespace && one.is_wanted() && one.status.phase == Phase::Running);
        all
    }

    pub(crate) async fn instance(&self, job: &str) -> Allocation {
        eventually(&format!("{job} runs"), async || {
            self.instances(job).await.into_iter().next()
        })
        .await
    }

    pub(crate) async fn is_listed(&self, allocation: &Allocation) -> bool {
        let key: ObjectKey = allocation.metadata.key();
        self.cluster.admin.get::<Endpoint>(&key).await.is_ok()
    }

    /// Its links, routes, rules and files, and the keepers that run.
    pub(crate) async fn traces_on(&self, host: usize) -> String {
        let script = "ip -br link | cut -d' ' -f1; ip -4 route show table all; ip rule; nft -s list ruleset; \
            cat /proc/sys/net/ipv4/ip_forward; ls /run/orch/network 2>/dev/null || true; \
            cat /proc/[0-9]*/cmdline 2>/dev/null | grep -ac 'network[-]keeper' || true";
        self.on_host(host, script).await
    }
}

/// The first process of an allocation, as this test numbers processes.
pub(crate) fn pid_of(allocation: &Allocation) -> u32 {
    *with_variable("ORCH_ALLOCATION", &allocation.metadata.name)
        .first()
        .unwrap()
}
