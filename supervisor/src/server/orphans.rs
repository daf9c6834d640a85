//! Recognises the tasks of a supervisor that died.
//!
//! The successor ends them, each by its stop policy, and does not adopt them. An orphan's stdout and stderr lead
//! nowhere, so it logs nothing and dies of SIGPIPE at some later write, and only a parent can learn its exit code. One
//! orderly restart is better than a task that runs blind until it fails. Until it is gone an orphan is listed as
//! running and holds its id, so no second copy starts beside it. Then it ends as [`crate::Outcome::Lost`].
//!
//! No task is missing from the table: a child writes its own record before it executes the program, and until then it
//! shares the folder's lock, which keeps a successor out.
//!
//! A pid alone proves nothing, as it may have been reused. We signal a session only if its leader has the recorded
//! start time or, where the leader is gone, one of its members still holds the task's stdout or stderr.

use std::os::unix::fs::{FileTypeExt, MetadataExt};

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

fn holds_pipe(process: &Process, inodes: [u64; 2]) -> bool {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", process.pid)).into_iter().flatten().flatten();
    descriptors
        .filter_map(|descriptor| std::fs::metadata(descriptor.path()).ok())
        .any(|target| target.file_type().is_fifo() && inodes.contains(&target.ino()))
}
