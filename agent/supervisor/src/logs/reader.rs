//! Turns log files back into text, one block at a time. Every call here blocks.

use std::fs::File;
use std::path::PathBuf;

use jiff::Timestamp;

use super::record::{self, BLOCK_BYTES, Kind, Record};
use super::seek::{self, Position};
use super::{LogError, LogOptions};

const OVERTAKEN: &[u8] = b"[orch] some output was rotated away before it could be read\n";

pub(super) enum Progress {
    /// Empty if the options left nothing of this block.
    Text(Vec<u8>),
    CaughtUp,
    Finished,
}

pub(super) struct Reader {
    directory: PathBuf,
    options: LogOptions,
    located: bool,
    /// The file at `position`. Holding it open lets us finish it after it is deleted.
    file: Option<File>,
    position: Position,
    /// Fixed at the outset unless we follow, or a chatty task could keep the read going for ever.
    end: Option<Position>,
    remaining_bytes: u64,
    within_line: bool,
}

impl Reader {
    pub(super) fn new(directory: PathBuf, options: LogOptions) -> Self {
        Self {
            directory,
            remaining_bytes: options.limit_bytes.unwrap_or(u64::MAX),
            options,
            located: false,
            file: None,
            position: Position::default(),
            end: None,
            within_line: false,
        }
    }

    pub(super) fn advance(&mut self) -> Result<Progress, LogError> {
        if !self.located {
            let span = seek::locate(&self.directory, &self.options)?;
            self.position = span.start;
            self.end = (!self.options.follow || self.options.previous).then_some(span.end);
            self.file = record::open(&self.directory, span.start.file)?;
            self.located = true;
        }
        if self.remaining_bytes == 0 || self.end.is_some_and(|end| self.position >= end) {
            return Ok(Progress::Finished);
        }
        let mut text = Vec::new();
        if !self.read(&mut text)? {
            let next = record::file_numbers(&self.directory)?
                .into_iter()
                .find(|number| *number > self.position.file);
            let Some(next) = next else {
                return Ok(if self.end.is_some() {
                    Progress::Finished
                } else {
                    Progress::CaughtUp
                });
            };
            // This file is final now that it has a successor, but it may have grown since we read it.
            if !self.read(&mut text)? {
                self.move_to(next, &mut text)?;
            }
        }
        text.truncate(usize::try_from(self.remaining_bytes).unwrap_or(usize::MAX));
        self.remaining_bytes -= text.len() as u64;
        Ok(Progress::Text(text))
    }

    fn move_to(&mut self, number: u64, text: &mut Vec<u8>) -> Result<(), LogError> {
        let Some(file) = record::open(&self.directory, number)? else {
            // Deleted since we listed it; the next listing names a later one. A dangling link would stay listed.
            if record::file_path(&self.directory, number).is_symlink() {
                self.position = Position {
                    file: number,
                    offset: 0,
                };
                self.file = None;
            }
            return Ok(());
        };
        if self.position.file != 0 && (self.file.is_none() || number - 1 != self.position.file) {
            self.finish_line(text);
            text.extend_from_slice(OVERTAKEN);
        }
        self.file = Some(file);
        self.position = Position {
            file: number,
            offset: 0,
        };
        Ok(())
    }

    /// Renders the next whole records of the current file. False if there are none.
    fn read(&mut self, text: &mut Vec<u8>) -> Result<bool, LogError> {
        let Some(file) = &self.file else { return Ok(false) };
        let end = self
            .end
            .filter(|end| end.file == self.position.file)
            .map_or(u64::MAX, |end| end.offset);
        let length = end.saturating_sub(self.position.offset).min(BLOCK_BYTES as u64) as usize;
        let block = record::read_block(file, self.position.offset, length)?;
        let taken = match record::whole_lines_length(&block) {
            // A line that fills a whole block is damage, and is skipped.
            0 if block.len() == BLOCK_BYTES => BLOCK_BYTES,
            whole => whole,
        };
        for record in record::lines(&block[..taken]).filter_map(Record::parse) {
            self.render(&record, text);
        }
        self.position.offset += taken as u64;
        Ok(taken > 0)
    }

    fn render(&mut self, record: &Record, text: &mut Vec<u8>) {
        let too_old = |since| record.time.parse::<Timestamp>().is_ok_and(|time| time < since);
        if record.kind == Kind::Start || self.options.since.is_some_and(too_old) {
            return;
        }
        if record.kind == Kind::Note {
            self.finish_line(text);
        }
        if self.options.timestamps && !self.within_line {
            text.extend_from_slice(record.time.as_bytes());
            text.push(b' ');
        }
        text.extend_from_slice(record.payload);
        self.within_line = true;
        if record.ends_line {
            self.finish_line(text);
        }
    }

    fn finish_line(&mut self, text: &mut Vec<u8>) {
        if std::mem::take(&mut self.within_line) {
            text.push(b'\n');
        }
    }
}
