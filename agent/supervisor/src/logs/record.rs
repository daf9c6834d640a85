//! The format of log files.
//!
//! A task's folder holds `1.log`, `2.log` and so on. Only the highest grows. Rotation deletes the lowest and never
//! renames, so a reader always knows which file comes next and whether it missed one. A file is the line
//! `orch-log 1`, then one record on each line: time, attempt, kind, ending and payload.
//!
//! ```text
//! 2031-05-04T10:00:00.000000000Z 3 start P
//! 2031-05-04T10:00:00.001200000Z 3 out F a whole line
//! 2031-05-04T10:00:00.001900000Z 3 err P a line that is not finished
//! 2031-05-04T10:00:07.000000000Z 3 note F [orch] 512 bytes of output were dropped: ...
//! ```
//!
//! The payload is raw bytes. `F` says that the task wrote a newline after it, and `P` that it did not: the line is
//! unfinished, or too long for one record. `start` marks a new attempt, even one that prints nothing. Readers skip
//! lines that they cannot parse, and do not take a last line until it has its newline.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::LogError;

pub(super) const HEADER: &[u8] = b"orch-log 1\n";
pub(super) const MAX_PAYLOAD_BYTES: usize = 16 << 10;
/// How much a reader takes at a time. It holds any record.
pub(super) const BLOCK_BYTES: usize = 4 * MAX_PAYLOAD_BYTES;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Stdout,
    Stderr,
    Start,
    Note,
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Stdout => "out",
            Self::Stderr => "err",
            Self::Start => "start",
            Self::Note => "note",
        }
    }
}

pub(super) struct Record<'a> {
    pub time: &'a str,
    pub attempt: u32,
    pub kind: Kind,
    pub ends_line: bool,
    pub payload: &'a [u8],
}

impl<'a> Record<'a> {
    /// `None` unless `line` is a whole record, with its newline.
    pub(super) fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.strip_suffix(b"\n")?.splitn(5, |byte| *byte == b' ');
        let time = str::from_utf8(fields.next()?).ok()?;
        let attempt = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
        let name = fields.next()?;
        let kinds = [Kind::Stdout, Kind::Stderr, Kind::Start, Kind::Note];
        let kind = kinds.into_iter().find(|kind| kind.name().as_bytes() == name)?;
        let ends_line = match fields.next()? {
            b"F" => true,
            b"P" => false,
            _ => return None,
        };
        Some(Self {
            time,
            attempt,
            kind,
            ends_line,
            payload: fields.next().unwrap_or_default(),
        })
    }
}

pub(super) fn lines(block: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    block.split_inclusive(|byte| *byte == b'\n')
}

/// The length of the whole lines at the beginning of `block`.
pub(super) fn whole_lines_length(block: &[u8]) -> usize {
    block
        .iter()
        .rposition(|byte| *byte == b'\n')
        .map_or(0, |index| index + 1)
}

pub(super) fn file_path(directory: &Path, number: u64) -> PathBuf {
    directory.join(format!("{number}.log"))
}

/// The numbers of the log's files, oldest first.
pub(super) fn file_numbers(directory: &Path) -> io::Result<Vec<u64>> {
    let entries = match std::fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut numbers = Vec::new();
    for entry in entries {
        let name = entry?.file_name();
        numbers.extend(
            name.to_str()
                .and_then(|name| name.strip_suffix(".log")?.parse::<u64>().ok()),
        );
    }
    numbers.sort_unstable();
    Ok(numbers)
}

/// Opens a file for reading. `None` if it has been rotated away.
pub(super) fn open(directory: &Path, number: u64) -> Result<Option<File>, LogError> {
    let path = file_path(directory, number);
    let file = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let header = read_block(&file, 0, HEADER.len())?;
    // A power cut can leave zeros where the file's content was to go. That is damage, not another format.
    if !HEADER.starts_with(&header) && !header.starts_with(&[0]) {
        return Err(LogError::Format(path));
    }
    Ok(Some(file))
}

/// Shorter than `length` only at the end of the file.
pub(super) fn read_block(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut block = vec![0; length];
    let mut filled = 0;
    while filled < length {
        match file.read_at(&mut block[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    block.truncate(filled);
    Ok(block)
}
