//! The file `tasks`, from which a new supervisor learns what its predecessor left.
//!
//! It is an array of 1 KiB rows, each either zeros or a JSON object padded with zeros. Row 0 is the [`Header`], and
//! the others hold a [`Record`] each. A row lies within one page, so a killed writer cannot tear it, and is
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
const ROW_BYTES: usize = 1 << 10;
const ROWS_PER_GROWTH: usize = 32;

pub(super) type Row = usize;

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
        let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?
            .trim()
            .to_owned();
        let found = file.metadata()?;
        Ok(Self {
            version: VERSION,
            boot_id,
            cgroups: None,
            file: Some([found.dev(), found.ino()]),
        })
    }

    /// The one in `content`, if that was written to the same file since the machine started.
    fn earlier(&self, content: &[u8]) -> Option<Self> {
        parse::<Self>(content)
            .filter(|old| old.boot_id == self.boot_id && (old.file.is_none() || old.file == self.file))
    }
}

/// The records of a table, for a reader that is not its supervisor.
pub(super) fn peek(path: &std::path::Path) -> io::Result<Vec<Record>> {
    let mut file = File::open(path)?;
    let mut content = Vec::new();
    file.read_to_end(&mut content)?;
    let is_readable = Header::of(&file)?
        .earlier(&content)
        .is_some_and(|header| header.version == VERSION);
    if !is_readable {
        return Ok(Vec::new());
    }
    Ok(content.chunks_exact(ROW_BYTES).skip(1).filter_map(parse).collect())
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
    /// Whether a row has room for it, and for an exit besides.
    pub(super) fn fits(&self) -> bool {
        serde_json::to_vec(self).is_ok_and(|json| json.len() + 320 < ROW_BYTES)
    }
}

pub(super) struct Table {
    /// The predecessor's, if it left tasks there.
    pub cgroups: Option<Hierarchy>,
    file: File,
    rows: usize,
    free: Vec<Row>,
}

impl Table {
    pub(super) fn open(folder: &Folder) -> io::Result<(Self, Vec<(Row, Record)>)> {
        let mut file = folder.file(FILE)?;
        let header = Header::of(&file)?;
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        let mut table = Self {
            cgroups: None,
            file,
            rows: (content.len() / ROW_BYTES).max(1),
            free: Vec::new(),
        };
        match header.earlier(&content) {
            Some(Header {
                version: VERSION,
                cgroups,
                ..
            }) => table.cgroups = cgroups,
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
        for (row, bytes) in content.chunks_exact(ROW_BYTES).enumerate().skip(1) {
            match parse::<Record>(bytes) {
                // In a copy of a table whose header does not name its file.
                Some(record) if orphans::is_supervised(&record) => table.release(row),
                Some(record) => records.push((row, record)),
                None => table.free.push(row),
            }
        }
        if !records
            .iter()
            .any(|(_, record)| record.has_cgroup && record.task.exit.is_none())
        {
            table.cgroups = Hierarchy::claim();
        }
        table.write(
            0,
            &Header {
                cgroups: table.cgroups.clone(),
                ..header
            },
        )?;
        Ok((table, records))
    }

    pub(super) fn allocate(&mut self) -> io::Result<Row> {
        if let Some(row) = self.free.pop() {
            return Ok(row);
        }
        let first = self.rows;
        self.file
            .write_all_at(&vec![0; ROWS_PER_GROWTH * ROW_BYTES], (first * ROW_BYTES) as u64)?;
        self.rows += ROWS_PER_GROWTH;
        self.free.extend((first + 1..self.rows).rev());
        Ok(first)
    }

    pub(super) fn write(&self, row: Row, value: &impl Serialize) -> io::Result<()> {
        let mut bytes = [0; ROW_BYTES];
        serde_json::to_writer(&mut bytes[..ROW_BYTES - 1], value)?;
        self.file.write_all_at(&bytes, (row * ROW_BYTES) as u64)
    }

    pub(super) fn release(&mut self, row: Row) {
        // At worst a successor lists the ended task again, and the agent forgets it again.
        let _ = self.file.write_all_at(&[0; ROW_BYTES], (row * ROW_BYTES) as u64);
        self.free.push(row);
    }
}

fn parse<T: DeserializeOwned>(row: &[u8]) -> Option<T> {
    serde_json::from_slice(row.split(|byte| *byte == 0).next()?).ok()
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
