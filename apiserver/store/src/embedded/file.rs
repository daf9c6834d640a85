//! The redb file: one table from key to revision and value. Everything here blocks.

use std::{collections::VecDeque, fs, io, ops::Bound, os::unix::fs::OpenOptionsExt, path::Path};

use bytes::Bytes;
use redb::{
    Database, ReadOnlyTable, ReadableDatabase, ReadableTable, Table, TableDefinition, TableError, WriteTransaction,
};

use super::overlay::Overlay;
use crate::backend::{Committed, Entry, Event, Part, State};
use crate::layout::Layout;
use crate::version::Revision;
use crate::{StoreError, is_out_of_space};

const ENTRIES: TableDefinition<&str, &[u8]> = TableDefinition::new("entries");

/// The API server answers reads from its own cache, so this one only has to serve commits.
const CACHE_BYTES: usize = 4 * 1024 * 1024;
const PAGE_BYTES: usize = 1024 * 1024;

pub(super) struct File {
    database: Database,
    /// False if the disk had no room even to open it. It then takes no commit.
    pub(super) is_writable: bool,
}

impl File {
    pub(super) fn open(path: &Path, layout: &Layout) -> Result<(Self, State), StoreError> {
        Self::try_open(path, layout).map_err(|error| {
            let text = format!("cannot open {}: {error}", path.display());
            match error {
                redb::Error::DatabaseAlreadyOpen => StoreError::Locked { path: path.to_owned() },
                redb::Error::Io(error) if is_out_of_space(&error) => StoreError::Full,
                redb::Error::Io(error) if error.kind() != io::ErrorKind::InvalidData => StoreError::Unavailable(text),
                _ => StoreError::Corrupt(text),
            }
        })
    }

    fn try_open(path: &Path, layout: &Layout) -> Result<(Self, State), redb::Error> {
        let is_new = create(path)?;
        let mut builder = Database::builder();
        builder.set_cache_size(CACHE_BYTES);
        let file = match builder.create(path).map_err(redb::Error::from) {
            // Half made, it would pass for a damaged one.
            Err(redb::Error::Io(error)) if is_new => return Err(fs::remove_file(path).err().unwrap_or(error).into()),
            Err(redb::Error::Io(error)) if is_out_of_space(&error) => {
                let overlay = Overlay::new(fs::File::options().read(true).write(true).open(path)?)?;
                Self {
                    database: builder.create_with_backend(overlay)?,
                    is_writable: false,
                }
            }
            opened => Self {
                database: opened?,
                is_writable: true,
            },
        };
        let Some(table) = file.read_table()? else {
            return Ok((file, State::default()));
        };
        let pointer = match table.get(layout.pointer.as_str())? {
            Some(stored) => Some(Bytes::copy_from_slice(split(stored.value())?.1)),
            None => None,
        };
        let state = State {
            pointer,
            head: revision_of(&table, &layout.head)?,
        };
        Ok((file, state))
    }

    /// Costs one fsync, or none if no part applies. After an error, only reopening shows what reached the disk.
    pub(super) fn commit(
        &self,
        layout: &Layout,
        head: Revision,
        parts: Vec<Part>,
    ) -> Result<(Committed, Vec<Event>), StoreError> {
        if !self.is_writable {
            return Err(StoreError::Full);
        }
        let transaction = self.database.begin_write().map_err(classify)?;
        let (committed, events) = Writer::apply_all(&transaction, layout, head, parts).map_err(classify)?;
        if !events.is_empty() {
            transaction.commit().map_err(classify)?;
        }
        Ok((committed, events))
    }

    pub(super) fn snapshot(&self, prefix: String) -> Result<Snapshot, StoreError> {
        let table = self.read_table().map_err(classify)?;
        let from = Bound::Included(prefix.clone());
        Ok(Snapshot {
            table,
            from,
            prefix,
            ahead: VecDeque::new(),
        })
    }

