//! Batch work that the store has seen succeed is not placed again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::{Allocation, Object, Phase, Release, Text, Uid};
use orch_client::Change;

use crate::invariants::{Slot, slot_of};
use crate::store::{Commit, Store};
use crate::violation::{Violation, require};

/// The successor of an allocation that was given up may be on its way when that reports after all.
const UNDER_WAY: Duration = Duration::from_secs(20);

/// For each slot of a version and a run, when it succeeded.
#[derive(Default)]
pub(crate) struct Succeeded {
    at: BTreeMap<(Slot, Text, u32), Duration>,
    known: BTreeSet<Uid>,
}

impl Succeeded {
    /// When some work last succeeded for the first time.
    pub(crate) fn latest(&self) -> Duration {
        self.at.values().copied().max().unwrap_or_default()
    }

    pub(crate) fn check(&mut self, store: &Store, commit: &Commit, now: Duration) -> Result<(), Violation> {
        let is_promised = !store.has_lost_writes && *store.state.cluster_version() == Release::current();
        for change in &commit.changes {
            let Change::Put(Object::Allocation(allocation)) = change else {
                continue;
            };
            let Allocation {
                metadata, spec, status, ..
            } = &**allocation;
            let work = (slot_of(allocation), spec.job_version.clone(), spec.run);
            let is_new = self.known.insert(metadata.uid) && status.phase == Phase::Pending;
            let is_done = self.at.get(&work).is_some_and(|at| *at + UNDER_WAY < now);
            require(!(is_promised && is_new && is_done), || {
                format!("{work:?} had succeeded, and is placed again")
            })?;
            if status.phase == Phase::Succeeded {
                self.at.entry(work).or_insert(now);
            }
        }
        Ok(())
    }
}
