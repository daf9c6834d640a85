//! Takes up what earlier runs of the agent have left: stored allocations, their tasks, and tasks without a record.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use orch_api::Uid;

use crate::assignment::Assignment;
use crate::attempt::{Attempt, StopPolicy, TaskId, allocation_of};
use crate::clock::Now;
use crate::driver::AllocationLabels;
use crate::machine::MachineFacts;
use crate::record::Record;
use crate::runner::{Recovery, Runner, Started};
use crate::table::AllocationTable;
use crate::version::Version;

pub struct Startup<'a> {
    pub machine: &'a Arc<MachineFacts>,
    pub table: &'a mut AllocationTable,
    /// Asks the driver what an attempt shows of its allocation.
    pub labels: &'a dyn Fn(Uid, &Attempt) -> AllocationLabels,
    /// Asks the driver for [`AttemptInfo::runtime_id`](crate::AttemptInfo::runtime_id).
    pub runtime_id: &'a dyn Fn(&TaskId) -> Option<String>,
}

#[derive(Default)]
pub struct Leftovers {
    pub records: Vec<Record>,
    pub versions: Vec<Version>,
    /// All that the drivers have.
    pub attempts: Vec<Attempt>,
    pub inventory: Vec<InventoryEntry>,
    /// The allocations that have a folder.
    pub folders: Vec<Uid>,
}

/// What the machine's inventory, which outlasts the data folder, has of one allocation.
pub struct InventoryEntry {
    pub assignment: Assignment,
    pub stops: HashMap<TaskId, StopPolicy>,
}

pub struct Resumption {
    pub runners: Vec<Started>,
    pub recoveries: Vec<Recovery>,
    /// Ended attempts that their drivers need not keep.
    pub spent: Vec<TaskId>,
    /// To be taken out of the inventory.
    pub gone: Vec<Assignment>,
    /// These have neither a record nor a task: erase their secrets, and have the drivers release them. The rest of
    /// their folders stays, as the cluster may want them started again.
    pub unknown_folders: Vec<Uid>,
}

pub struct LateAttempts {
    pub recoveries: Vec<Recovery>,
    /// Finished allocations of which something still runs. One that goes on meets such attempts when it starts a
    /// task, or when it ends.
    pub to_release: Vec<Uid>,
}

impl Startup<'_> {
    /// Puts all that is known to run in the table before any of it runs, so that each allocation finds the one that it
    /// must wait for, and the node's first report is whole.
    pub fn resume(mut self, leftovers: Leftovers, now: Now) -> Resumption {
        let versions: HashMap<_, _> = leftovers
            .versions
            .into_iter()
            .map(|one| (one.key.clone(), Arc::new(one)))
            .collect();
        let mut found = leftovers
            .attempts
            .into_iter()
            .map(|attempt| (attempt.id.clone(), attempt))
            .collect();
        let mut runners = Vec::new();
        for record in leftovers.records {
            let version = record.version.as_ref().and_then(|key| versions.get(key)).cloned();
            self.table.insert(record.assignment.clone());
            runners.push(Runner::restore(
                self.machine.clone(),
                record,
                version,
                &mut found,
                self.runtime_id,
                now,
            ));
        }
        let mut inventory = leftovers
            .inventory
            .into_iter()
            .map(|entry| (entry.assignment.uid, entry))
            .collect();
        let (recoveries, spare) = self.recover(found.into_values().collect(), &mut inventory);
        let mut spent = Vec::new();
        for Attempt { id, pid, exit, .. } in spare {
            if exit.is_some() {
                spent.push(id);
            } else {
                tracing::warn!("the process {pid} ({id}) is no attempt that its allocation has, and is left running");
            }
        }
        let listed = inventory.into_values().map(|entry| entry.assignment);
        let gone = listed
            .filter(|assignment| !self.table.contains(assignment.uid))
            .collect();
        let unknown_folders = leftovers
            .folders
            .into_iter()
            .filter(|uid| !self.table.contains(*uid))
            .collect();
        Resumption {
            runners,
            recoveries,
            spent,
            gone,
            unknown_folders,
        }
    }

    /// For a driver that answers only after the agent has started.
    pub fn resume_late(mut self, mut attempts: Vec<Attempt>) -> LateAttempts {
        attempts.retain(|attempt| attempt.exit.is_none());
        let (recoveries, spare) = self.recover(attempts, &mut BTreeMap::new());
        let allocations = spare.iter().filter_map(|attempt| allocation_of(&attempt.id));
        LateAttempts {
            recoveries,
            to_release: allocations.filter(|uid| self.table.has_finished(*uid)).collect(),
        }
    }

    /// Puts the attempts of unknown allocations in the table, to wait for the cluster. Also returns the others.
    fn recover(
        &mut self,
        mut found: Vec<Attempt>,
        inventory: &mut BTreeMap<Uid, InventoryEntry>,
    ) -> (Vec<Recovery>, Vec<Attempt>) {
        // So that the same leftovers lead to the same actions.
        found.sort_by(|one, other| one.id.cmp(&other.id));
        let mut unknown = BTreeMap::<_, Vec<_>>::new();
        let mut spare = Vec::new();
        for attempt in found {
            match allocation_of(&attempt.id).filter(|uid| !self.table.contains(*uid)) {
                Some(uid) => unknown.entry(uid).or_default().push(attempt),
                None => spare.push(attempt),
            }
        }
        let mut recoveries = Vec::new();
        for (uid, attempts) in unknown {
            let InventoryEntry { assignment, stops } = inventory.remove(&uid).unwrap_or_else(|| {
                let running = attempts.iter().find(|attempt| attempt.exit.is_none());
                let labels = (self.labels)(uid, running.unwrap_or(&attempts[0]));
                InventoryEntry {
                    assignment: Assignment::guessed(uid, &labels),
                    stops: HashMap::new(),
                }
            });
            tracing::warn!(
                "found tasks of {} ({uid}) without a record; they run on until the cluster has its say",
                assignment.key
            );
            self.table.insert(assignment.clone());
            recoveries.push(Recovery::new(self.machine.clone(), assignment, attempts, stops));
        }
        (recoveries, spare)
    }
}
