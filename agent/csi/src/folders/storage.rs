//! The storage folder: `volumes/ID/` with `data/` and `state.json`, and a file under `nodes/` for each node.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tonic::Status;

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct State {
    format: u32,
    pub(super) capacity_bytes: i64,
    pub(super) topology: Option<BTreeMap<String, String>>,
    /// By node.
    pub(super) attachments: BTreeMap<String, Attachment>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Attachment {
    pub(super) staged_at: Option<String>,
    pub(super) published_at: BTreeSet<String>,
}

pub(super) struct Storage(PathBuf);

/// Ids become file names.
fn checked(id: &str) -> io::Result<&str> {
    let is_plain = !id.is_empty() && !id.starts_with('.') && !id.contains(['/', '\0']);
    is_plain
        .then_some(id)
        .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, format!("{id:?} is no valid id")))
}

impl Storage {
    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        ["volumes", "nodes"]
            .iter()
            .try_for_each(|name| fs::create_dir_all(folder.join(name)))?;
        Ok(Self(folder.into()))
    }

    /// Every plugin on the folder takes its turn.
    pub(super) fn lock(&self) -> io::Result<File> {
        let file = File::create(self.0.join("lock"))?;
        file.lock().map(|()| file)
    }

    fn node_file(&self, node: &str) -> io::Result<PathBuf> {
        Ok(self.0.join("nodes").join(checked(node)?))
    }

    /// The node counts as switched on for as long as the result is kept.
    pub(super) fn announce(&self, node: &str, attach_limit: Option<u32>) -> io::Result<File> {
        let mut file = File::create(self.node_file(node)?)?;
        attach_limit.map_or(Ok(()), |limit| write!(file, "{limit}"))?;
        file.lock_shared().map(|()| file)
    }

    pub(super) fn is_on(&self, node: &str) -> bool {
        self.node_file(node)
            .and_then(File::open)
            .is_ok_and(|file| file.try_lock().is_err())
    }

    pub(super) fn has_room_on(&self, node: &str) -> Result<bool, Status> {
        let limit =
            fs::read_to_string(self.node_file(node)?).map_err(|_| Status::not_found(format!("no node {node}")))?;
        let Ok(limit) = limit.parse::<usize>() else {
            return Ok(true);
        };
        let ids = fs::read_dir(self.0.join("volumes"))?
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        Ok(ids
            .filter_map(|id| self.find(&id).ok()?)
            .filter(|state| state.attachments.contains_key(node))
            .count()
            < limit)
    }

    fn folder(&self, id: &str) -> io::Result<PathBuf> {
        Ok(self.0.join("volumes").join(checked(id)?))
    }

    pub(super) fn data(&self, id: &str) -> io::Result<PathBuf> {
        Ok(self.folder(id)?.join("data"))
    }

    pub(super) fn find(&self, id: &str) -> io::Result<Option<State>> {
        let state: State = match fs::read(self.folder(id)?.join("state.json")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => serde_json::from_slice(&read?)?,
        };
        if state.format > FORMAT {
            return Err(io::Error::other(format!(
                "the volume {id} has the newer format {}",
                state.format
            )));
        }
        Ok(Some(state))
    }

    pub(super) fn get(&self, id: &str) -> Result<State, Status> {
        self.find(id)?
            .ok_or_else(|| Status::not_found(format!("no volume {id}")))
    }

    pub(super) fn create(&self, id: &str, state: State) -> io::Result<()> {
        fs::create_dir_all(self.data(id)?)?;
        // Each allocation that mounts it has another user id. The folder around it keeps the node's users out.
        fs::set_permissions(self.folder(id)?, fs::Permissions::from_mode(0o700))?;
        fs::set_permissions(self.data(id)?, fs::Permissions::from_mode(0o777))?;
        self.save(id, state)
    }

    pub(super) fn save(&self, id: &str, state: State) -> io::Result<()> {
        let folder = self.folder(id)?;
        let state = State {
            format: FORMAT,
            ..state
        };
        let mut draft = File::create(folder.join("state.draft"))?;
        draft.write_all(&serde_json::to_vec(&state)?)?;
        draft.sync_all()?;
        fs::rename(folder.join("state.draft"), folder.join("state.json"))
    }

    pub(super) fn remove(&self, id: &str) -> io::Result<()> {
        allowing_absence(fs::remove_dir_all(self.folder(id)?))
    }
}

pub(super) fn allowing_absence(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| {
        if error.kind() == io::ErrorKind::NotFound {
            Ok(())
        } else {
            Err(error)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<State>("state")
            .assert_compatible("csi-folder");
    }
}
