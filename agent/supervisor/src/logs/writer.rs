//! Appends a task's output to its log. It keeps no output in memory, and never fails: what cannot be written is
//! counted, and the log says so as soon as it can.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

use jiff::Timestamp;

use super::record::{self, HEADER, Kind, MAX_PAYLOAD_BYTES, Record};
use crate::LogSpec;

const MIN_FILE_BYTES: u64 = 1 << 10;
/// Short lines grow many times over as records, so one read from a pipe may take several writes.
const BATCH_BYTES: usize = 64 << 10;

pub(crate) struct Writer {
    spec: LogSpec,
    attempt: u32,
    file: Option<File>,
    size: u64,
    /// How much was dropped since the last note about it, and the first reason.
    unreported: Option<(u64, io::Error)>,
    dropped_bytes: u64,
}

impl Writer {
    pub(crate) fn begin(spec: LogSpec, attempt: u32) -> Self {
        let mut writer = Self::reopen(spec, attempt);
        let _ = writer.write_one(Kind::Start, "P", "");
        writer
    }

    /// Goes on with an attempt that has begun.
    pub(crate) fn reopen(mut spec: LogSpec, attempt: u32) -> Self {
        spec.max_file_bytes = spec.max_file_bytes.max(MIN_FILE_BYTES);
        let mut writer = Self {
            spec,
            attempt,
            file: None,
            size: 0,
            unreported: None,
            dropped_bytes: 0,
        };
        let _ = writer.resume();
        writer
    }

    pub(super) fn note(&mut self, text: &str) {
        let _ = self.write_one(Kind::Note, "F", &format!("[orch] {text}"));
    }

    pub(crate) fn append(&mut self, kind: Kind, time: Timestamp, output: &[u8]) {
        let mut stored = 0;
        if let Err(error) = self
            .report_drops()
            .and_then(|()| self.write_output(kind, time, output, &mut stored))
        {
            let dropped = output.len().saturating_sub(stored) as u64;
            self.dropped_bytes += dropped;
            self.unreported.get_or_insert((0, error)).0 += dropped;
        }
    }

    /// Returns how many bytes of output were dropped in all.
    pub(crate) fn finish(mut self) -> u64 {
        let _ = self.report_drops();
        self.dropped_bytes
    }

    fn report_drops(&mut self) -> io::Result<()> {
        if let Some((bytes, error)) = &self.unreported {
            self.write_one(
                Kind::Note,
                "F",
                &format!("[orch] {bytes} bytes of output were dropped: {error}"),
            )?;
            self.unreported = None;
        }
        Ok(())
    }

    fn prefix(&self, kind: Kind, time: Timestamp) -> String {
        format!("{time:.9} {} {} ", self.attempt, kind.name())
    }

    fn write_one(&mut self, kind: Kind, ending: &str, payload: &str) -> io::Result<()> {
        let line = format!("{}{ending} {payload}\n", self.prefix(kind, Timestamp::now()));
        if !self.has_room(line.len()) {
            self.rotate()?;
        }
        self.write(line.as_bytes()).map_err(|(_, error)| error)
    }

    /// Counts in `stored` how much of `output` reached the file.
    fn write_output(&mut self, kind: Kind, time: Timestamp, output: &[u8], stored: &mut usize) -> io::Result<()> {
        let prefix = self.prefix(kind, time);
        let longest = (self.spec.max_file_bytes / 2).min(MAX_PAYLOAD_BYTES as u64) as usize;
        let mut batch = Vec::new();
        let mut taken = 0;
        let mut flush = |writer: &mut Self, batch: &mut Vec<u8>, taken| match writer.write(batch) {
            Ok(()) => {
                *stored = taken;
                batch.clear();
                Ok(())
            }
            Err((kept, error)) => {
                let records = record::lines(&batch[..kept]).filter_map(Record::parse);
                *stored += records
                    .map(|record| record.payload.len() + usize::from(record.ends_line))
                    .sum::<usize>();
                Err(error)
            }
        };
        for piece in record::lines(output).flat_map(|line| line.chunks(longest)) {
            let (ending, payload) = piece
                .strip_suffix(b"\n")
                .map_or((b"P ", piece), |payload| (b"F ", payload));
            let fields = [prefix.as_bytes(), ending, payload, b"\n"];
            let fits = self.has_room(batch.len() + fields.iter().map(|field| field.len()).sum::<usize>());
            if !fits || batch.len() >= BATCH_BYTES {
                flush(self, &mut batch, taken)?;
            }
            if !fits {
                self.rotate()?;
            }
            for field in fields {
                batch.extend_from_slice(field);
            }
            taken += piece.len();
        }
        flush(self, &mut batch, taken)
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.file.is_some() && self.size.max(HEADER.len() as u64) + bytes as u64 <= self.spec.max_file_bytes
    }

    /// On failure, also returns how many bytes of `records` were kept.
    fn write(&mut self, records: &[u8]) -> Result<(), (usize, io::Error)> {
        if self.size == 0 && !records.is_empty() {
            self.write_lines(HEADER).map_err(|(_, error)| (0, error))?;
        }
        self.write_lines(records)
    }

    fn write_lines(&mut self, lines: &[u8]) -> Result<(), (usize, io::Error)> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let Err(error) = file.write_all(lines) else {
            self.size += lines.len() as u64;
            return Ok(());
        };
        // Cut off the torn line only: a follower may already be past the whole ones.
        let written = file
            .metadata()
            .map_or(0, |metadata| metadata.len().saturating_sub(self.size));
        let kept = record::whole_lines_length(lines.get(..written as usize).unwrap_or_default());
        self.size += kept as u64;
        if file.set_len(self.size).is_err() {
            self.file = None;
        }
        Err((kept, error))
    }

    /// Carries on in the newest file if it is sound, so that a crash loop does not rotate away its own history.
    fn resume(&mut self) -> io::Result<()> {
        let Some(&number) = record::file_numbers(&self.spec.directory)?.last() else {
            return Ok(());
        };
        let file = OpenOptions::new()
            .read(true)
            .append(true)
            .open(record::file_path(&self.spec.directory, number))?;
        let size = file.metadata()?.len();
        if size == 0
            || (record::read_block(&file, 0, HEADER.len())? == HEADER
                && record::read_block(&file, size - 1, 1)? == b"\n")
        {
            self.file = Some(file);
            self.size = size;
        }
        Ok(())
    }

    fn rotate(&mut self) -> io::Result<()> {
        self.file = None;
        let directory = &self.spec.directory;
        let numbers = record::file_numbers(directory)?;
        if numbers.is_empty() {
            fs::create_dir_all(directory)?;
        }
        let path = record::file_path(directory, numbers.last().map_or(1, |last| last.saturating_add(1)));
        // Creating comes first so that the folder is never empty, which would start the numbers over.
        self.file = Some(
            OpenOptions::new()
                .append(true)
                .create_new(true)
                .mode(0o600)
                .open(path)?,
        );
        self.size = 0;
        for number in numbers
            .iter()
            .rev()
            .skip(self.spec.max_files.saturating_sub(1) as usize)
        {
            let _ = fs::remove_file(record::file_path(directory, *number));
        }
        Ok(())
    }
}
