//! The directory on disk: a snapshot, and the updates since. An agent that starts without the API goes on from there.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use orch_agent_core::network::Directory;
use orch_api::wire::network::Update;
use orch_api::{NodeName, Uid};
use serde::{Deserialize, Serialize};

/// Beyond the size of the snapshot, before that is written anew.
const SLACK_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    pub cluster_id: Uid,
    /// Whether the node still ran work of the cluster that it had heard from before.
    pub keeps_former: bool,
    pub update: Update,
}

/// It is not synced: an older state will do after a power cut, which no connection survives.
pub(super) struct Journal {
    path: PathBuf,
    /// With how much more it may take. None if it lacks anything.
    file: Option<(File, usize)>,
}

impl Journal {
    pub(super) fn open(path: PathBuf, node: NodeName) -> (Self, Directory) {
        let text = fs::read(&path).unwrap_or_default();
        let mut lines = text.split(|byte| *byte == b'\n');
        let mut directory = Directory::new(node.clone());
        if let Some(Ok(snapshot)) = lines.next().map(serde_json::from_slice) {
            directory = Directory::restore(node, snapshot);
            for entry in lines.map_while(|line| serde_json::from_slice::<Entry>(line).ok()) {
                directory.apply(entry.update, entry.cluster_id, |_| entry.keeps_former);
            }
        }
        (Self { path, file: None }, directory)
    }

    /// `line` is the entry that has just led to `directory`, if one has.
    pub(super) fn record(&mut self, line: Option<Vec<u8>>, directory: &Directory) -> io::Result<()> {
        if let (Some((mut file, room)), Some(line)) = (self.file.take(), line)
            && let Some(room) = room.checked_sub(line.len())
            && file.write_all(&[b"\n", &line[..]].concat()).is_ok()
        {
            self.file = Some((file, room));
            return Ok(());
        }
        let snapshot = serde_json::to_vec(&directory.snapshot())?;
        // With none, a later run leaves the rules as they are. With an old one, it would put old ones back.
        let file = replace(&self.path, &snapshot).inspect_err(|_| drop(fs::remove_file(&self.path)))?;
        self.file = Some((file, snapshot.len() + SLACK_BYTES));
        Ok(())
    }
}

/// Atomically, and for its owner alone.
pub(super) fn replace(path: &Path, contents: &[u8]) -> io::Result<File> {
    let draft = path.with_extension("draft");
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&draft)?;
    file.write_all(contents)?;
    fs::rename(draft, path).map(|()| file)
}
