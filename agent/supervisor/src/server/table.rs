//! The file `tasks`, from which a new supervisor learns what its predecessor left.
//!
//! It is an array of 1 KiB slots, each either zeros or a JSON object padded with zeros. Slot 0 is the [`Header`], and
//! the others hold a [`Record`] each. A slot lies within one page, so a killed writer cannot tear it, and is
//! overwritten in place, so exits and restarts are recorded on a full disk too.
//!
//! Nothing is synced. The page cache outlives any process, and after a reboot no task is left to know about: a table
//! from another boot is wiped, exits included. So is a copy of a table, whose tasks are another supervisor's.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::orphans;
use crate::folder::Folder;
use crate::{Hierarchy, LogSpec, StopPolicy, Task};

pub(super) const FILE: &str = "tasks";
const VERSION: u32 = 1;
const SLOT_BYTES: usize = 1 << 10;
const SLOTS_PER_GROWTH: usize = 32;

pub(super) type Slot = usize;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Header {
    version: u32,
    boot_id: String,
    cgroups: Option<Hierarchy>,
    /// The device and the inode of the file that this was written to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = "0.2.0"))]
    file: Option<[u64; 2]>,
}

impl Header {
    fn of(file: &File) -> io::Result<Self> {
        let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned();
        let found = file.metadata()?;
        Ok(Self { version: VERSION, boot_id, cgroups: None, file: Some([found.dev(), found.ino()]) })
    }

    /// The one in `content`, if that was written to the same file since the machine started.
    fn earlier(&self, content: &[u8]) -> Option<Self> {
        parse::<Self>(content)
            .filter(|old| old.boot_id == self.boot_id && (old.file.is_none() || old.file == self.file))
    }
}

/// The records of a table, for a reader that is not its supervisor.
pub(super) fn peek(path: &std::path::Path) -> io::Result<Vec<Record>> {
    let (mut file, mut content) = (File::open(path)?, Vec::new());
    file.read_to_end(&mut content)?;
    let is_readable = Header::of(&file)?.earlier(&content).is_some_and(|header| header.version == VERSION);
    Ok(content.chunks_exact(SLOT_BYTES).skip(1).filter(|_| is_readable).filter_map(parse).collect())
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Record {
    pub task: Task,
    pub stop: StopPolicy,
    /// With the pid and the boot id, this identifies a process for good.
    pub start_ticks: u64,
    /// The inodes of the task's stdout and stderr.
    pub pipes: [u64; 2],
    pub has_cgroup: bool,
    /// Where a successor sends its output. None if that would not fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = "0.2.0"))]
    pub logs: Option<LogSpec>,
    /// A successor is to let it finish.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(extend("x-since" = "0.2.0"))]
    pub may_finish: bool,
}

impl Record {
    /// Whether a slot has room for it, and for an exit besides.
    pub(super) fn fits(&self) -> bool {
        serde_json::to_vec(self).is_ok_and(|json| json.len() + 320 < SLOT_BYTES)
    }
}

pub(super) struct Table {
    /// The predecessor's, if it left tasks there.
    pub cgroups: Option<Hierarchy>,
    file: File,
    slots: usize,
    free: Vec<Slot>,
}

impl Table {
    pub(super) fn open(folder: &Folder) -> io::Result<(Self, Vec<(Slot, Record)>)> {
        let mut file = folder.file(FILE)?;
        let (header, mut content) = (Header::of(&file)?, Vec::new());
        file.read_to_end(&mut content)?;
        let mut table = Self { cgroups: None, file, slots: (content.len() / SLOT_BYTES).max(1), free: Vec::new() };
        match header.earlier(&content) {
            Some(Header { version: VERSION, cgroups, .. }) => table.cgroups = cgroups,
            Some(Header { version, .. }) => {
                let message = format!("its task table has format {version}, and this release reads only {VERSION}");
                return Err(io::Error::new(io::ErrorKind::InvalidData, message));
            }
            None => {
                content.fill(0);
                table.file.write_all_at(&content, 0)?;
            }
        }
        let mut records = Vec::new();
        for (slot, bytes) in content.chunks_exact(SLOT_BYTES).enumerate().skip(1) {
            match parse::<Record>(bytes) {
                // In a copy of a table whose header does not name its file.
                Some(record) if orphans::is_supervised(&record) => table.release(slot),
                Some(record) => records.push((slot, record)),
                None => table.free.push(slot),
            }
        }
        if !records.iter().any(|(_, record)| record.has_cgroup && record.task.exit.is_none()) {
            table.cgroups = Hierarchy::claim();
        }
        table.write(0, &Header { cgroups: table.cgroups.clone(), ..header })?;
        Ok((table, records))
    }

    pub(super) fn allocate(&mut self) -> io::Result<Slot> {
        if let Some(slot) = self.free.pop() {
            return Ok(slot);
        }
        let first = self.slots;
        self.file.write_all_at(&vec![0; SLOTS_PER_GROWTH * SLOT_BYTES], (first * SLOT_BYTES) as u64)?;
        self.slots += SLOTS_PER_GROWTH;
        self.free.extend((first + 1..self.slots).rev());
        Ok(first)
    }

    pub(super) fn write(&self, slot: Slot, value: &impl Serialize) -> io::Result<()> {
        let mut bytes = [0; SLOT_BYTES];
        serde_json::to_writer(&mut bytes[..SLOT_BYTES - 1], value)?;
        self.file.write_all_at(&bytes, (slot * SLOT_BYTES) as u64)
    }

    pub(super) fn release(&mut self, slot: Slot) {
        // At worst a successor lists the ended task again, and the agent forgets it again.
        let _ = self.file.write_all_at(&[0; SLOT_BYTES], (slot * SLOT_BYTES) as u64);
        self.free.push(slot);
    }
}

fn parse<T: DeserializeOwned>(slot: &[u8]) -> Option<T> {
    serde_json::from_slice(slot.split(|byte| *byte == 0).next()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Header>("header")
            .with::<Record>("record")
            .assert_compatible("supervisor-table");
    }
}
