//! Finds the place in which this process may make cgroups.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::Access;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cgroup, Controller, Usage, make_folder, write};
use crate::TaskId;

/// Holds all tasks, so that however many are busy, they weigh no more than one neighbour of the agent.
const TASKS: &str = "orch-tasks";
/// In version 2 a cgroup has either processes or children with limits, so ours may have to move here.
const LEAF: &str = "orch-agent";
/// Likewise, in the service that the tasks have to themselves.
const LAUNCHER_LEAF: &str = "orch-supervisor";
const DELEGATED: &str = "+cpu +memory +pids";

/// The parents of the tasks' cgroups.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Hierarchy {
    /// For the controllers `cpu`, `cpuacct`, `memory` and `pids`.
    V1([PathBuf; 4]),
    V2(PathBuf),
}

/// A mounted hierarchy, and this process's cgroup in it.
#[derive(Debug, PartialEq)]
struct Place {
    top: PathBuf,
    own: PathBuf,
}

impl Hierarchy {
    /// None if this process has no right to limit CPU, memory and pids.
    pub(crate) fn claim() -> Option<Self> {
        let hierarchy = match ["cpu", "cpuacct", "memory", "pids"].map(Place::own) {
            [Some(cpu), Some(accounting), Some(memory), Some(pids)] => {
                Self::V1([cpu, accounting, memory, pids].map(|place| place.own.join(TASKS)))
            }
            _ => Self::V2(Place::own("")?.delegate().ok()?.join(TASKS)),
        };
        let may_write = |parent: &Path| parent.parent().is_some_and(|above| is_writable(above).is_ok());
        let is_ours = hierarchy.parents().all(may_write);
        is_ours.then_some(hierarchy)
    }

    /// Moves this process into a child of its service's cgroup, beside which its own children then put their tasks.
    pub(crate) fn divide_own_service() {
        if let Some(Place { own, .. }) = Place::own("").filter(|place| is_service(&place.own)) {
            let leaf = own.join(LAUNCHER_LEAF);
            // If that was not delegated, the supervisors find out in their turn.
            let _ = make_folder(&leaf).and_then(|()| write(&leaf.join("cgroup.procs"), "0"));
        }
    }

    pub fn is_unified(&self) -> bool {
        matches!(self, Self::V2(_))
    }

    /// What a running task that has limits uses.
    pub fn usage(&self, id: &TaskId) -> io::Result<Usage> {
        Cgroup::of(self, id).usage()
    }

    pub(super) fn parent(&self, controller: Controller) -> &Path {
        match self {
            Self::V1(parents) => &parents[controller as usize],
            Self::V2(parent) => parent,
        }
    }

    /// Each once, although `cpu` and `cpuacct` are often mounted together.
    pub(super) fn parents(&self) -> impl Iterator<Item = &Path> {
        let all = match self {
            Self::V1(parents) => &parents[..],
            Self::V2(parent) => std::slice::from_ref(parent),
        };
        all.iter()
            .enumerate()
            .filter(|(index, path)| !all[..*index].contains(path))
            .map(|(_, path)| path.as_path())
    }

    pub(super) fn make_parents(&self) -> io::Result<()> {
        self.parents().try_for_each(make_folder)
    }

    /// In version 2, gives the parent's children their files. Call it while one exists, so that the parent stays.
    pub(super) fn enable_controllers(&self) -> io::Result<()> {
        let Self::V2(parent) = self else { return Ok(()) };
        let enable = |folder: &Path| write(&folder.join("cgroup.subtree_control"), DELEGATED);
        // systemd turns off the controllers above that none of its own units needs.
        enable(parent).or_else(|_| enable(&parent.join("..")).and_then(|()| enable(parent)))
    }

    /// Leaves those that another supervisor's tasks are in.
    pub(crate) fn remove_parents(&self) {
        for parent in self.parents() {
            let _ = fs::remove_dir(parent);
        }
    }
}

impl Place {
    fn own(controller: &str) -> Option<Self> {
        let read =
            |name| fs::read(format!("/proc/self/{name}")).map(|text| String::from_utf8_lossy(&text).into_owned());
        Self::find(&read("mountinfo").ok()?, &read("cgroup").ok()?, controller)
    }

