//! One connection on the control socket, as lines in and lines out. Nothing here waits for the other side.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use serde::Serialize;

use crate::protocol::{self, MAX_CALL_BYTES};

/// A few dozen starts, after which pipes and exits have their turn.
const READ_BYTES: usize = 8 << 10;
/// While more than this is unsent we take no calls. Exits still queue, but there is only one for each task.
const MAX_BACKLOG_BYTES: usize = 1 << 20;

pub(super) struct Peer {
    stream: UnixStream,
    unfinished_line: Vec<u8>,
    unsent: VecDeque<u8>,
    pub closed: bool,
}

impl Peer {
    pub(super) fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream,
            unfinished_line: Vec::new(),
            unsent: VecDeque::new(),
            closed: false,
        })
    }

    pub(super) fn interest(&self) -> PollFd<'_> {
        let mut flags = PollFlags::empty();
        flags.set(PollFlags::IN, self.unsent.len() <= MAX_BACKLOG_BYTES);
        flags.set(PollFlags::OUT, !self.unsent.is_empty());
        PollFd::new(&self.stream, flags)
    }

    /// Sends what it can, and returns the lines that one read completes.
    pub(super) fn read_lines(&mut self) -> Vec<Vec<u8>> {
        self.flush();
        let mut lines = Vec::new();
        if self.unsent.len() > MAX_BACKLOG_BYTES {
            return lines;
        }
        let mut buffer = [0; READ_BYTES];
        match self.stream.read(&mut buffer) {
            Ok(length @ 1..) => {
                for piece in buffer[..length].split_inclusive(|byte| *byte == b'\n') {
                    self.unfinished_line.extend_from_slice(piece);
                    if piece.ends_with(b"\n") {
                        lines.push(std::mem::take(&mut self.unfinished_line));
                    }
                }
                self.closed |= self.unfinished_line.len() > MAX_CALL_BYTES;
            }
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            _ => self.closed = true,
        }
        lines
    }

    pub(super) fn send(&mut self, message: &impl Serialize) {
        match protocol::encode(message) {
            Ok(line) => self.unsent.extend(line),
            Err(_) => self.closed = true,
        }
        self.flush();
    }

    fn flush(&mut self) {
        while !self.unsent.is_empty() {
            match self.stream.write(self.unsent.as_slices().0) {
                Ok(length @ 1..) => drop(self.unsent.drain(..length)),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => return,
                // The other side is gone, but the calls that it sent are still to be read and carried out.
                _ => self.unsent.clear(),
            }
        }
    }

    /// Sends the rest, waiting a little if need be, and leaves the socket for the kernel to close. The agent then sees
    /// the connection end only when this process does.
    pub(super) fn finish(mut self) {
        if self
            .stream
            .set_write_timeout(Some(Duration::from_secs(1)))
            .and(self.stream.set_nonblocking(false))
            .is_ok()
        {
            self.flush();
        }
        let _ = self.stream.into_raw_fd();
    }
}
