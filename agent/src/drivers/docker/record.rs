//! What the agent keeps about each container, in a file of its own, so that it knows them while Docker is away.
//!
//! Like the supervisor's table it is not synced: after a reboot no container is left to know about.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use orch_api::Uid;
use orch_supervisor::{LogSpec, Signal, StopPolicy, StoppedBy, Task, TaskId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::drivers::attempt::ContainerFacts;
use crate::drivers::{TaskHandle, allocation_of};
use crate::folders::is_another;

pub(super) const FOLDER: &str = "containers";
const FORMAT: u32 = 1;

/// It is written before the container is made.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    pub allocation: Uid,
    pub task: Task,
    /// Docker's id for it, once it has started.
    pub container: Option<String>,
    pub shares_network: bool,
    pub logs: LogSpec,
    pub stop: StopPolicy,
    pub stopping: Option<Stopping>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Stopping {
    pub by: StoppedBy,
    /// None once it has been sent.
    pub signal: Option<Signal>,
    #[schemars(with = "String")]
    pub kill_at: Timestamp,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Envelope<R> {
    format: u32,
    boot: String,
    record: R,
}

pub(super) struct Records {
    folder: PathBuf,
    boot: String,
}

/// Of the container, and of its file. Being fixed, it keeps a repeated start from making a second one.
pub(super) fn name_of(id: &TaskId) -> String {
    format!("orch-{}", id.as_str().replace('/', "."))
}

/// Whether the data folder that the container was started from is another, which is still there.
fn is_copy(record: &Record, folder: &Path) -> bool {
    // The logs are in `allocations/UID/logs/TASK`.
    record
        .logs
        .directory
        .ancestors()
        .nth(4)
        .is_some_and(|home| is_another(&home.join(FOLDER), folder))
}

impl Record {
    /// By its handle a container is known even while Docker is away. Watching it fills in the rest.
    pub(super) fn from_handle(handle: &TaskHandle) -> Option<Self> {
        let ContainerFacts { logs, shares_network } = handle.container.clone()?;
        Some(Self {
            allocation: allocation_of(&handle.task.id)?,
            task: handle.task.clone(),
            container: None,
            shares_network,
            logs,
            stop: handle.stop,
            stopping: None,
        })
    }
}

impl Records {
    pub(super) fn open(folder: &Path, boot: &str) -> io::Result<(Self, Vec<Record>)> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut records = Vec::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let envelope = serde_json::from_slice::<Envelope<serde_json::Value>>(&fs::read(&path)?).ok();
            match envelope.filter(|envelope| envelope.boot == boot && !path.ends_with("draft")) {
                Some(Envelope {
                    format: FORMAT, record, ..
                }) => match serde_json::from_value(record)? {
                    record if is_copy(&record, folder) => fs::remove_file(path)?,
                    record => records.push(record),
                },
                Some(Envelope { format, .. }) => {
                    let message = format!(
                        "{} has format {format}, and this release reads {FORMAT}",
                        path.display()
                    );
                    return Err(io::Error::new(io::ErrorKind::InvalidData, message));
                }
                None => fs::remove_file(path)?,
            }
        }
        Ok((
            Self {
                folder: folder.into(),
                boot: boot.into(),
            },
            records,
        ))
    }

    /// Takes `&mut self`, as all writes go through one draft.
    pub(super) fn write(&mut self, record: &Record) -> io::Result<()> {
        let draft = self.folder.join("draft");
        fs::write(
            &draft,
            serde_json::to_vec(&Envelope {
                format: FORMAT,
                boot: self.boot.clone(),
                record,
            })?,
        )?;
        fs::rename(draft, self.folder.join(name_of(&record.task.id)))
    }

    pub(super) fn remove(&self, id: &TaskId) {
        // At worst the next run finds it, and forgets it again.
        let _ = fs::remove_file(self.folder.join(name_of(id)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Envelope<Record>>("container")
            .assert_compatible("agent-container");
    }
}
