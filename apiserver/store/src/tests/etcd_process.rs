//! Real etcd members on free loopback ports.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::support::eventually;
use crate::EtcdOptions;

pub(super) struct EtcdCluster {
    members: Vec<Member>,
    flags: Vec<String>,
    folder: TempDir,
}

struct Member {
    client_url: String,
    peer_url: String,
    process: Option<Child>,
}

impl Drop for Member {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Member {
    fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    fn has_exited(&mut self) -> bool {
        self.process
            .as_mut()
            .is_none_or(|process| process.try_wait().unwrap().is_some())
    }
}

impl EtcdCluster {
    pub(super) async fn start(size: usize, flags: &[&str]) -> Self {
        // Another program may take a port between our choosing it and etcd binding it.
        for _ in 0..3 {
            let mut cluster = Self::launch(size, flags);
            if cluster.comes_up().await {
                return cluster;
            }
        }
        panic!("etcd exits at once with the flags {flags:?}");
    }

    fn launch(size: usize, flags: &[&str]) -> Self {
        let scheme = if flags.contains(&"--cert-file") {
            "https"
        } else {
            "http"
        };
        let listeners: Vec<_> = (0..2 * size)
            .map(|_| TcpListener::bind("127.0.0.1:0").unwrap())
            .collect();
        let member = |pair: &[TcpListener]| Member {
            client_url: format!("{scheme}://{}", pair[0].local_addr().unwrap()),
            peer_url: format!("http://{}", pair[1].local_addr().unwrap()),
            process: None,
        };
        let members = listeners.chunks(2).map(member).collect();
        drop(listeners);
        let flags = flags.iter().map(ToString::to_string).collect();
        let mut cluster = Self {
            members,
            flags,
            folder: TempDir::new().unwrap(),
        };
        (0..size).for_each(|index| cluster.run(index));
        cluster
    }

    async fn comes_up(&mut self) -> bool {
        eventually(async || {
            if self.members.iter_mut().any(Member::has_exited) {
                return Some(false);
            }
            let is_ready = |index| {
                std::fs::read_to_string(self.log(index))
                    .unwrap()
                    .contains("ready to serve client")
            };
            (0..self.members.len()).all(is_ready).then_some(true)
        })
        .await
    }

    pub(super) fn run(&mut self, index: usize) {
        let Member {
            client_url, peer_url, ..
        } = &self.members[index];
        let process = Command::new("etcd")
            .args(self.identity(index))
            .args([
                "--listen-client-urls",
                client_url,
                "--advertise-client-urls",
                client_url,
            ])
            .args(["--listen-peer-urls", peer_url])
            .args(&self.flags)
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(self.log(index)).unwrap())
            .spawn()
            .expect("etcd is not installed");
        self.members[index].process = Some(process);
    }

    fn log(&self, index: usize) -> PathBuf {
        self.folder.path().join(format!("{index}.log"))
    }

    fn data(&self, index: usize) -> PathBuf {
        self.folder.path().join(index.to_string())
    }

    fn identity(&self, index: usize) -> [String; 4] {
        let peers = self
            .members
            .iter()
            .enumerate()
            .map(|(index, member)| format!("member-{index}={}", member.peer_url));
        [
            format!("--name=member-{index}"),
            format!("--data-dir={}", self.data(index).display()),
            format!("--initial-cluster={}", peers.collect::<Vec<_>>().join(",")),
            format!("--initial-advertise-peer-urls={}", self.members[index].peer_url),
        ]
    }

    pub(super) fn options(&self) -> EtcdOptions {
        self.options_starting_with(0)
    }

    pub(super) fn options_starting_with(&self, index: usize) -> EtcdOptions {
        let mut endpoints: Vec<_> = self.members.iter().map(|member| member.client_url.clone()).collect();
        endpoints.rotate_left(index);
        EtcdOptions {
            endpoints,
            ..EtcdOptions::default()
        }
    }

    pub(super) async fn client(&self, index: usize) -> etcd_client::Client {
        etcd_client::Client::connect([&self.members[index].client_url], None)
            .await
            .unwrap()
    }

    pub(super) async fn leader(&self) -> usize {
        eventually(async || {
            for index in 0..self.members.len() {
                let status = self.client(index).await.status().await.ok()?;
                if status.leader() == status.header()?.member_id() {
                    return Some(index);
                }
            }
            None
        })
        .await
    }

    pub(super) fn signal(&self, index: usize, signal: Signal) {
        kill_process(Pid::from_child(self.members[index].process.as_ref().unwrap()), signal).unwrap();
    }

    pub(super) fn kill(&mut self, index: usize) {
        self.members[index].kill();
    }

    pub(super) fn save_snapshot(&self) {
        self.control(&["snapshot", "save", "snapshot"], &[]);
    }

    /// Takes a cluster of one back to the snapshot.
    pub(super) fn restore_snapshot(&mut self) {
        self.wipe();
        self.control(&["snapshot", "restore", "snapshot"], &self.identity(0));
        self.run(0);
    }

    pub(super) fn wipe(&mut self) {
        self.kill(0);
        std::fs::remove_dir_all(self.data(0)).unwrap();
    }

    pub(super) fn control(&self, arguments: &[&str], flags: &[String]) {
        let mut command = Command::new("etcdctl");
        command
            .current_dir(self.folder.path())
            .args(["--endpoints", &self.members[0].client_url]);
        let output = command
            .args(arguments)
            .args(flags)
            .output()
            .expect("etcdctl is not installed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
