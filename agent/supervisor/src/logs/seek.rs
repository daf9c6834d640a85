//! Finds where a read begins and ends by walking the log backwards, so a tail costs only what it returns.

use std::ops::ControlFlow;
use std::path::Path;

use super::record::{self, BLOCK_BYTES, Kind, Record};
use super::{LogError, LogOptions};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    /// Files are numbered from 1, so 0 stands for "before the oldest, whichever that is".
    pub file: u64,
    pub offset: u64,
}

#[derive(Default)]
pub(super) struct Span {
    pub start: Position,
    /// Just after the last wanted record that exists now.
    pub end: Position,
}

pub(super) fn locate(directory: &Path, options: &LogOptions) -> Result<Span, LogError> {
    let mut start = Position::default();
    let mut end = None;
    let mut latest_attempt = None;
    let mut previous_attempt = None;
    let mut lines = 0;
    walk_backwards(directory, |record, after| {
        if options.previous {
            if *latest_attempt.get_or_insert(record.attempt) == record.attempt && previous_attempt.is_none() {
                return ControlFlow::Continue(());
            }
            if *previous_attempt.get_or_insert(record.attempt) != record.attempt {
                start = after;
                return ControlFlow::Break(());
            }
        }
        end.get_or_insert(after);
        // An unfinished last line counts as a line.
        if record.kind != Kind::Start && (record.ends_line || lines == 0) {
            lines += 1;
        }
        match options.tail_lines {
            Some(wanted) if lines > wanted => start = after,
            None if !options.previous => {}
            _ => return ControlFlow::Continue(()),
        }
        ControlFlow::Break(())
    })?;
    match end {
        Some(end) => Ok(Span { start, end }),
        None if options.previous => Err(LogError::NoPreviousAttempt),
        None => Ok(Span::default()),
    }
}

/// Shows `visit` each record, newest first, with the position just after it.
pub(super) fn walk_backwards(
    directory: &Path,
    mut visit: impl FnMut(&Record, Position) -> ControlFlow<()>,
) -> Result<(), LogError> {
    for number in record::file_numbers(directory)?.into_iter().rev() {
        let Some(file) = record::open(directory, number)? else {
            break;
        };
        let mut end = file.metadata()?.len();
        while end > 0 {
            let start = end.saturating_sub(BLOCK_BYTES as u64);
            let block = record::read_block(&file, start, (end - start) as usize)?;
            // The first line may have begun before this block, so it is left for the next.
            let cut = if start == 0 {
                0
            } else {
                record::lines(&block).next().map_or(0, <[u8]>::len)
            };
            let mut offset = start + block.len() as u64;
            for line in record::lines(&block[cut..]).rev() {
                let after = Position { file: number, offset };
                if Record::parse(line).is_some_and(|record| visit(&record, after).is_break()) {
                    return Ok(());
                }
                offset -= line.len() as u64;
            }
            // A line that fills a whole block is damage, and is skipped.
            end = if cut == block.len() { start } else { start + cut as u64 };
        }
    }
    Ok(())
}
