//! Lets redb open a file that cannot be written. Even to read, it must recover the file and mark it as open, and on a
//! full copy-on-write file system that takes room. Here those few writes stay in memory.

use std::{fs, io, ops::Bound};

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend, backends::FileBackend};

#[derive(Debug)]
pub(super) struct Overlay {
    file: FileBackend,
    changes: Mutex<Changes>,
}

#[derive(Debug)]
struct Changes {
    length: u64,
    /// How much of the file has not been cut off.
    intact: u64,
    /// Offsets and bytes, oldest first.
    writes: Vec<(u64, Vec<u8>)>,
}

impl Overlay {
    pub(super) fn new(file: fs::File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let changes = Changes {
            length,
            intact: length,
            writes: Vec::new(),
        };
        Ok(Self {
            file: FileBackend::new(file),
            changes: changes.into(),
        })
    }
}

impl StorageBackend for Overlay {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.changes.lock().length)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let changes = self.changes.lock();
        let end = offset.saturating_add(out.len() as u64);
        if end > changes.length {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let (stored, beyond) = out.split_at_mut((changes.intact.clamp(offset, end) - offset) as usize);
        self.file.read(offset, stored)?;
        beyond.fill(0);
        for (at, bytes) in &changes.writes {
            let from = offset.max(*at);
            let to = end.min(at + bytes.len() as u64);
            if from < to {
                let within = |base: u64| (from - base) as usize..(to - base) as usize;
                out[within(offset)].copy_from_slice(&bytes[within(*at)]);
            }
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut changes = self.changes.lock();
        (changes.length, changes.intact) = (length, changes.intact.min(length));
        changes
            .writes
            .iter_mut()
            .for_each(|(at, bytes)| bytes.truncate(length.saturating_sub(*at) as usize));
        Ok(())
    }

    /// What is read from the file must be durable, also if its writer died before it had synced.
    fn sync_data(&self) -> Result<(), BackendError> {
        self.file.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut changes = self.changes.lock();
        changes.length = changes.length.max(offset + data.len() as u64);
        changes.writes.push((offset, data.into()));
        Ok(())
    }

    fn close(&self) -> Result<(), BackendError> {
        self.file.close()
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        self.file.try_lock_range(start, end)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.file.unlock_range(start, end)
    }
}
