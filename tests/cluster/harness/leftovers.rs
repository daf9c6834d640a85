//! What an agent and its supervisor would have cleared away, had the test not killed them.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{PATIENCE, Sandbox, process_table};

/// The folders of the task cgroups that these processes are in.
pub(crate) fn cgroups_of(pids: &BTreeSet<u32>) -> BTreeSet<PathBuf> {
    let memberships: String = pids.iter().map(|pid| process_table::read(*pid, "cgroup")).collect();
    let folder = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        path.contains("orch-tasks/")
            .then(|| Path::new("/sys/fs/cgroup").join(controllers).join(path))
    };
    memberships.lines().filter_map(folder).collect()
}

pub(super) fn remove(sandbox: &Sandbox, cgroups: &BTreeSet<PathBuf>) {
    sandbox.remove_containers();
    let began = Instant::now();
    for cgroup in cgroups {
        let is_busy = || fs::remove_dir(cgroup).is_err_and(|error| error.kind() == ErrorKind::ResourceBusy);
        while is_busy() && began.elapsed() < PATIENCE {
            let members = fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
            members
                .lines()
                .flat_map(str::parse)
                .for_each(|pid| process_table::send_signal(pid, super::Signal::KILL));
            std::thread::sleep(Duration::from_millis(5));
        }
        let _ = cgroup.parent().map(fs::remove_dir);
    }
    let data_folders = fs::read_dir(sandbox.path("")).into_iter().flatten().flatten();
    for allocation in data_folders
        .flat_map(|data| fs::read_dir(data.path().join("allocations")))
        .flatten()
        .flatten()
    {
        let prefix = format!("/dev/shm/orch-{}", allocation.file_name().display());
        let shared = fs::read_dir("/dev/shm")
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        shared
            .filter(|path| path.to_string_lossy().starts_with(&prefix))
            .for_each(|path| drop(fs::remove_dir_all(path)));
    }
    for mount in sandbox.mounts() {
        let _ = rustix::mount::unmount(mount, rustix::mount::UnmountFlags::DETACH);
    }
}

impl Sandbox {
    /// The mount points within it.
    pub(crate) fn mounts(&self) -> Vec<String> {
        let table = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
        let folder = self.path("");
        let points = table.lines().filter_map(|line| line.split(' ').nth(1));
        points
            .filter(|point| point.starts_with(&folder))
            .map(String::from)
            .collect()
    }
}
