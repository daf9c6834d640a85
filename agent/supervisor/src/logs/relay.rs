//! Copies into a task's log the output that another program keeps and can replay, as Docker does for a container.
//!
//! Records carry the source's times, so the log itself says how far the copy has come. Whoever is killed while
//! copying can go on without losing or repeating a line.

use std::ops::ControlFlow;

use jiff::{SignedDuration, Timestamp};

use super::record::Kind;
use super::{Writer, seek};
use crate::LogSpec;

/// The source stamps its two streams side by side, so their times may be out of order by a little.
const OVERLAP: SignedDuration = SignedDuration::from_secs(2);

/// Its calls block on the disk.
pub struct LogRelay {
    writer: Writer,
    /// For stdout and stderr.
    marks: [Mark; 2],
    /// A replay has begun, and nothing of it has come yet.
    is_rewound: bool,
}

/// The end of what has been copied of one stream.
#[derive(Clone, Copy, Default)]
struct Mark {
    time: Option<Timestamp>,
    /// How many bytes bear that time. The pieces of a long line share one.
    bytes: usize,
    /// How many of them a replay has yet to pass. None once it is beyond the mark.
    to_skip: Option<usize>,
}

impl LogRelay {
    pub fn open(spec: LogSpec, attempt: u32) -> Self {
        let mut marks = [Mark::default(); 2];
        let mut has_begun = false;
        let mut newest = None;
        let _ = seek::walk_backwards(&spec.directory, |record, _| {
            if record.attempt != attempt {
                return ControlFlow::Break(());
            }
            has_begun = true;
            let (Kind::Stdout | Kind::Stderr, Ok(time)) = (record.kind, record.time.parse::<Timestamp>()) else {
                return ControlFlow::Continue(());
            };
            let mark = &mut marks[usize::from(record.kind == Kind::Stderr)];
            if *mark.time.get_or_insert(time) == time {
                mark.bytes += record.payload.len() + usize::from(record.ends_line);
            }
            let is_beyond_replays = newest.get_or_insert(time).duration_since(time) > OVERLAP * 3;
            if is_beyond_replays {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        let writer = if has_begun {
            Writer::reopen(spec, attempt)
        } else {
            Writer::begin(spec, attempt)
        };
        Self {
            writer,
            marks,
            is_rewound: false,
        }
    }

    /// Prepares for a replay, and returns the second since 1970 at which it must begin.
    pub fn rewind(&mut self) -> i64 {
        for mark in &mut self.marks {
            mark.to_skip = Some(mark.bytes);
        }
        self.is_rewound = true;
        self.newest().map_or(0, |time| time.as_second() - OVERLAP.as_secs())
    }

    /// Leaves out what the log already has.
    pub fn append(&mut self, is_stderr: bool, time: Timestamp, mut output: &[u8]) {
        if std::mem::take(&mut self.is_rewound) && self.newest().is_some_and(|newest| time > newest) {
            self.writer
                .note("output may be missing here: it was rotated away before it could be copied");
        }
        let mark = &mut self.marks[usize::from(is_stderr)];
        match &mut mark.to_skip {
            Some(_) if Some(time) < mark.time => return,
            Some(to_skip) if Some(time) == mark.time => {
                let known = output.len().min(*to_skip);
                *to_skip -= known;
                output = &output[known..];
            }
            to_skip => *to_skip = None,
        }
        let earlier = if mark.time == Some(time) { mark.bytes } else { 0 };
        mark.time = Some(time);
        mark.bytes = earlier + output.len();
        self.writer
            .append(if is_stderr { Kind::Stderr } else { Kind::Stdout }, time, output);
    }

    /// Returns how many bytes could not be stored.
    pub fn finish(self) -> u64 {
        self.writer.finish()
    }

    fn newest(&self) -> Option<Timestamp> {
        self.marks[0].time.max(self.marks[1].time)
    }
}

#[cfg(test)]
mod tests {
    use futures::TryStreamExt;

    use super::*;

    const SOURCE: [(bool, i64, &str); 6] = [
        (false, 100, "one\n"),
        (true, 121, "two\n"),
        (false, 120, "a long "),
        (false, 120, "line\n"),
        (false, 120, "line\n"),
        (true, 122, "end"),
    ];

    /// Each run is a relay of its own, to which the source has only this range to offer.
    async fn copy(runs: &[std::ops::Range<usize>]) -> String {
        let folder = tempfile::tempdir().unwrap();
        let spec = LogSpec {
            directory: folder.path().into(),
            max_files: 1,
            max_file_bytes: 1 << 20,
        };
        for run in runs {
            let mut relay = LogRelay::open(spec.clone(), 1);
            for _replay in 0..2 {
                let since = relay.rewind();
                for (is_stderr, second, text) in SOURCE[run.clone()].iter().filter(|(_, second, _)| *second >= since) {
                    relay.append(*is_stderr, Timestamp::from_second(*second).unwrap(), text.as_bytes());
                }
            }
        }
        let log = crate::read_logs(spec.directory, crate::LogOptions::default(), async {});
        String::from_utf8(log.map_ok(Vec::from).try_concat().await.unwrap()).unwrap()
    }

    #[tokio::test]
    async fn a_copy_cut_off_anywhere_goes_on_without_loss_or_repetition() {
        for cut in 0..=SOURCE.len() {
            assert_eq!(
                copy(&[0..cut, 0..SOURCE.len()]).await,
                "one\ntwo\na long line\nline\nend",
                "{cut}"
            );
        }
    }

    #[tokio::test]
    async fn a_gap_is_noted() {
        let log = copy(&[0..1, 5..6]).await;
        assert!(
            log.starts_with("one\n[orch] output may be missing") && log.ends_with("copied\nend"),
            "{log}"
        );
    }
}
