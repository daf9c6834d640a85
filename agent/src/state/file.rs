//! The file `agent.redb`: one table of JSON values. Every call here blocks.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use redb::backends::InMemoryBackend;
use redb::{Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition, TableError};

const TABLE: TableDefinition<&str, &[u8]> = TableDefinition::new("state");
/// The file is read once, so the cache need only hold the pages that writes pass through.
const CACHE_BYTES: usize = 256 << 10;

pub(super) type Values = BTreeMap<String, Vec<u8>>;
/// `None` removes the key.
pub(super) type Writes = BTreeMap<String, Option<Vec<u8>>>;

pub(super) struct StateFile {
    path: PathBuf,
    /// Closed after a failure, since redb refuses further writes until it is opened again.
    database: Option<Database>,
}

impl StateFile {
    pub(super) fn open(path: &Path) -> Result<(Self, Values), redb::Error> {
        let database = open(path)?;
        let values = read(&database)?;
        // A new file, whose name must last as well as its contents.
        if values.is_empty() {
            path.ancestors()
                .skip(1)
                .take(2)
                .try_for_each(|folder| File::open(folder)?.sync_all())
                .ok();
        }
        Ok((
            Self {
                path: path.into(),
                database: Some(database),
            },
            values,
        ))
    }

    /// Atomic, and durable once it returns.
    pub(super) fn commit(&mut self, writes: &Writes) -> Result<(), redb::Error> {
        let database = self.database.take().map_or_else(|| open(&self.path), Ok)?;
        let transaction = database.begin_write()?;
        let mut table = transaction.open_table(TABLE)?;
        for (key, value) in writes {
            match value {
                Some(value) => table.insert(key.as_str(), value.as_slice())?,
                None => table.remove(key.as_str())?,
            };
        }
        drop(table);
        transaction.commit()?;
        self.database = Some(database);
        Ok(())
    }
}

/// Reads a copy in memory, which locks out no agent and can be repaired after a crash without a write to the file.
pub(super) fn peek(path: &Path) -> Result<Values, redb::Error> {
    let bytes = std::fs::read(path)?;
    let copy = InMemoryBackend::new();
    copy.set_len(bytes.len() as u64)?;
    copy.write(0, &bytes)?;
    read(&Database::builder().create_with_backend(copy)?)
}

fn read(database: &Database) -> Result<Values, redb::Error> {
    let table = match database.begin_read()?.open_table(TABLE) {
        Err(TableError::TableDoesNotExist(_)) => return Ok(Values::new()),
        table => table?,
    };
    table
        .iter()?
        .map(|entry| Ok(entry.map(|(key, value)| (key.value().into(), value.value().into()))?))
        .collect()
}

fn open(path: &Path) -> Result<Database, redb::Error> {
    // Made here for its mode: it holds the node's credential.
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)?;
    Ok(Database::builder().set_cache_size(CACHE_BYTES).create(path)?)
}
