//! Packs waiting transactions into one commit, and deals out the results.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::backend::{Commit, Committed, Limits, Part};
use crate::epoch::Epoch;
use crate::version::{END_OF_COMMIT, Position, Positions, Revision};
use crate::{Condition, Operation, StoreError, Transaction, Version, envelope};

/// Bounds the search past transactions that must wait, which would be quadratic on one hot key.
const MAX_PASSED_OVER: usize = 64;

pub(crate) type Answer = Result<Vec<Version>, StoreError>;

pub(crate) struct Pending {
    pub(crate) transaction: Transaction,
    /// The epoch in which the caller made its decision.
    pub(crate) epoch: Arc<Epoch>,
    pub(crate) answer: oneshot::Sender<Answer>,
    pub(crate) _permit: OwnedSemaphorePermit,
}

pub(crate) struct Group {
    epoch: Arc<Epoch>,
    limits: Limits,
    parts: Vec<Part>,
    callers: Vec<Caller>,
    written: HashSet<String>,
    weight: usize,
    next_position: Position,
}

struct Caller {
    answer: oneshot::Sender<Answer>,
    /// For each operation, the position of a put or `None` for a deletion.
    positions: Vec<Option<Position>>,
}

/// Those who wait for a commit that is under way.
pub(crate) struct Callers {
    epoch: Arc<Epoch>,
    callers: Vec<Caller>,
}

impl Group {
    pub(crate) fn new(epoch: Arc<Epoch>, limits: Limits) -> Self {
        let (parts, callers, written) = Default::default();
        Self {
            epoch,
            limits,
            parts,
            callers,
            written,
            weight: 0,
            next_position: 0,
        }
    }

    /// Takes transactions from the front of `queue` while they fit.
    pub(crate) fn fill_from(&mut self, queue: &mut VecDeque<Pending>) {
        let mut passed_over = 0;
        while let Some(next) = queue.get(passed_over) {
            if passed_over == MAX_PASSED_OVER || !self.can_take(&next.transaction) {
                break;
            }
            // etcd evaluates every comparison before it applies any write, and refuses to write a key twice.
            if next.transaction.keys().any(|key| self.written.contains(key)) {
                passed_over += 1;
            } else if let Some(pending) = queue.remove(passed_over) {
                self.add(pending);
            }
        }
    }

    pub(crate) fn seal(self) -> Option<(Commit, Callers)> {
        let Self {
            epoch, parts, callers, ..
        } = self;
        if parts.is_empty() {
            return None;
        }
        let expected_pointer = Some(epoch.stored_pointer.clone());
        let commit = Commit {
            expected_pointer,
            lowest_head: epoch.highest_head(),
            highest_head: None,
            parts,
        };
        Some((commit, Callers { epoch, callers }))
    }

    fn can_take(&self, transaction: &Transaction) -> bool {
        self.parts.is_empty()
            || (self.parts.len() < self.limits.parts
                && self.weight + transaction.weight() <= self.limits.weight
                && usize::from(self.next_position) + transaction.operations.len() <= usize::from(END_OF_COMMIT))
    }

    fn add(
        &mut self,
        Pending {
            transaction,
            epoch,
            answer,
            ..
        }: Pending,
    ) {
        if answer.is_closed() {
            return;
        }
        let weight = transaction.weight();
        let comparisons = match self.comparisons(&epoch, &transaction.conditions) {
            Ok(comparisons) => comparisons,
            Err(error) => return drop(answer.send(Err(error))),
        };
        let mut writes = Vec::with_capacity(transaction.operations.len());
        let mut positions = Vec::with_capacity(transaction.operations.len());
        for operation in transaction.operations {
            let (key, value) = match operation {
                Operation::Put { key, value } => (key, Some(envelope::wrap(self.next_position, &value))),
                Operation::Delete { key } => (key, None),
            };
            positions.push(value.is_some().then_some(self.next_position));
            writes.push((epoch.key(&key), value));
            self.written.insert(key);
            self.next_position += 1;
        }
        self.weight += weight;
        self.parts.push(Part { comparisons, writes });
        self.callers.push(Caller { answer, positions });
    }

    fn comparisons(&self, epoch: &Arc<Epoch>, conditions: &[Condition]) -> Result<Vec<(String, Revision)>, StoreError> {
        if !Arc::ptr_eq(epoch, &self.epoch) {
            return Err(StoreError::Replaced);
        }
        epoch.pointer.check_not_rewound()?;
        let comparison = |Condition { key, version }: &Condition| {
            let revision = version.map_or(Some(0), |version| epoch.revision_of(version));
            Ok((epoch.key(key), revision.ok_or(StoreError::Conflict)?))
        };
        conditions.iter().map(comparison).collect()
    }
}

impl Callers {
    pub(crate) fn succeed(self, Committed { revision, parts }: Committed) {
        self.epoch.observe_head(revision);
        let mut positions = Positions::default();
        for (caller, changed) in self.callers.into_iter().zip(parts) {
            let versions = changed.map(|changed| {
                let operations = caller.positions.into_iter().zip(changed);
                let numbered = operations.map(|operation| match operation {
                    (Some(position), _) => positions.put(position),
                    (None, true) => positions.delete(),
                    (None, false) => END_OF_COMMIT,
                });
                numbered
                    .map(|position| self.epoch.version(revision, position))
                    .collect()
            });
            let _ = caller.answer.send(versions.ok_or(StoreError::Conflict));
        }
    }

    pub(crate) fn fail(self, error: &StoreError) {
        for caller in self.callers {
            let _ = caller.answer.send(Err(error.clone()));
        }
    }
}
