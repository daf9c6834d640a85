//! The audit log: who wrote what, ran a command, or read a secret. It holds names, and never a body.

mod file;
mod line;

use std::io;
use std::path::Path;

use self::file::LogFile;
pub(crate) use self::line::{Line, Operation};

pub(crate) enum Destination {
    Main,
    /// The writes of controllers and nodes. They are so many that they would soon push all else out.
    Routine,
}

pub(crate) struct AuditLog {
    main: LogFile,
    routine: LogFile,
}

impl AuditLog {
    /// Each of the two logs takes at most `bytes` on disk.
    pub(crate) fn open(folder: &Path, bytes: u64) -> io::Result<Self> {
        let open = |name| LogFile::open(folder.join(name), bytes);
        Ok(Self {
            main: open("audit.log")?,
            routine: open("audit-routine.log")?,
        })
    }

    /// Never waits for the disk.
    pub(crate) fn record(&self, line: &Line, destination: Destination) {
        let mut text = serde_json::to_vec(line).unwrap_or_default();
        text.push(b'\n');
        match destination {
            Destination::Main => self.main.append(&text),
            Destination::Routine => self.routine.append(&text),
        }
    }

    /// Runs for ever.
    pub(crate) async fn keep_writing(&self) {
        tokio::join!(self.main.keep_writing(), self.routine.keep_writing());
    }

    pub(crate) async fn flush(&self) {
        tokio::join!(self.main.flush(), self.routine.flush());
    }

    pub(crate) fn lost_lines(&self) -> u64 {
        self.main.lost_lines() + self.routine.lost_lines()
    }
}
