//! Recognises the tasks of a supervisor that died.
//!
//! The successor ends them, each by its stop policy, and does not adopt them. An orphan's stdout and stderr lead
//! nowhere, so it logs nothing and dies of SIGPIPE at some later write, and only a parent can learn its exit code. One
//! orderly restart is better than a task that runs blind until it fails. Until it is gone an orphan is listed as
//! running and holds its id, so no second copy starts beside it. Then it ends as [`crate::Outcome::Lost`].
//!
//! A task that runs to completion would do its work twice that way, so it is let finish. Its pipes are opened again
//! through `/proc`, and the successor traces it, as a tracer is told of an exit just as a parent is.
//!
//! No task is missing from the table: a child writes its own record before it executes the program, and until then it
//! shares the folder's lock, which keeps a successor out.
//!
//! A pid alone proves nothing, as it may have been reused. We signal a session only if its leader has the recorded
//! start time or, where the leader is gone, one of its members still holds the task's stdout or stderr.

use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;

use rustix::fs::{FileType, Mode, OFlags, Stat};

use super::processes::Process;
use super::table::Record;

pub(super) fn anything_remains(record: &Record, processes: &[Process]) -> bool {
    let pid = record.task.pid;
    match processes.iter().find(|process| process.pid == pid) {
        Some(leader) => leader.start_ticks == record.start_ticks,
        None => processes.iter().any(|process| process.session == pid && holds_pipe(process, record.pipes)),
    }
}

pub(super) fn main_process_runs(record: &Record) -> bool {
    Process::find(record.task.pid).is_some_and(|leader| leader.alive && leader.start_ticks == record.start_ticks)
}

/// Whether its parent still reads its output, as only a supervisor does. The table is then a copy of that one's.
pub(super) fn is_supervised(record: &Record) -> bool {
    let leader = Process::find(record.task.pid).filter(|leader| leader.start_ticks == record.start_ticks);
    leader.and_then(|leader| Process::find(leader.parent)).is_some_and(|parent| holds_pipe(&parent, record.pipes))
}

/// A new reader of the task's stdout or stderr, if anything in its session still holds that.
pub(super) fn reopen_pipe(record: &Record, inode: u64, processes: &[Process]) -> Option<OwnedFd> {
    let mut members = processes.iter().filter(|process| process.session == record.task.pid);
    let path = members.find_map(|member| pipe_in(member, &[inode]))?;
    let pipe = rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).ok()?;
    // The task may have put another file in its place meanwhile.
    let is_same = |found: Stat| FileType::from_raw_mode(found.st_mode) == FileType::Fifo && found.st_ino == inode;
    rustix::fs::fstat(&pipe).is_ok_and(is_same).then_some(pipe)
}

fn holds_pipe(process: &Process, inodes: [u64; 2]) -> bool {
    pipe_in(process, &inodes).is_some()
}

fn pipe_in(process: &Process, inodes: &[u64]) -> Option<PathBuf> {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", process.pid)).into_iter().flatten().flatten();
    let is_it = |target: std::fs::Metadata| target.file_type().is_fifo() && inodes.contains(&target.ino());
    descriptors.map(|descriptor| descriptor.path()).find(|path| path.metadata().is_ok_and(is_it))
}
