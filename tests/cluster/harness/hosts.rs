//! Hosts made of namespaces, joined by a bridge that has a namespace of its own.
//!
//! Nothing here has a name outside those namespaces, and the kernel removes it all when the test process ends.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{API_PORT, ETCD_CLIENT_PORT, ETCD_PEER_PORT, Site, run};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Verdict {
    Drop,
    Reject,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ports {
    Api,
    Etcd,
    /// All of TCP, even the answers on connections that the host opened.
    All,
}

/// Keeps namespaces alive until its standard input closes. Its child is their init, so all in them dies with it.
struct Keeper(Child);

impl Keeper {
    fn start() -> Self {
        let mut command = Command::new("unshare");
        // The shell outlasts `cat` in order to reap the orphans that an init inherits.
        command.args([
            "--net",
            "--pid",
            "--fork",
            "--mount-proc",
            "sh",
            "-c",
            "echo ready; cat; exit",
        ]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("cannot run unshare");
        let greeting = BufReader::new(child.stdout.as_mut().unwrap()).lines().next();
        assert!(greeting.is_some(), "cannot make namespaces; drills need root");
        Self(child)
    }

    fn network(&self) -> String {
        format!("/proc/{}/ns/net", self.0.id())
    }

    async fn shell(&self, script: &str) {
        let mut command = Command::new("nsenter");
        command
            .arg(format!("--net={}", self.network()))
            .args(["sh", "-ec", script]);
        run(command).await.unwrap_or_else(|error| panic!("{script}: {error}"));
    }

    fn end(&mut self) {
        // This closes its standard input first.
        let _ = self.0.wait();
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.end();
    }
}

pub(crate) struct Host {
    keeper: Keeper,
    address: Ipv4Addr,
}

impl Host {
    /// A process in its network.
    pub(crate) fn pid(&self) -> u32 {
        self.keeper.0.id()
    }

    pub(crate) fn site(&self) -> Site {
        Site::Host {
            address: self.address,
            keeper: self.keeper.0.id(),
        }
    }

    /// Refuses traffic from other hosts. The host can still send, and talk to itself.
    pub(crate) async fn block_inbound(&self, verdict: Verdict, ports: Ports) {
        let packets = match ports {
            Ports::Api => format!("tcp dport {API_PORT}"),
            Ports::Etcd => format!("tcp dport {{ {ETCD_CLIENT_PORT}, {ETCD_PEER_PORT} }}"),
            Ports::All => "meta l4proto tcp".into(),
        };
        let action = match verdict {
            Verdict::Drop => "drop",
            Verdict::Reject => "reject with tcp reset",
        };
        let chain = format!("type filter hook input priority 0; iifname eth0 {packets} {action};");
        self.keeper
            .shell(&format!(
                "echo 'table inet drill {{ chain input {{ {chain} }}; }}' | nft -f -"
            ))
            .await;
    }

    pub(crate) async fn heal(&self) {
        self.keeper.shell("nft delete table inet drill").await;
    }

    /// Cuts the link before it ends the processes, so that no peer is told that a connection closed.
    pub(crate) async fn cut_power(&mut self) {
        self.keeper.shell("ip link set eth0 down").await;
        self.keeper.end();
    }
}

/// While it lives, the thread that made it is on the bridge, with every client and command that the thread starts.
pub(crate) struct Switch {
    keeper: Keeper,
    home: File,
    hosts: u8,
}

impl Switch {
    pub(crate) async fn join() -> Self {
        let keeper = Keeper::start();
        keeper
            .shell("ip link set lo up; ip link add name switch up type bridge; ip address add 10.0.0.254/24 dev switch")
            .await;
        let home = File::open("/proc/thread-self/ns/net").unwrap();
        enter(&File::open(keeper.network()).unwrap());
        Self { keeper, home, hosts: 0 }
    }

    pub(crate) async fn add_hosts(&mut self, count: usize) -> Vec<Host> {
        let mut hosts = Vec::new();
        for _ in 0..count {
            self.hosts += 1;
            let keeper = Keeper::start();
            let address = Ipv4Addr::new(10, 0, 0, self.hosts);
            let port = format!("port{}", self.hosts);
            let pid = keeper.0.id();
            self.keeper
                .shell(&format!(
                    "ip link add name {port} up master switch type veth peer name eth0 netns {pid}"
                ))
                .await;
            keeper
                .shell(&format!(
                    "ip link set lo up; ip address add {address}/24 dev eth0; ip link set eth0 up"
                ))
                .await;
            hosts.push(Host { keeper, address });
        }
        hosts
    }
}

impl Drop for Switch {
    fn drop(&mut self) {
        // The test runner may use this thread again.
        enter(&self.home);
    }
}

fn enter(network: &File) {
    move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
}

/// Does `work` in the network of a process. A socket that it opens stays there.
pub(crate) fn within_network<T: Send>(pid: u32, work: impl FnOnce() -> T + Send) -> T {
    let network = File::open(format!("/proc/{pid}/ns/net")).unwrap();
    let entered = || {
        enter(&network);
        work()
    };
    std::thread::scope(|scope| scope.spawn(entered).join().unwrap())
}