    /// `None` until the first commit has created the table.
    fn read_table(&self) -> Result<Option<ReadOnlyTable<&'static str, &'static [u8]>>, redb::Error> {
        match self.database.begin_read()?.open_table(ENTRIES) {
            Ok(table) => Ok(Some(table)),
            Err(TableError::TableDoesNotExist(_)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

/// Returns whether the file is new. redb would make it readable by all, and would not make its name durable.
fn create(path: &Path) -> io::Result<bool> {
    match fs::File::options().write(true).create_new(true).mode(0o600).open(path) {
        Ok(_) => fs::File::open(std::path::absolute(path)?.parent().unwrap_or(path))?
            .sync_all()
            .map(|()| true),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error),
    }
}

struct Writer<'transaction> {
    table: Table<'transaction, &'static str, &'static [u8]>,
    revision: Revision,
    events: Vec<Event>,
    buffer: Vec<u8>,
    /// Those of the last part that applied. A batch repeats its fence in each, and no part compares what another wrote.
    verified: Vec<(String, Revision)>,
}

impl Writer<'_> {
    fn apply_all(
        transaction: &WriteTransaction,
        layout: &Layout,
        head: Revision,
        parts: Vec<Part>,
    ) -> Result<(Committed, Vec<Event>), redb::Error> {
        let table = transaction.open_table(ENTRIES)?;
        let mut writer = Writer {
            table,
            revision: head + 1,
            events: Vec::new(),
            buffer: Vec::new(),
            verified: Vec::new(),
        };
        let parts = parts
            .into_iter()
            .map(|part| writer.apply(part))
            .collect::<Result<_, _>>()?;
        if writer.events.is_empty() {
            return Ok((Committed { revision: head, parts }, Vec::new()));
        }
        writer.write(layout.head.clone(), Some(Bytes::new()))?;
        Ok((
            Committed {
                revision: writer.revision,
                parts,
            },
            writer.events,
        ))
    }

    fn apply(&mut self, part: Part) -> Result<Option<Vec<bool>>, redb::Error> {
        for (key, expected) in part.comparisons.iter().filter(|one| !self.verified.contains(one)) {
            if revision_of(&self.table, key)? != *expected {
                return Ok(None);
            }
        }
        self.verified = part.comparisons;
        part.writes
            .into_iter()
            .map(|(key, value)| self.write(key, value))
            .collect::<Result<_, _>>()
            .map(Some)
    }

    /// Returns whether anything changed.
    fn write(&mut self, key: String, value: Option<Bytes>) -> Result<bool, redb::Error> {
        if let Some(value) = &value {
            self.buffer.clear();
            self.buffer.extend_from_slice(&self.revision.to_be_bytes());
            self.buffer.extend_from_slice(value);
            self.table.insert(key.as_str(), self.buffer.as_slice())?;
        } else if self.table.remove(key.as_str())?.is_none() {
            return Ok(false);
        }
        self.events.push(Event {
            key,
            value,
            revision: self.revision,
        });
        Ok(true)
    }
}

pub(super) struct Snapshot {
    table: Option<ReadOnlyTable<&'static str, &'static [u8]>>,
    prefix: String,
    from: Bound<String>,
    ahead: VecDeque<Vec<Entry>>,
}

impl Snapshot {
    /// Takes all of it into memory, so that it needs the file no more.
    pub(super) fn read_ahead(&mut self) -> Result<(), StoreError> {
        let pages = std::iter::repeat_with(|| self.next_page());
        let ahead = pages
            .take_while(|page| !page.as_ref().is_ok_and(Vec::is_empty))
            .collect::<Result<_, _>>()?;
        self.table = None;
        self.ahead = ahead;
        Ok(())
    }

    /// An empty page is the end.
    pub(super) fn next_page(&mut self) -> Result<Vec<Entry>, StoreError> {
        if let Some(page) = self.ahead.pop_front() {
            return Ok(page);
        }
        let page = self.read_page().map_err(classify)?;
        if let Some(last) = page.last() {
            self.from = Bound::Excluded(last.key.clone());
        }
        Ok(page)
    }

    fn read_page(&self) -> Result<Vec<Entry>, redb::Error> {
        let Some(table) = &self.table else {
            return Ok(Vec::new());
        };
        let mut page = Vec::new();
        let mut bytes = 0;
        for item in table.range((self.from.as_ref().map(String::as_str), Bound::Unbounded))? {
            let (key, stored) = item?;
            if bytes >= PAGE_BYTES || !key.value().starts_with(&self.prefix) {
                break;
            }
            let (revision, value) = split(stored.value())?;
            bytes += key.value().len() + value.len();
            page.push(Entry {
                key: key.value().to_owned(),
                value: Bytes::copy_from_slice(value),
                revision,
            });
        }
        Ok(page)
    }
}

fn revision_of(table: &impl ReadableTable<&'static str, &'static [u8]>, key: &str) -> Result<Revision, redb::Error> {
    table.get(key)?.map_or(Ok(0), |stored| Ok(split(stored.value())?.0))
}

fn split(stored: &[u8]) -> Result<(Revision, &[u8]), redb::Error> {
    let (revision, value) = stored
        .split_first_chunk()
        .ok_or_else(|| redb::Error::Corrupted("an entry has no revision".to_owned()))?;
    Ok((Revision::from_be_bytes(*revision), value))
}

fn classify(error: impl Into<redb::Error>) -> StoreError {
    match error.into() {
        redb::Error::Io(error) if is_out_of_space(&error) => StoreError::Full,
        redb::Error::Corrupted(reason) => StoreError::Corrupt(reason),
        error => StoreError::Unavailable(error.to_string()),
    }
}
