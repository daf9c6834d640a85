//! What the kernel says about processes, so that tests need not take orch's word for it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::wait::PATIENCE;

/// The processes that have not ended, each with its parent.
pub(super) fn living() -> Vec<(u32, u32)> {
    let pids = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter_map(|pid| Some((pid, parent_if_alive(pid)?))).collect()
}

/// A file of `/proc/PID`; empty once the process is gone.
pub(super) fn read(pid: u32, file: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into_owned()
}

fn parent_if_alive(pid: u32) -> Option<u32> {
    let stat = read(pid, "stat");
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    fields.next()?.parse().ok()
}

pub(crate) fn is_alive(pid: u32) -> bool {
    parent_if_alive(pid).is_some()
}

/// The processes that have this in their environment.
pub(crate) fn with_variable(name: &str, value: &str) -> BTreeSet<u32> {
    let wanted = format!("{name}={value}");
    let pids = living().into_iter().map(|(pid, _)| pid);
    pids.filter(|pid| read(*pid, "environ").split('\0').any(|entry| entry == wanted))
        .collect()
}

pub(super) fn with_descendants(mut family: BTreeSet<u32>) -> BTreeSet<u32> {
    let table = living();
    loop {
        let known = family.len();
        for (pid, parent) in &table {
            if family.contains(parent) {
                family.insert(*pid);
            }
        }
        if family.len() == known {
            return family;
        }
    }
}

/// Whether a thread of it may yet run code of its own.
fn is_astir(pid: u32) -> bool {
    let mut threads = std::fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    threads.any(|thread| {
        let stat = std::fs::read_to_string(thread.path().join("stat")).unwrap_or_default();
        stat.rsplit_once(") ")
            .is_some_and(|(_, rest)| rest.starts_with(['R', 'S']))
    })
}

/// Does nothing if the process is gone. After SIGSTOP it waits, as other threads run on until one has taken the signal.
pub(crate) fn send_signal(pid: u32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal);
    let deadline = Instant::now() + PATIENCE;
    while signal == Signal::STOP && is_astir(pid) {
        assert!(Instant::now() < deadline, "process {pid} does not stop");
        std::thread::sleep(Duration::from_millis(1));
    }
}