    /// `controller` is empty for version 2.
    fn find(mounts: &str, memberships: &str, controller: &str) -> Option<Self> {
        let lists = |list: &str| list.split(',').any(|name| name == controller);
        let own = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            lists(controllers).then_some(Path::new(path))
        })?;
        mounts.lines().find_map(|line| {
            let (mount, filesystem) = line.split_once(" - ")?;
            let is_wanted = match filesystem.split(' ').collect::<Vec<_>>()[..] {
                ["cgroup2", ..] => controller.is_empty(),
                ["cgroup", _, options] => lists(options),
                _ => false,
            };
            if !is_wanted {
                return None;
            }
            let mut fields = mount.split(' ').skip(3);
            let root = fields.next()?;
            let top = Path::new(fields.next()?);
            Some(Self {
                top: top.into(),
                own: top.join(own.strip_prefix(root).ok()?),
            })
        })
    }

    /// Returns a cgroup of version 2 whose children can have limits.
    ///
    /// systemd cannot restart a service whose cgroup has such children, so the agent's own service will not do. Without
    /// a launcher, root takes the top, and another user needs a scope or a container to itself.
    fn delegate(self) -> io::Result<PathBuf> {
        let is_root = rustix::process::geteuid().is_root();
        let base = match self.own.parent() {
            Some(parent) if self.own.ends_with(LEAF) || self.own.ends_with(LAUNCHER_LEAF) => parent.into(),
            _ if is_root => self.top,
            _ if is_service(&self.own) => return Err(io::ErrorKind::ResourceBusy.into()),
            _ => self.own,
        };
        is_writable(&base)?;
        let offered = fs::read_to_string(base.join("cgroup.controllers"))?;
        if !DELEGATED
            .split(' ')
            .all(|wanted| offered.split_whitespace().any(|name| name == &wanted[1..]))
        {
            return Err(io::ErrorKind::Unsupported.into());
        }
        // Only the machine's own top has no type, and may keep its processes. That of a container may not.
        let must_be_empty = base.join("cgroup.type").exists();
        let program = |pid: &str| fs::read_link(format!("/proc/{pid}/exe")).ok();
        let mut attempts = 0;
        loop {
            if must_be_empty {
                let members = fs::read_to_string(base.join("cgroup.procs"))?;
                if !is_root && members.lines().any(|pid| program(pid) != program("self")) {
                    return Err(io::ErrorKind::ResourceBusy.into());
                }
                for pid in members.lines() {
                    make_folder(&base.join(LEAF))?;
                    let _ = write(&base.join(LEAF).join("cgroup.procs"), pid);
                }
            }
            attempts += 1;
            match write(&base.join("cgroup.subtree_control"), DELEGATED) {
                // One of them forked meanwhile.
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy && attempts < 5 => {}
                outcome => return outcome.map(|()| base),
            }
        }
    }
}

fn is_service(cgroup: &Path) -> bool {
    cgroup.extension().is_some_and(|kind| kind == "service")
}

fn is_writable(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(folder, Access::WRITE_OK)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_is_found_below_whatever_part_of_its_hierarchy_is_mounted() {
        let mounts = "30 1 0:5 / /proc rw - proc proc rw\n\
            31 1 0:6 / /cg/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n\
            32 1 0:7 /box /cg/memory rw - cgroup cgroup rw,memory\n\
            33 1 0:8 /other /cg/pids rw - cgroup cgroup rw,pids\n\
            34 1 0:9 / /cg/unified rw - cgroup2 cgroup2 rw,nsdelegate\n";
        let memberships = "4:pids:/box\n3:memory:/box/a:b\n2:cpu,cpuacct:/\n0::/system.slice/orch.service\n";
        for (controller, own) in [
            ("cpuacct", Some("/cg/cpu,cpuacct")),
            ("memory", Some("/cg/memory/a:b")),
            ("pids", None),
            ("cpuset", None),
            ("", Some("/cg/unified/system.slice/orch.service")),
        ] {
            let found = Place::find(mounts, memberships, controller).map(|place| place.own);
            assert_eq!(found, own.map(PathBuf::from), "{controller}");
        }
    }
}
