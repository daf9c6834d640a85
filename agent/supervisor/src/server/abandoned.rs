//! Tasks that run on while no supervisor can be asked about them, so that the agent must watch and end them itself.
//!
//! A supervisor whose folder was deleted lives on, out of reach, and still holds its table open. And the orphans of a
//! dead one are [set aside](set_aside) by an agent that could not start them again. Everything here blocks.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::orphans;
use super::processes::{self, Process};
use super::table::{self, Record};
use crate::cgroup::Cgroup;
use crate::folder::Folder;
use crate::{Hierarchy, Signal, StopPolicy, Task};

const SET_ASIDE: &str = "tasks.abandoned";

/// Names one process for as long as the machine is up, which a pid alone does not.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Trace {
    pid: u32,
    start_ticks: u64,
}

impl Trace {
    pub fn of(pid: u32) -> Option<Self> {
        Process::find(pid).map(|process| Self {
            pid,
            start_ticks: process.start_ticks,
        })
    }

    pub fn runs(self) -> bool {
        Process::find(self.pid).is_some_and(|process| process.alive && process.start_ticks == self.start_ticks)
    }
}

#[derive(Clone, Debug)]
pub struct Abandoned {
    pub task: Task,
    pub stop: StopPolicy,
    trace: Trace,
    /// Only then is a session with its pid certain to be its own.
    was_seen_running: bool,
}

impl Abandoned {
    /// `trace` is that of the task's main process.
    pub fn new(task: Task, stop: StopPolicy, trace: Trace) -> Self {
        Self {
            task,
            stop,
            trace,
            was_seen_running: trace.runs(),
        }
    }

    /// Those in the tables that the supervisor of `directory`, which has the pid `present`, knows nothing of.
    pub fn find(directory: &Path, present: u32) -> Vec<Self> {
        let deleted = [directory.join(table::FILE).as_os_str().as_bytes(), b" (deleted)"].concat();
        let is_table = |path: &PathBuf| fs::read_link(path).is_ok_and(|file| file.as_os_str().as_bytes() == deleted);
        let descriptors = predecessors(directory, present)
            .into_iter()
            .flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")));
        let open_tables = descriptors
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(is_table);
        let records = open_tables
            .chain([directory.join(SET_ASIDE)])
            .flat_map(|path| table::peek(&path))
            .flatten();
        let describe = |Record {
                            task,
                            stop,
                            start_ticks,
                            ..
                        }| {
            let trace = Trace {
                pid: task.pid,
                start_ticks,
            };
            Self::new(task, stop, trace)
        };
        records.map(describe).collect()
    }

    pub fn main_process_runs(&self) -> bool {
        self.trace.runs()
    }

    pub fn anything_remains(&self, cgroups: Option<&Hierarchy>) -> bool {
        self.main_process_runs() || cgroups.is_some_and(|all| !Cgroup::of(all, &self.task.id).is_empty())
    }

    /// Signals its main process alone.
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        if self.main_process_runs() {
            processes::signal(self.trace.pid, signal)
        } else {
            Ok(())
        }
    }

    /// Signals its process group, and wakes that if it is suspended.
    pub fn tell_to_stop(&self, signal: Signal) {
        if self.main_process_runs() {
            let _ = processes::signal_group(self.trace.pid, signal);
            let _ = processes::signal_group(self.trace.pid, Signal::CONTINUE);
        }
    }

    /// Kills its cgroup and its session. Returns whether nothing was left; otherwise call it again.
    pub fn kill(&self, cgroups: Option<&Hierarchy>) -> bool {
        let cgroup = cgroups.map(|all| Cgroup::of(all, &self.task.id));
        let mut is_gone = cgroup.is_none_or(|cgroup| cgroup.kill() && cgroup.remove());
        let Trace { pid, start_ticks } = self.trace;
        if self.was_seen_running && Process::find(pid).is_none_or(|leader| leader.start_ticks == start_ticks) {
            let Ok(all) = Process::all() else { return false };
            for member in all.iter().filter(|process| process.alive && process.session == pid) {
                let _ = processes::signal(member.pid, Signal::KILL);
                is_gone = false;
            }
        }
        is_gone
    }
}

/// If the supervisor of `directory` has died and left tasks running, keeps its successor from ending them.
pub fn set_aside(directory: &Path) -> io::Result<()> {
    let Some(_lock) = Folder::open(directory)?.try_lock()? else {
        return Ok(());
    };
    let path = directory.join(table::FILE);
    let aside = directory.join(SET_ASIDE);
    let has_orphans = |path| {
        let is_orphan = |record: &Record| orphans::main_process_runs(record) && !orphans::is_supervised(record);
        table::peek(path).is_ok_and(|records| records.iter().any(is_orphan))
    };
    if has_orphans(&path) && !has_orphans(&aside) {
        fs::rename(&path, &aside)
    } else {
        Ok(())
    }
}

/// Call this once no abandoned task is left. A supervisor that is out of reach would wait for its agent for ever.
pub fn dismiss_predecessors(directory: &Path, present: u32) {
    let _ = fs::remove_file(directory.join(SET_ASIDE));
    let others = predecessors(directory, present);
    if others.is_empty() {
        return;
    }
    let Ok(all) = Process::all() else { return };
    for pid in others
        .into_iter()
        .filter(|pid| !all.iter().any(|child| child.alive && child.parent == *pid))
    {
        // Given time, it would remove what it takes for its own socket.
        let _ = processes::signal(pid, Signal::KILL);
    }
}

/// The other supervisors that were started on this path, by this user, and with this view of the machine.
fn predecessors(directory: &Path, present: u32) -> Vec<u32> {
    let ending = [b"\0supervisor\0", directory.as_os_str().as_bytes(), b"\0"].concat();
    let namespaces =
        |process: &str| ["mnt", "pid"].map(|kind| fs::read_link(format!("/proc/{process}/ns/{kind}")).ok());
    let is_one = |process: &Process| {
        let pid = process.pid;
        // A supervisor leads a session, and a child that it is starting looks just like it.
        (pid != present && process.parent != present && process.session == pid)
            && fs::metadata(format!("/proc/{pid}"))
                .is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw())
            && fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.ends_with(&ending))
            && namespaces(&pid.to_string()) == namespaces("self")
    };
    Process::all()
        .unwrap_or_default()
        .into_iter()
        .filter(is_one)
        .map(|process| process.pid)
        .collect()
}
