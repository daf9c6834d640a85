//! Writes are queued, and all that wait share one commit.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::{Record, Version, VersionKey};
use orch_api::Uid;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::file::{self, StateFile, Writes};
use super::stored::{ALLOCATIONS, FORMAT, FORMAT_KEY, StateError, Stored, VERSIONS};
use crate::causes::RetryLog;

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Stands for a queued write, and all before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

#[derive(Clone, Default)]
pub(crate) struct Durability {
    pub reached: Ticket,
    /// Why later writes are not stored yet.
    pub failure: Option<String>,
}

pub(crate) struct State {
    queue: Mutex<Queue>,
    queued: Notify,
    durability: watch::Sender<Durability>,
}

#[derive(Default)]
struct Queue {
    writes: Writes,
    latest: Ticket,
    /// A job version is stored once, for as long as a stored allocation runs it.
    versions: HashMap<Uid, VersionKey>,
    users: HashMap<VersionKey, usize>,
}

pub(crate) struct Writer(StateFile);

impl State {
    /// Blocks.
    pub(crate) fn open(path: &Path) -> Result<(Self, Writer, Stored), StateError> {
        let (file, values) = StateFile::open(path)?;
        let stored = Stored::decode(values)?;
        let mut queue = Queue::default();
        if !stored.settings.contains_key(FORMAT_KEY) {
            queue.put(FORMAT_KEY.into(), &FORMAT);
        }
        for record in &stored.records {
            queue.refer(record.assignment.uid, record.version.as_ref());
        }
        let state = Self {
            queue: Mutex::new(queue),
            queued: Notify::new(),
            durability: watch::Sender::default(),
        };
        Ok((state, Writer(file), stored))
    }

    /// The stored allocations, for a reader that is not the agent. Blocks.
    pub(crate) fn peek(path: &Path) -> Result<Vec<Record>, StateError> {
        Ok(Stored::decode(file::peek(path)?)?.records)
    }

    pub(crate) fn set(&self, setting: &str, value: &impl Serialize) -> Ticket {
        self.enqueue(|queue| queue.put(setting.into(), value))
    }

    /// `version` is the one that the record names.
    pub(crate) fn save(&self, record: &Record, version: Option<&Version>) -> Ticket {
        self.enqueue(|queue| {
            let uid = record.assignment.uid;
            if queue.refer(uid, record.version.as_ref())
                && let Some(version) = version
            {
                queue.put(format!("{VERSIONS}{}", version.key), version);
            }
            queue.put(format!("{ALLOCATIONS}{uid}"), record);
        })
    }

    pub(crate) fn remove(&self, uid: Uid) -> Ticket {
        self.enqueue(|queue| {
            queue.refer(uid, None);
            queue.writes.insert(format!("{ALLOCATIONS}{uid}"), None);
        })
    }

    fn enqueue(&self, change: impl FnOnce(&mut Queue)) -> Ticket {
        let mut queue = self.queue.lock();
        change(&mut queue);
        queue.latest.0 += 1;
        self.queued.notify_one();
        queue.latest
    }

    pub(crate) fn durability(&self) -> watch::Receiver<Durability> {
        self.durability.subscribe()
    }

    pub(crate) async fn stored(&self, ticket: Ticket) {
        let _ = self
            .durability()
            .wait_for(|durability| durability.reached >= ticket)
            .await;
    }
}

impl Queue {
    fn put(&mut self, key: String, value: &impl Serialize) {
        // These types always serialize.
        self.writes.insert(key, serde_json::to_vec(value).ok());
    }

    /// Notes which version an allocation runs. Returns whether it is that version's first user.
    fn refer(&mut self, uid: Uid, version: Option<&VersionKey>) -> bool {
        if self.versions.get(&uid) == version {
            return false;
        }
        if let Some(old) = self.versions.remove(&uid)
            && let Some(users) = self.users.get_mut(&old)
        {
            *users -= 1;
            if *users == 0 {
                self.users.remove(&old);
                self.writes.insert(format!("{VERSIONS}{old}"), None);
            }
        }
        let Some(version) = version else { return false };
        self.versions.insert(uid, version.clone());
        let users = self.users.entry(version.clone()).or_default();
        *users += 1;
        *users == 1
    }
}

impl Writer {
    /// Commits what is queued until `closing`, and then once more.
    pub(crate) async fn run(self, state: Arc<State>, closing: CancellationToken) {
        let mut file = self.0;
        let mut retry_log = RetryLog::default();
        loop {
            let last = closing.run_until_cancelled(state.queued.notified()).await.is_none();
            // Lets the other allocations of the same update join this commit.
            tokio::task::yield_now().await;
            let (writes, reached) = {
                let mut queue = state.queue.lock();
                (std::mem::take(&mut queue.writes), queue.latest)
            };
            let commit = move || {
                let outcome = if writes.is_empty() {
                    Ok(())
                } else {
                    file.commit(&writes)
                };
                (file, outcome.map_err(|error| Box::new((error, writes))))
            };
            let Ok((returned, outcome)) = tokio::task::spawn_blocking(commit).await else {
                return;
            };
            file = returned;
            if let Err(failure) = outcome {
                let (error, mut writes) = *failure;
                retry_log.failed("store the agent's state", &error);
                state
                    .durability
                    .send_modify(|durability| durability.failure = Some(error.to_string()));
                state.enqueue(|queue| {
                    writes.append(&mut queue.writes);
                    queue.writes = writes;
                });
                closing.run_until_cancelled(tokio::time::sleep(RETRY_DELAY)).await;
            } else {
                retry_log.succeeded();
                state.durability.send_replace(Durability { reached, failure: None });
            }
            if last {
                // Closing writes to the file too.
                let _ = tokio::task::spawn_blocking(move || drop(file)).await;
                return;
            }
        }
    }
}
