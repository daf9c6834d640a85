//! Group commit without timers: whatever has queued up when the back end has room goes into its next commit.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;

use crate::backend::Commit;
use crate::epoch::Epoch;
use crate::group::{Answer, Callers, Group, Pending};
use crate::tracker::Tracker;
use crate::{StoreError, Transaction};

/// Calls up to this weight, such as a lease renewal, have a queue of their own and pass bulk loads.
const SMALL_CALL_WEIGHT: usize = 8 * 1024;

/// Holds the heaviest transaction, and enough light ones to fill the next commits. Further callers wait their turn.
const QUEUE_WEIGHT: usize = 2 * 1024 * 1024;

struct Queue {
    capacity: Arc<Semaphore>,
    pending: Mutex<VecDeque<Pending>>,
}

#[derive(Clone)]
pub(crate) struct Committer {
    /// For small calls, and for all others.
    queues: Arc<[Queue; 2]>,
    wake: mpsc::Sender<()>,
}

impl Committer {
    pub(crate) fn start(tracker: Tracker) -> Self {
        let queue = |()| Queue {
            capacity: Arc::new(Semaphore::new(QUEUE_WEIGHT)),
            pending: Mutex::default(),
        };
        let queues = Arc::new([(); 2].map(queue));
        let (wake, woken) = mpsc::channel(1);
        tokio::spawn(run(tracker, queues.clone(), woken));
        Self { queues, wake }
    }

    pub(crate) async fn commit(&self, epoch: Arc<Epoch>, transactions: Vec<Transaction>) -> Vec<Answer> {
        let weight: usize = transactions.iter().map(Transaction::weight).sum();
        let queue = &self.queues[usize::from(weight > SMALL_CALL_WEIGHT)];
        let mut receivers = Vec::with_capacity(transactions.len());
        for transaction in transactions {
            receivers.push(self.enqueue(queue, &epoch, transaction).await);
        }
        // Only now, so that a call which fits in one commit costs one.
        let _ = self.wake.try_send(());

        let mut answers = Vec::with_capacity(receivers.len());
        for receiver in receivers {
            answers.push(match receiver {
                Ok(receiver) => receiver
                    .await
                    .unwrap_or_else(|_| Err(StoreError::OutcomeUnknown(STOPPED.to_owned()))),
                Err(error) => Err(error),
            });
        }
        answers
    }

    async fn enqueue(
        &self,
        queue: &Queue,
        epoch: &Arc<Epoch>,
        transaction: Transaction,
    ) -> Result<oneshot::Receiver<Answer>, StoreError> {
        transaction.check()?;
        let stopped = || StoreError::Unavailable(STOPPED.to_owned());
        if self.wake.is_closed() {
            return Err(stopped());
        }
        let weight = transaction.weight() as u32;
        let permit = match queue.capacity.clone().try_acquire_many_owned(weight) {
            Ok(permit) => permit,
            Err(_) => {
                let _ = self.wake.try_send(());
                queue
                    .capacity
                    .clone()
                    .acquire_many_owned(weight)
                    .await
                    .map_err(|_| stopped())?
            }
        };
        let (answer, receiver) = oneshot::channel();
        queue.pending.lock().push_back(Pending {
            transaction,
            epoch: epoch.clone(),
            answer,
            _permit: permit,
        });
        Ok(receiver)
    }
}

const STOPPED: &str = "the store is shutting down";

async fn run(tracker: Tracker, queues: Arc<[Queue; 2]>, mut woken: mpsc::Receiver<()>) {
    let limits = tracker.backend.limits();
    let mut in_flight = JoinSet::new();
    let mut order = [&queues[0], &queues[1]];
    loop {
        while in_flight.len() < limits.commits_in_flight {
            let mut group = Group::new(tracker.epoch(), limits);
            for queue in order {
                group.fill_from(&mut queue.pending.lock());
            }
            let Some((commit, callers)) = group.seal() else { break };
            in_flight.spawn(send(tracker.clone(), commit, callers));
            // The queues take turns at going first, so that neither starves.
            order.reverse();
        }
        tokio::select! {
            woken = woken.recv() => if woken.is_none() { return },
            Some(finished) = in_flight.join_next() => {
                // Otherwise each group in the queue would wait out the same outage in turn.
                if let Ok(Err(error @ StoreError::Unavailable(_))) = finished {
                    for pending in queues.iter().flat_map(|queue| std::mem::take(&mut *queue.pending.lock())) {
                        let _ = pending.answer.send(Err(error.clone()));
                    }
                }
            }
        }
    }
}

async fn send(tracker: Tracker, commit: Commit, callers: Callers) -> Result<(), StoreError> {
    let error = match tracker.backend.commit(commit).await {
        Ok(committed) => {
            callers.succeed(committed);
            return Ok(());
        }
        // Learn the new pointer before answering, so that the callers' next attempts use it.
        Err(StoreError::Replaced) => tracker.read().await.err().unwrap_or(StoreError::Replaced),
        Err(error) => error,
    };
    callers.fail(&error);
    Err(error)
}
