//! The containers that this agent knows as its own, with their records.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bollard::models::ContainerInspectResponse;
use jiff::Timestamp;
use orch_api::Uid;
use orch_supervisor::{StopPolicy, StoppedBy, Task, TaskId};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::engine::Engine;
use super::record::{Record, Records, Stopping, name_of};
use crate::drivers::{DriverError, allocation_of, task_of};

pub(super) struct Containers {
    engine: Arc<Engine>,
    table: Mutex<Table>,
}

struct Table {
    records: Records,
    containers: HashMap<Uid, Vec<Arc<Container>>>,
    /// The allocations that may have a pause container.
    networks: HashMap<Uid, NetworkLock>,
}

/// Taken in order to make or remove an allocation's pause container.
type NetworkLock = Arc<tokio::sync::Mutex<()>>;

pub(super) struct Container {
    pub name: String,
    /// Change it through [`Containers::change`], which stores it.
    pub record: watch::Sender<Record>,
    /// It has been sent its stop signal on request, so an end that follows is its own.
    pub was_signalled: AtomicBool,
    /// Nothing has followed it all the way, as it was started by an earlier agent or the engine was away.
    pub has_gap: AtomicBool,
}

impl Container {
    pub(super) fn record(&self) -> Record {
        self.record.borrow().clone()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.record.borrow().task.exit.is_some()
    }
}

impl Table {
    fn insert(&mut self, record: Record) -> Arc<Container> {
        let allocation = record.allocation;
        if record.shares_network {
            self.networks.entry(allocation).or_default();
        }
        let container = Arc::new(Container {
            name: name_of(&record.task.id),
            was_signalled: false.into(),
            has_gap: record.container.is_some().into(),
            record: watch::Sender::new(record),
        });
        self.containers.entry(allocation).or_default().push(container.clone());
        container
    }
}

impl Containers {
    pub(super) fn new(engine: Arc<Engine>, records: Records, found: Vec<Record>) -> Self {
        let mut table = Table {
            records,
            containers: HashMap::new(),
            networks: HashMap::new(),
        };
        for record in found {
            table.insert(record);
        }
        Self {
            engine,
            table: Mutex::new(table),
        }
    }

    /// For one that is yet to be made, and must not be without a record.
    pub(super) fn add(&self, record: Record) -> io::Result<Arc<Container>> {
        let mut table = self.table.lock();
        table.records.write(&record)?;
        Ok(table.insert(record))
    }

    /// For one that was found in the engine.
    pub(super) fn adopt(&self, record: Record) -> Arc<Container> {
        let mut table = self.table.lock();
        // If this fails, the next run finds it in the same way.
        let _ = table.records.write(&record);
        table.insert(record)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.table.lock().containers.is_empty()
    }

    pub(super) fn all(&self) -> Vec<Arc<Container>> {
        self.table.lock().containers.values().flatten().cloned().collect()
    }

    pub(super) fn tasks(&self) -> Vec<Task> {
        self.all().iter().map(|container| container.record().task).collect()
    }

    pub(super) fn of_allocation(&self, allocation: Uid) -> Vec<Arc<Container>> {
        self.table
            .lock()
            .containers
            .get(&allocation)
            .cloned()
            .unwrap_or_default()
    }

    pub(super) fn find(&self, id: &TaskId) -> Option<Arc<Container>> {
        self.of_allocation(allocation_of(id)?)
            .into_iter()
            .find(|container| container.record.borrow().task.id == *id)
    }

    pub(super) fn running(&self, id: &TaskId) -> Result<Arc<Container>, DriverError> {
        self.find(id)
            .filter(|container| !container.has_ended())
            .ok_or(DriverError::NotRunning)
    }

    /// A change that cannot be stored is made all the same: the next run learns most of it from Docker.
    pub(super) fn change(&self, container: &Container, change: impl FnOnce(&mut Record)) {
        let mut table = self.table.lock();
        container.record.send_modify(change);
        let record = container.record();
        let siblings = table.containers.get(&record.allocation);
        if siblings.is_some_and(|siblings| siblings.iter().any(|sibling| sibling.name == container.name)) {
            let _ = table.records.write(&record);
        }
    }

    pub(super) fn begin_stop(&self, container: &Container, policy: StopPolicy, by: StoppedBy) {
        let kill_at = Timestamp::now()
            .saturating_add(policy.timeout)
            .unwrap_or(Timestamp::MAX);
        let earlier = container.record().stopping;
        if !container.has_ended() && earlier.is_none_or(|earlier| kill_at < earlier.kill_at) {
            self.change(container, |record| {
                record
                    .stopping
                    .get_or_insert(Stopping {
                        by,
                        signal: Some(policy.signal),
                        kill_at,
                    })
                    .kill_at = kill_at;
            });
        }
    }

    /// Forgets the container, and removes it now or with a later sweep.
    pub(super) async fn discard(&self, container: &Container) -> Result<(), DriverError> {
        let Record { allocation, task, .. } = container.record();
        {
            let mut table = self.table.lock();
            table.records.remove(&task.id);
            let mut siblings = table.containers.remove(&allocation).unwrap_or_default();
            siblings.retain(|sibling| sibling.name != container.name);
            if !siblings.is_empty() {
                table.containers.insert(allocation, siblings);
            }
        }
        self.engine
            .remove(&container.name)
            .await
            .inspect_err(|_| self.engine.request_sweep())
    }

    /// For one that may run: it stays known until it is certain to be gone.
    pub(super) async fn destroy(&self, container: &Container) -> Result<(), DriverError> {
        self.engine.remove(&container.name).await?;
        self.discard(container).await
    }

    /// A start that was given up when Docker went away may have succeeded, and the task must not run twice.
    pub(super) async fn remove_other_attempts(&self, allocation: Uid, id: &TaskId) -> Result<(), DriverError> {
        for container in self.of_allocation(allocation) {
            let other = container.record().task;
            if other.exit.is_none() && other.id != *id && task_of(&other.id) == task_of(id) {
                self.destroy(&container).await?;
            }
        }
        Ok(())
    }

    pub(super) fn note_start(&self, container: &Container, found: ContainerInspectResponse) {
        let state = found.state.unwrap_or_default();
        // The engine has settled between the job's and the image's.
        let signal = found.config.and_then(|config| config.stop_signal?.parse().ok());
        self.change(container, |record| {
            record.stop.signal = signal.unwrap_or(record.stop.signal);
            record.container = found.id;
            record.task.pid = state.pid.and_then(|pid| pid.try_into().ok()).unwrap_or(0);
            record.task.started_at = state
                .started_at
                .and_then(|time| time.parse().ok())
                .unwrap_or_else(Timestamp::now);
        });
    }

    /// The allocations that may have a pause container.
    pub(super) fn networks(&self) -> Vec<Uid> {
        self.table.lock().networks.keys().copied().collect()
    }

    pub(super) fn has_network(&self, allocation: Uid) -> bool {
        self.table.lock().networks.contains_key(&allocation)
    }

    pub(super) fn network_lock(&self, allocation: Uid) -> NetworkLock {
        self.table.lock().networks.entry(allocation).or_default().clone()
    }

    pub(super) fn forget_network(&self, allocation: Uid) {
        self.table.lock().networks.remove(&allocation);
    }

    /// Takes the caller's copy of the lock. Whoever has a third is about to make another pause container.
    pub(super) fn forget_network_unless_awaited(&self, allocation: Uid, lock: &NetworkLock) {
        let mut table = self.table.lock();
        if Arc::strong_count(lock) == 2 {
            table.networks.remove(&allocation);
        }
    }
}

#[cfg(test)]
mod tests;
