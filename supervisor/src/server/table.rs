//! The file `tasks`, from which a new supervisor learns what its predecessor left.
//!
//! It is an array of 1 KiB slots, each either zeros or a JSON object padded with zeros. Slot 0 is the [`Header`], and
//! the others hold a [`Record`] each. A slot lies within one page, so a killed writer cannot tear it, and is
//! overwritten in place, so exits and restarts are recorded on a full disk too.
//!
//! Nothing is synced. The page cache outlives any process, and after a reboot no task is left to know about: a table
//! from another boot is wiped, exits included.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::folder::Folder;
use crate::{Hierarchy, StopPolicy, Task};

const VERSION: u32 = 1;
const SLOT_BYTES: usize = 1 << 10;
const SLOTS_PER_GROWTH: usize = 32;

pub(super) type Slot = usize;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Header {
    version: u32,
    boot_id: String,
    cgroups: Option<Hierarchy>,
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
        let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned();
        let mut file = folder.file("tasks")?;
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        let mut table = Self { cgroups: None, file, slots: (content.len() / SLOT_BYTES).max(1), free: Vec::new() };
        match parse::<Header>(&content).filter(|header| header.boot_id == boot_id) {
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
                Some(record) => records.push((slot, record)),
                None => table.free.push(slot),
            }
        }
        if !records.iter().any(|(_, record)| record.has_cgroup && record.task.exit.is_none()) {
            table.cgroups = Hierarchy::claim();
        }
        table.write(0, &Header { version: VERSION, boot_id, cgroups: table.cgroups.clone() })?;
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
