//! Moves output from the tasks' pipes to their logs.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::pipe::PipeFlags;

use super::table::Row;
use crate::confinement::OPEN_TO_ALL;
use crate::logs::{Kind, Writer};

/// A whole pipe at once, so that we split no line that the task wrote in one piece.
const READ_BYTES: usize = 64 << 10;
/// Each gets one read, and then the control socket has its turn. epoll hands out ready pipes in rotation.
const PIPES_PER_ROUND: usize = 4;
const STREAMS: [Kind; 2] = [Kind::Stdout, Kind::Stderr];

pub(super) struct Output {
    epoll: OwnedFd,
    captures: HashMap<Row, Capture>,
    buffer: Vec<u8>,
}

struct Capture {
    /// Stdout and stderr, until each reaches its end.
    pipes: [Option<OwnedFd>; 2],
    log: Option<Writer>,
}

pub(super) struct TaskPipe {
    /// The one that the task writes to.
    pub end: OwnedFd,
    pub inode: u64,
}

impl Output {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            epoll: epoll::create(CreateFlags::CLOEXEC)?,
            captures: HashMap::new(),
            buffer: vec![0; READ_BYTES],
        })
    }

    /// Returns stdout and stderr. Call [`Self::close`] later, even after an error.
    pub(super) fn open(&mut self, row: Row, must_outlive_us: bool) -> io::Result<[TaskPipe; 2]> {
        let mut open = |stream: usize| {
            let (ours, mut theirs) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
            // The task opens it again when it writes to `/dev/stdout`, as whichever user it has become.
            rustix::fs::fchmod(&ours, OPEN_TO_ALL)?;
            if must_outlive_us {
                // As a reader of its own pipe it gets no SIGPIPE, and waits for our successor instead.
                let path = format!("/proc/self/fd/{}", theirs.as_raw_fd());
                theirs = rustix::fs::open(path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
            }
            let inode = rustix::fs::fstat(&ours)?.st_ino;
            self.read_from(row, stream, ours)
                .map(|()| TaskPipe { end: theirs, inode })
        };
        Ok([open(0)?, open(1)?])
    }

    /// `stream` is 0 for stdout, and 1 for stderr.
    pub(super) fn read_from(&mut self, row: Row, stream: usize, pipe: OwnedFd) -> io::Result<()> {
        rustix::fs::fcntl_setfl(&pipe, OFlags::NONBLOCK)?;
        epoll::add(
            &self.epoll,
            &pipe,
            EventData::new_u64((row * 2 + stream) as u64),
            EventFlags::IN,
        )?;
        self.captures
            .entry(row)
            .or_insert(Capture {
                pipes: [None, None],
                log: None,
            })
            .pipes[stream] = Some(pipe);
        Ok(())
    }

    pub(super) fn log_to(&mut self, row: Row, log: Writer) {
        if let Some(capture) = self.captures.get_mut(&row) {
            capture.log = Some(log);
        }
    }

    pub(super) fn copy_ready(&mut self) {
        let mut events = Vec::with_capacity(PIPES_PER_ROUND);
        let _ = epoll::wait(&self.epoll, spare_capacity(&mut events), Some(&Timespec::default()));
        for token in events.into_iter().map(|event| event.data.u64() as usize) {
            self.copy(token / 2, token % 2);
        }
    }

    /// Copies all that the pipes hold now, and tells whether every writer has closed them.
    pub(super) fn drain(&mut self, row: Row) -> bool {
        for stream in 0..STREAMS.len() {
            let Some(pipe) = self
                .captures
                .get(&row)
                .and_then(|capture| capture.pipes[stream].as_ref())
            else {
                continue;
            };
            // Counted beforehand, since a process that escaped could write for ever. One more read finds the end.
            let reads = rustix::io::ioctl_fionread(pipe)
                .unwrap_or(0)
                .div_ceil(READ_BYTES as u64)
                + 1;
            for _ in 0..reads {
                self.copy(row, stream);
            }
        }
        self.captures
            .get(&row)
            .is_none_or(|capture| capture.pipes.iter().all(Option::is_none))
    }

    /// Returns how many bytes of the task's output were dropped.
    pub(super) fn close(&mut self, row: Row) -> u64 {
        self.drain(row);
        let Some(capture) = self.captures.remove(&row) else {
            return 0;
        };
        for pipe in capture.pipes {
            close_pipe(&self.epoll, pipe);
        }
        capture.log.map_or(0, Writer::finish)
    }

    fn copy(&mut self, row: Row, stream: usize) {
        let Some(capture) = self.captures.get_mut(&row) else {
            return;
        };
        let Some(pipe) = &capture.pipes[stream] else { return };
        match (rustix::io::read(pipe, &mut self.buffer[..]), &mut capture.log) {
            (Ok(length @ 1..), Some(log)) => {
                log.append(STREAMS[stream], jiff::Timestamp::now(), &self.buffer[..length])
            }
            (Ok(1..) | Err(Errno::AGAIN | Errno::INTR), _) => {}
            _ => close_pipe(&self.epoll, capture.pipes[stream].take()),
        }
    }
}

/// Readable while some pipe is.
impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

fn close_pipe(epoll: &OwnedFd, pipe: Option<OwnedFd>) {
    // Closing alone would leave it registered while a child in the middle of `execve` shares it.
    if let Some(pipe) = pipe {
        let _ = epoll::delete(epoll, pipe);
    }
}
