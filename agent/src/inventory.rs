//! The machine's inventory of running allocations: a file for each, outside every data folder.
//!
//! By it an agent that has lost its folder finds what it started, and learns which cluster may stop that. And an agent
//! that was started from a copy of a folder sees that an allocation is another's. Nothing is synced, since no task
//! outlasts a reboot. Everything here blocks, briefly.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use orch_agent_core::Assignment;
use orch_agent_core::node::InventoryEntry;
use orch_api::{NodeName, Uid, V0_2};
use orch_supervisor::Trace;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::drivers::TaskHandle;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-since" = V0_2))]
pub(crate) struct Entry {
    format: u32,
    owner: Owner,
    pub assignment: Assignment,
    pub attempts: Vec<TaskHandle>,
}

/// One agent, during one boot of the machine.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Owner {
    pub boot: String,
    node: NodeName,
    data_dir: String,
}

pub(crate) struct Inventory {
    /// None if it cannot be used. It is kept open and locked, which keeps systemd from cleaning it out of `/tmp`.
    folder: Option<(PathBuf, File)>,
    pub owner: Owner,
}

impl From<Entry> for InventoryEntry {
    fn from(
        Entry {
            assignment, attempts, ..
        }: Entry,
    ) -> Self {
        Self {
            assignment,
            stops: attempts.into_iter().map(|one| (one.task.id, one.stop)).collect(),
        }
    }
}

impl Entry {
    fn runs(&self) -> bool {
        self.attempts
            .iter()
            .any(|attempt| attempt.trace.is_some_and(Trace::runs))
    }
}

impl Inventory {
    /// Also returns what earlier runs of this agent have left in it.
    pub(crate) fn open(boot: &str, node: &NodeName, data_dir: &Path) -> (Self, Vec<Entry>) {
        let user = rustix::process::geteuid();
        let top = if user.is_root() {
            "/run/orch/tasks".into()
        } else {
            format!("/tmp/orch-{}", user.as_raw())
        };
        let folder = open_folder(Path::new(&top)).inspect_err(|error| {
            tracing::warn!("should the data folder be lost, some tasks may go unseen: cannot use {top}: {error}");
        });
        let owner = Owner {
            boot: boot.into(),
            node: node.clone(),
            data_dir: data_dir.display().to_string(),
        };
        let inventory = Self {
            folder: folder.ok(),
            owner,
        };
        let mut own = Vec::new();
        let files = inventory
            .folder
            .iter()
            .flat_map(|(folder, _)| fs::read_dir(folder))
            .flatten()
            .flatten();
        for path in files.map(|file| file.path()).filter(|path| path.extension().is_none()) {
            let Some(entry) = read(&path) else { continue };
            if entry.owner == inventory.owner {
                own.push(entry);
            } else if entry.owner.boot != inventory.owner.boot
                || !(entry.runs() || Path::new(&entry.owner.data_dir).exists())
            {
                let _ = fs::remove_file(path);
            }
        }
        (inventory, own)
    }

    /// It outlasts the agent and its data folder, and is open to no other user. For root it is in memory.
    pub(crate) fn private_folder(&self) -> Option<&Path> {
        self.folder.as_ref()?.0.parent()
    }

    fn file(&self, allocation: Uid) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.0.join(allocation.to_string()))
    }

    /// With no attempts, it takes the allocation out of the inventory.
    pub(crate) fn put(&self, assignment: &Assignment, attempts: Vec<TaskHandle>) -> io::Result<()> {
        let Some(path) = self.file(assignment.uid) else {
            return Ok(());
        };
        if attempts.is_empty() {
            let is_own = read(&path).is_some_and(|entry| entry.owner == self.owner);
            return if is_own { fs::remove_file(path) } else { Ok(()) };
        }
        let entry = Entry {
            format: FORMAT,
            owner: self.owner.clone(),
            assignment: assignment.clone(),
            attempts,
        };
        let draft = path.with_extension("draft");
        fs::write(&draft, serde_json::to_vec(&entry)?).and_then(|()| fs::rename(draft, path))
    }

    /// The data folder of another agent of this machine whose tasks of the allocation still run.
    pub(crate) fn other_agent(&self, allocation: Uid) -> Option<String> {
        let entry = read(&self.file(allocation)?)?;
        (entry.owner != self.owner && entry.owner.boot == self.owner.boot && entry.runs())
            .then_some(entry.owner.data_dir)
    }
}

fn read(path: &Path) -> Option<Entry> {
    serde_json::from_slice(&fs::read(path).ok()?)
        .ok()
        .filter(|entry: &Entry| entry.format == FORMAT)
}

fn open_folder(top: &Path) -> io::Result<(PathBuf, File)> {
    top.parent().map_or(Ok(()), fs::create_dir_all)?;
    DirBuilder::new().recursive(true).mode(0o700).create(top)?;
    // Whoever can write there can have any process ended.
    let found = fs::symlink_metadata(top)?;
    if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o077 != 0 {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "it is open to another user",
        ));
    }
    // A pid means something only within its namespace.
    let folder = top.join(fs::metadata("/proc/self/ns/pid")?.ino().to_string());
    fs::create_dir_all(&folder)?;
    let locked = File::open(top)?;
    let _ = locked.try_lock_shared();
    Ok((folder, locked))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_folder_that_others_can_write_to_is_not_trusted() {
        let root = tempfile::tempdir().unwrap();
        let top = root.path().join("roll");
        let link = root.path().join("link");
        open_folder(&top).unwrap();
        std::os::unix::fs::symlink(&top, &link).unwrap();
        assert!(open_folder(&link).is_err());
        fs::set_permissions(&top, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(open_folder(&top).is_err());
    }

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Entry>("entry")
            .assert_compatible("agent-roll");
    }
}
