//! A log that takes bounded room, in memory and on disk.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use orch_api::Time;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;

use super::line::Line;

/// NAME, and NAME.1 to NAME.3 with older lines.
const FILES: u64 = 4;
const MOST_PENDING_BYTES: usize = 16 << 20;
/// Lets lines pile up, so that a busy server makes few writes.
const PAUSE: Duration = Duration::from_millis(20);

pub(super) struct LogFile {
    shared: Arc<Shared>,
    has_lines: Notify,
}

struct Shared {
    path: PathBuf,
    file_bytes: u64,
    pending: Mutex<Vec<u8>>,
    lost: AtomicU64,
    /// How many of the lost lines the log has reported. Held while writing.
    reported: Mutex<u64>,
}

impl LogFile {
    pub(super) fn open(path: PathBuf, bytes: u64) -> io::Result<Self> {
        match open(&path) {
            // The lines that this loses are counted, and reported once there is room.
            Err(error) if orch_store::is_out_of_space(&error) => {}
            opened => drop(opened?),
        }
        let shared = Shared {
            path,
            file_bytes: bytes / FILES,
            pending: Mutex::default(),
            lost: 0.into(),
            reported: 0.into(),
        };
        Ok(Self {
            shared: Arc::new(shared),
            has_lines: Notify::new(),
        })
    }

    pub(super) fn append(&self, line: &[u8]) {
        let mut pending = self.shared.pending.lock();
        if pending.len() + line.len() > MOST_PENDING_BYTES {
            self.shared.lost.fetch_add(1, Ordering::Relaxed);
        } else {
            pending.extend_from_slice(line);
        }
        self.has_lines.notify_one();
    }

    pub(super) async fn keep_writing(&self) {
        loop {
            self.has_lines.notified().await;
            // First, so that the write does not compete with the work that the request has set off.
            tokio::time::sleep(PAUSE).await;
            self.flush().await;
        }
    }

    pub(super) async fn flush(&self) {
        let shared = self.shared.clone();
        drop(tokio::task::spawn_blocking(move || shared.flush()).await);
    }

    pub(super) fn lost_lines(&self) -> u64 {
        self.shared.lost.load(Ordering::Relaxed)
    }
}

impl Shared {
    fn flush(&self) {
        let mut reported = self.reported.lock();
        let mut text = std::mem::take(&mut *self.pending.lock());
        let length = text.len();
        let lost = self.lost.load(Ordering::Relaxed);
        if lost > *reported {
            let note = json!({"format": Line::FORMAT, "time": Time::now(), "lostLines": lost - *reported});
            text.extend(format!("{note}\n").bytes());
        }
        match self.write(&text) {
            Ok(()) => *reported = lost,
            Err(error) => {
                if lost == *reported {
                    tracing::error!(%error, path = %self.path.display(), "cannot write the audit log");
                }
                let lines = text[..length].iter().filter(|byte| **byte == b'\n').count();
                self.lost.fetch_add(lines as u64, Ordering::Relaxed);
            }
        }
    }

    /// Opens the file each time, so that it may be moved away by whatever ships logs.
    fn write(&self, mut text: &[u8]) -> io::Result<()> {
        let is_end = |byte: &u8| *byte == b'\n';
        while !text.is_empty() {
            let (mut file, length) = open(&self.path)?;
            let room = text.len().min(self.file_bytes.saturating_sub(length) as usize);
            // A line that is longer than a whole file gets one to itself.
            let first = || {
                if length == 0 {
                    text.iter().position(is_end)
                } else {
                    None
                }
            };
            match text[..room].iter().rposition(is_end).or_else(first) {
                Some(end) => {
                    file.write_all(&text[..=end])?;
                    text = &text[end + 1..];
                }
                None => self.rotate()?,
            }
        }
        Ok(())
    }

    fn rotate(&self) -> io::Result<()> {
        let aged = |age: u64| self.path.with_added_extension(age.to_string());
        for age in (1..FILES - 1).rev().filter(|age| aged(*age).exists()) {
            fs::rename(aged(age), aged(age + 1))?;
        }
        fs::rename(&self.path, aged(1))
    }
}

/// Returns the length too. A line that a crash or a full disk cut short is ended, so that it spoils no other.
fn open(path: &Path) -> io::Result<(File, u64)> {
    let mut file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)?;
    let mut length = file.metadata()?.len();
    let mut last = [0];
    if length > 0 && file.read_at(&mut last, length - 1)? == 1 && last != *b"\n" {
        file.write_all(b"\n")?;
        length += 1;
    }
    Ok((file, length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_lines_are_kept_whole_within_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let log = LogFile::open(folder.path().join("log"), 400).unwrap();
        for number in 0..1000 {
            log.append(format!("{number:09}\n").as_bytes());
        }
        log.shared.flush();
        let kept = ["log.3", "log.2", "log.1", "log"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
        assert_eq!(
            kept.concat(),
            (960..1000).map(|number| format!("{number:09}\n")).collect::<String>()
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 4);
    }

    #[test]
    fn lines_that_could_not_be_written_are_reported() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let log = LogFile::open(path.clone(), 4000).unwrap();
        fs::remove_dir_all(folder.path()).unwrap();
        log.append(b"lost\n");
        log.shared.flush();
        fs::create_dir(folder.path()).unwrap();
        fs::write(&path, "cut sho").unwrap();
        log.append(b"kept\n");
        log.shared.flush();
        let text = fs::read_to_string(path).unwrap();
        assert!(
            text.starts_with("cut sho\nkept\n") && text.contains(r#""lostLines":1"#),
            "{text}"
        );
    }
}
