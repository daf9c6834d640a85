//! A cgroup for each task, in either version of the kernel's interface.

mod hierarchy;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::hierarchy::Hierarchy;
use crate::TaskId;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    /// Its share of a busy machine, in thousandths of a core.
    pub cpu_millis: u64,
    pub memory_bytes: u64,
    /// Processes and threads.
    pub pids: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu_time: Duration,
    /// Without the page cache that the kernel can take back.
    pub memory_bytes: u64,
}

#[derive(Clone, Copy)]
enum Controller {
    Cpu,
    Accounting,
    Memory,
    Pids,
}

pub(crate) struct Cgroup<'a> {
    hierarchy: &'a Hierarchy,
    name: String,
}

impl Limits {
    /// In the unit of version 1, which Docker takes for either version.
    pub fn cpu_shares(&self) -> u64 {
        (self.cpu_millis.saturating_mul(1024) / 1000).clamp(2, 262_144)
    }

    /// A core is the default weight of 100.
    fn cpu_weight(&self) -> u64 {
        (self.cpu_millis / 10).clamp(1, 10_000)
    }
}

impl<'a> Cgroup<'a> {
    /// Supervisors may share a hierarchy, so the ids of tasks with limits must be unique on the machine.
    pub(crate) fn of(hierarchy: &'a Hierarchy, id: &TaskId) -> Self {
        Self {
            hierarchy,
            name: format!("task-{}", id.as_str().replace('/', ".")),
        }
    }

    fn file(&self, controller: Controller, name: &str) -> PathBuf {
        self.hierarchy.parent(controller).join(&self.name).join(name)
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.hierarchy.parents().map(|parent| parent.join(&self.name))
    }

    fn set(&self, controller: Controller, name: &str, value: u64) -> io::Result<()> {
        write(&self.file(controller, name), &value.to_string())
    }

    pub(crate) fn create(&self, limits: Limits) -> io::Result<()> {
        for folder in self.folders() {
            // Any supervisor that ends removes the parent, if it is empty.
            let mut attempts = 0;
            while let Err(error) = make_folder(&folder) {
                attempts += 1;
                if error.kind() != io::ErrorKind::NotFound || attempts > 3 {
                    return Err(error);
                }
                let _ = self.hierarchy.make_parents();
            }
        }
        self.hierarchy.enable_controllers()?;
        self.set(Controller::Pids, "pids.max", limits.pids.into())?;
        let swap = if self.hierarchy.is_unified() {
            self.set(Controller::Cpu, "cpu.weight", limits.cpu_weight())?;
            self.set(Controller::Memory, "memory.max", limits.memory_bytes)?;
            self.set(Controller::Memory, "memory.swap.max", 0)
        } else {
            self.set(Controller::Cpu, "cpu.shares", limits.cpu_shares())?;
            self.set(Controller::Memory, "memory.limit_in_bytes", limits.memory_bytes)?;
            self.set(Controller::Memory, "memory.memsw.limit_in_bytes", limits.memory_bytes)
        };
        // Not every kernel counts swap.
        swap.or_else(|error| {
            if error.kind() == io::ErrorKind::NotFound {
                Ok(())
            } else {
                Err(error)
            }
        })
    }

    /// The files through which a process with one thread can [`join`].
    pub(crate) fn procs_files(&self) -> io::Result<Vec<File>> {
        // Moving a thread, where that is possible, avoids a lock that takes milliseconds.
        let name = if self.hierarchy.is_unified() {
            "cgroup.procs"
        } else {
            "tasks"
        };
        self.folders()
            .map(|folder| File::options().write(true).open(folder.join(name)))
            .collect()
    }

    fn members(&self) -> String {
        fs::read_to_string(self.file(Controller::Pids, "cgroup.procs")).unwrap_or_default()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.members().is_empty()
    }

    /// Returns whether it was empty already. Otherwise call it again.
    pub(crate) fn kill(&self) -> bool {
        let members = self.members();
        let is_empty = members.is_empty();
        if !is_empty && self.set(Controller::Pids, "cgroup.kill", 1).is_err() {
            // Without forks, the rounds of killing come to an end.
            let _ = self.set(Controller::Pids, "pids.max", 0);
            for pid in members
                .lines()
                .filter_map(|pid| rustix::process::Pid::from_raw(pid.parse().ok()?))
            {
                let _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
            }
        }
        is_empty
    }

    pub(crate) fn ran_out_of_memory(&self) -> bool {
        let name = if self.hierarchy.is_unified() {
            "memory.events"
        } else {
            "memory.oom_control"
        };
        number(&self.file(Controller::Memory, name), "oom_kill ").is_ok_and(|kills| kills > 0)
    }

    pub(crate) fn usage(&self) -> io::Result<Usage> {
        let memory = |name, key| number(&self.file(Controller::Memory, name), key);
        let cpu = |name, key| number(&self.file(Controller::Accounting, name), key);
        let (cpu_time, charged, cached) = if self.hierarchy.is_unified() {
            let cpu_time = Duration::from_micros(cpu("cpu.stat", "usage_usec ")?);
            (
                cpu_time,
                memory("memory.current", "")?,
                memory("memory.stat", "inactive_file ")?,
            )
        } else {
            let cpu_time = Duration::from_nanos(cpu("cpuacct.usage", "")?);
            (
                cpu_time,
                memory("memory.usage_in_bytes", "")?,
                memory("memory.stat", "total_inactive_file ")?,
            )
        };
        Ok(Usage {
            cpu_time,
            memory_bytes: charged.saturating_sub(cached),
        })
    }

    /// False while a process is in it, even one that is already dying.
    pub(crate) fn remove(&self) -> bool {
        // A task that runs as root can make cgroups below its own, which stay busy when all its processes are gone.
        fn remove_tree(folder: &Path) -> bool {
            let is_busy = || fs::remove_dir(folder).is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy);
            if !is_busy() {
                return true;
            }
            let below = fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .filter(|entry| entry.path().is_dir());
            // What lives down there is beyond our reach, and must not keep the task from ending.
            below.filter(|entry| !remove_tree(&entry.path())).count() > 0 || !is_busy()
        }
        self.folders().all(|folder| remove_tree(&folder))
    }
}

/// Moves the caller into a cgroup. It allocates nothing, so a forked child may call it.
pub(crate) fn join(procs_files: &[File]) -> io::Result<()> {
    procs_files.iter().try_for_each(|mut file| file.write_all(b"0"))
}

fn make_folder(path: &Path) -> io::Result<()> {
    fs::create_dir(path).or_else(|error| {
        if error.kind() == io::ErrorKind::AlreadyExists {
            Ok(())
        } else {
            Err(error)
        }
    })
}

fn write(path: &Path, value: &str) -> io::Result<()> {
    File::options().write(true).open(path)?.write_all(value.as_bytes())
}

/// The number on the first line that begins with `key`.
fn number(path: &Path, key: &str) -> io::Result<u64> {
    let text = fs::read_to_string(path)?;
    text.lines()
        .find_map(|line| line.strip_prefix(key)?.parse().ok())
        .ok_or(io::ErrorKind::InvalidData.into())
}
