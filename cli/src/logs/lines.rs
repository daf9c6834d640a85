//! Cuts a log into lines, and keeps the place in it across connections.

use jiff::Timestamp;

/// Output without newlines is passed on in pieces of this size, not held for ever.
const LONGEST_LINE: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Splitter {
    unfinished: Vec<u8>,
}

impl Splitter {
    /// The lines that this chunk completes, with their newlines.
    pub(super) fn push(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let mut lines = Vec::new();
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.unfinished.len() >= LONGEST_LINE {
                lines.push(std::mem::take(&mut self.unfinished));
            }
        }
        lines
    }

    pub(super) fn finish(self) -> Option<Vec<u8>> {
        Some(self.unfinished).filter(|line| !line.is_empty())
    }
}

/// How far a log has been printed. A new connection starts earlier, and what it repeats is dropped.
#[derive(Default)]
pub(super) struct Place {
    pub(super) last_time: Option<Timestamp>,
    /// Lines that were written together share a time.
    printed_at_last_time: usize,
    /// While catching up: how many lines at `last_time` are still to be dropped.
    to_drop: Option<usize>,
}

impl Place {
    /// Call before reading from a new connection. If the last one broke off, it may have owed lines at `last_time`.
    pub(super) fn rewind(&mut self, broke_off: bool) {
        self.to_drop = self.last_time.map(|_| {
            if broke_off {
                self.printed_at_last_time
            } else {
                usize::MAX
            }
        });
    }

    /// Takes a line that starts with its time. Returns the length of that prefix, or None for a repeat.
    pub(super) fn advance(&mut self, line: &[u8]) -> Option<usize> {
        let stamp = line
            .split(|byte| *byte == b' ')
            .next()
            .filter(|stamp| stamp.len() < line.len());
        let parsed = stamp.and_then(|stamp| Some((str::from_utf8(stamp).ok()?.parse().ok()?, stamp.len() + 1)));
        let Some((time, length)) = parsed else {
            return self.to_drop.is_none().then_some(0);
        };
        let time = Some(time);
        match &mut self.to_drop {
            Some(_) if time < self.last_time => return None,
            Some(left @ 1..) if time == self.last_time => {
                *left -= 1;
                return None;
            }
            _ => self.to_drop = None,
        }
        self.printed_at_last_time = if time == self.last_time {
            self.printed_at_last_time + 1
        } else {
            1
        };
        self.last_time = time;
        Some(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_whole_however_the_chunks_fall() {
        let mut splitter = Splitter::default();
        assert_eq!(splitter.push(b"a\nb"), [b"a\n"]);
        assert_eq!(splitter.push(b"c\n\nd"), [&b"bc\n"[..], b"\n"]);
        assert_eq!(splitter.finish().unwrap(), b"d");
    }

    #[test]
    fn a_new_connection_repeats_and_loses_nothing() {
        let log = [(1, "a"), (2, "b"), (2, "b"), (2, "c"), (3, "d")];
        let log = log.map(|(second, text)| format!("2030-01-01T00:00:0{second}.000000000Z {text}"));
        for cut in 0..=log.len() {
            let mut place = Place::default();
            let mut printed = String::new();
            for connection in [&log[..cut], &log[..cut / 2], &log[..]] {
                place.rewind(true);
                printed.extend(
                    connection
                        .iter()
                        .filter_map(|line| Some(&line[place.advance(line.as_bytes())?..])),
                );
            }
            assert_eq!(printed, "abbcd", "cut after {cut}");
        }
    }
}
