//! The cluster that drills run on.

use orch_api::{ControllerName, Member};

use crate::harness::*;

/// The job that runs in every lab.
pub(super) const STEADY: &str = "steady";
pub(super) const STEADY_COUNT: u32 = 6;

pub(super) struct Lab {
    /// First, so that its processes are reaped before their hosts go.
    pub(super) cluster: Cluster,
    /// Each runs an etcd member and `orch server`.
    pub(super) server_hosts: Vec<Host>,
    pub(super) agent_hosts: Vec<Host>,
    _switch: Switch,
}

impl Lab {
    /// Three agents with two tasks each. The first server's host leads etcd and every controller.
    pub(super) async fn start(servers: usize) -> Self {
        let mut switch = Switch::join().await;
        let server_hosts = switch.add_hosts(servers).await;
        let agent_hosts = switch.add_hosts(3).await;
        let sites: Vec<_> = server_hosts.iter().map(Host::site).collect();
        let mut cluster = Cluster::start(Plan {
            command: &["server"],
            etcd: sites.clone(),
            servers: sites,
        })
        .await;
        for host in &agent_hosts {
            cluster.add_agent_on(host.site(), "4").await;
        }
        cluster.launch(&cluster.sleeper(STEADY, STEADY_COUNT)).await;
        Self {
            cluster,
            server_hosts,
            agent_hosts,
            _switch: switch,
        }
    }

    /// A drill that strikes the first host proves little unless this holds.
    pub(super) async fn assert_first_host_leads(&self) {
        let cluster = &self.cluster;
        assert_eq!(cluster.etcd.leader(&cluster.sandbox).await, 0);
        let url = cluster.servers[0].url().to_string();
        let server = cluster
            .all::<Member>("")
            .await
            .into_iter()
            .find(|member| member.spec.url == url)
            .unwrap();
        let suffix = server.metadata.name.strip_prefix(Member::API_SERVER).unwrap();
        for controller in ControllerName::ALL {
            assert_eq!(
                cluster.leader_of(*controller).await.metadata.name,
                format!("{controller}{suffix}")
            );
        }
    }
}
