//! Listening sockets that outlive the tasks that accept on them.
//!
//! A socket is opened for the first task that asks for its address, and stays open for [`LINGER`] after the last such
//! task has ended. Meanwhile connections wait in its backlog, for the next task of the same owner. It is closed sooner
//! when it has no task and is in the way of one that starts. Sockets are not in the task table: they end with us.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{AddressFamily, Shutdown, SocketFlags, SocketType, sockopt};

use super::table::Row;
use crate::{Ports, StartError, StartErrorKind};

/// Outlasts the replacement of an instance. Few clients would wait longer.
const LINGER: Duration = Duration::from_secs(15);
/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

#[derive(Default)]
pub(super) struct Sockets(Vec<Held>);

struct Held {
    listener: OwnedFd,
    address: SocketAddr,
    owner: String,
    tasks: Vec<Row>,
    /// It counts only while there are no tasks.
    close_at: Instant,
}

impl Sockets {
    /// Clears the way for a task, and returns its sockets in order. Unless [`Self::lend`] follows, new ones are closed
    /// and the others get no more time.
    pub(super) fn prepare(&mut self, ports: &Ports, now: Instant) -> Result<Vec<BorrowedFd<'_>>, StartError> {
        let wanted = Vec::from_iter(ports.sockets.iter().map(|socket| socket.address));
        self.0.retain(|held| {
            let mut needed = wanted.iter().chain(&ports.bound_by_task);
            !held.tasks.is_empty() || held.is_among(ports) || !needed.any(|address| overlap(*address, held.address))
        });
        let mut indexes = Vec::new();
        for address in wanted {
            let index = self.find_or_open(&ports.owner, address, now);
            indexes.push(index.map_err(|error| StartError {
                kind: StartErrorKind::Other,
                message: format!("cannot listen on {address}: {error}"),
            })?);
        }
        let found = indexes.into_iter().filter_map(|index| self.0.get(index));
        Ok(found.map(|held| held.listener.as_fd()).collect())
    }

    pub(super) fn lend(&mut self, ports: &Ports, row: Row) {
        for held in self.0.iter_mut().filter(|held| held.is_among(ports)) {
            held.tasks.push(row);
        }
    }

    pub(super) fn take_back(&mut self, row: Row, now: Instant) {
        for held in self.0.iter_mut().filter(|held| held.tasks.contains(&row)) {
            held.tasks.retain(|task| *task != row);
            held.close_at = now + LINGER;
            // If this fails, so does the next start, which says why.
            let _ = held.reset();
        }
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        let idle = self.0.iter().filter(|held| held.tasks.is_empty());
        idle.map(|held| held.close_at).min()
    }

    pub(super) fn close_due(&mut self, now: Instant) {
        self.0.retain(|held| !held.tasks.is_empty() || now < held.close_at);
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    fn find_or_open(&mut self, owner: &str, address: SocketAddr, now: Instant) -> io::Result<usize> {
        let mut all = self.0.iter().enumerate();
        if let Some((index, held)) = all.find(|(_, held)| held.owner == owner && held.address == address) {
            return held.reset().map(|()| index);
        }
        self.0.push(Held {
            listener: open(address)?,
            address,
            owner: owner.into(),
            tasks: Vec::new(),
            close_at: now,
        });
        Ok(self.0.len() - 1)
    }
}

impl Held {
    fn is_among(&self, ports: &Ports) -> bool {
        self.owner == ports.owner && ports.sockets.iter().any(|socket| socket.address == self.address)
    }

    /// Undoes what earlier tasks did through their copies, which may include shutting it down.
    fn reset(&self) -> io::Result<()> {
        if self.tasks.is_empty() {
            rustix::io::ioctl_fionbio(&self.listener, false)?;
            rustix::net::listen(&self.listener, BACKLOG)?;
        }
        Ok(())
    }
}

impl Drop for Held {
    /// Frees the port even if a process that escaped its task has a copy.
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.listener, Shutdown::Both);
    }
}

fn overlap(one: SocketAddr, other: SocketAddr) -> bool {
    one.port() == other.port() && (one.ip() == other.ip() || one.ip().is_unspecified() || other.ip().is_unspecified())
}

fn open(address: SocketAddr) -> io::Result<OwnedFd> {
    let family = if address.is_ipv6() {
        AddressFamily::INET6
    } else {
        AddressFamily::INET
    };
    let listener = match rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None) {
        Err(Errno::AFNOSUPPORT) if address.is_ipv6() && address.ip().is_unspecified() => {
            return open((Ipv4Addr::UNSPECIFIED, address.port()).into());
        }
        outcome => outcome?,
    };
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&listener, false)?;
    }
    sockopt::set_socket_reuseaddr(&listener, true)?;
    rustix::net::bind(&listener, &address)?;
    rustix::net::listen(&listener, BACKLOG)?;
    Ok(listener)
}
