//! Where a process runs: on loopback, or on a host made of namespaces.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use super::Sandbox;

pub(crate) const API_PORT: u16 = 7443;
pub(crate) const ETCD_CLIENT_PORT: u16 = 2379;
pub(crate) const ETCD_PEER_PORT: u16 = 2380;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Site {
    Loopback,
    /// `keeper` is the process that made the host's namespaces.
    Host {
        address: Ipv4Addr,
        keeper: u32,
    },
}

impl Site {
    /// A host has all its ports to itself; loopback is shared.
    pub(crate) fn listen_address(self, usual_port: u16) -> SocketAddr {
        match self {
            Self::Loopback => (Ipv4Addr::LOCALHOST, free_port()).into(),
            Self::Host { address, .. } => (address, usual_port).into(),
        }
    }

    pub(crate) fn command(self, sandbox: &Sandbox, program: &str) -> Command {
        let Self::Host { keeper, .. } = self else {
            return sandbox.command(program);
        };
        let mut command = sandbox.command("nsenter");
        for (flag, file) in [("net", "net"), ("mount", "mnt"), ("pid", "pid_for_children")] {
            command.arg(format!("--{flag}=/proc/{keeper}/ns/{file}"));
        }
        for name in Sandbox::OFF_THE_NETWORK {
            command.env_remove(name);
        }
        command.arg(program);
        command
    }
}

/// A port below those that the kernel hands out, so that it stays free while its server is being restarted.
fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    // Test runs that share a machine start far apart.
    let next = || 10_000 + (std::process::id() % 100 * 200 + TRIED.fetch_add(1, Ordering::Relaxed)) % 20_000;
    let mut candidates = std::iter::repeat_with(|| u16::try_from(next()).unwrap()).take(1000);
    candidates
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .expect("no port is free")
}
