//! Recognises the tasks of a supervisor that died.
//!
//! The successor opens their pipes again through `/proc`. Only a parent or a tracer learns an exit code, and a service
//! cannot be traced for good, so it is ended by its stop signal and timeout. Until it is gone it is listed as running
//! and holds its id, so no second copy starts beside it. Then it ends as [`crate::Outcome::Lost`].
//!
//! A task that runs to completion would do its work twice that way, so it is traced and let finish.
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
use crate::{Context, Identity};

pub(super) fn anything_remains(record: &Record, processes: &[Process]) -> bool {
    let pid = record.task.pid;
    match processes.iter().find(|process| process.pid == pid) {
        Some(leader) => leader.start_ticks == record.start_ticks,
        None => processes
            .iter()
            .any(|process| process.session == pid && has_pipe(process, record.pipes)),
    }
}

pub(super) fn main_process_runs(record: &Record) -> bool {
    Process::find(record.task.pid).is_some_and(|leader| leader.alive && leader.start_ticks == record.start_ticks)
}

/// Read from its main process, since the table holds no secrets. A command gets no right that this does not have.
pub(super) fn context_of(record: &Record) -> Option<Context> {
    let id = record.task.id.clone();
    let pid = record.task.pid;
    let folder = PathBuf::from(format!("/proc/{pid}"));
    let read = |name| Some(String::from_utf8_lossy(&std::fs::read(folder.join(name)).ok()?).into_owned());
    let status = read("status")?;
    let variables = read("environ")?;
    let numbers = |name| -> Option<Vec<u32>> {
        let line = status.lines().find_map(|line| line.strip_prefix(name))?;
        line.split_whitespace().map(|number| number.parse().ok()).collect()
    };
    let identity = Identity {
        uid: *numbers("Uid:")?.first()?,
        gid: *numbers("Gid:")?.first()?,
        groups: numbers("Groups:")?,
        may_gain_privileges: numbers("NoNewPrivs:")? == [0],
    };
    let pairs = variables.split('\0').filter_map(|pair| pair.split_once('='));
    let has_own = |namespace| {
        let ours = std::path::Path::new("/proc/self").join(namespace);
        Some(folder.join(namespace).read_link().ok()? != ours.read_link().ok()?)
    };
    let context = Context {
        id,
        pid,
        environment: pairs.map(|(name, value)| (name.into(), value.into())).collect(),
        working_directory: folder.join("cwd").read_link().ok()?,
        identity: rustix::process::geteuid().is_root().then_some(identity),
        has_cgroup: record.has_cgroup,
        has_view: has_own("ns/mnt")?,
        has_network: has_own("ns/net")?,
    };
    // Last, so that all of it was read from the right process.
    main_process_runs(record).then_some(context)
}

/// Whether its parent still reads its output, as only a supervisor does. The table is then a copy of that one's.
pub(super) fn is_supervised(record: &Record) -> bool {
    let leader = Process::find(record.task.pid).filter(|leader| leader.start_ticks == record.start_ticks);
    leader
        .and_then(|leader| Process::find(leader.parent))
        .is_some_and(|parent| has_pipe(&parent, record.pipes))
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

fn has_pipe(process: &Process, inodes: [u64; 2]) -> bool {
    pipe_in(process, &inodes).is_some()
}

fn pipe_in(process: &Process, inodes: &[u64]) -> Option<PathBuf> {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", process.pid))
        .into_iter()
        .flatten()
        .flatten();
    let is_it = |target: std::fs::Metadata| target.file_type().is_fifo() && inodes.contains(&target.ino());
    descriptors
        .map(|descriptor| descriptor.path())
        .find(|path| path.metadata().is_ok_and(is_it))
}
