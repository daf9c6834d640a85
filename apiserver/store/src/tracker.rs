//! Keeps this process's idea of the pointer and the head in step with the store.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot, watch};

use crate::StoreError;
use crate::backend::{Backend, Commit, Part};
use crate::epoch::Epoch;
use crate::layout::Layout;
use crate::pointer::Pointer;
use crate::version::Revision;

const MAX_WAITING_READERS: usize = 4096;

/// One attempt to notice a rollback, one to see it mended, and one for losing a race to another server.
const READ_ATTEMPTS: usize = 3;

type Reading = Result<(Arc<Epoch>, Revision), StoreError>;

#[derive(Clone)]
pub(crate) struct Tracker {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) layout: Arc<Layout>,
    epoch: watch::Receiver<Arc<Epoch>>,
    requests: mpsc::Sender<oneshot::Sender<Reading>>,
}

impl Tracker {
    pub(crate) fn start(backend: Arc<dyn Backend>, layout: Layout, epoch: Epoch) -> Self {
        let layout = Arc::new(layout);
        let (epoch_sender, epoch) = watch::channel(Arc::new(epoch));
        let (requests, receiver) = mpsc::channel(MAX_WAITING_READERS);
        tokio::spawn(
            Reader {
                backend: backend.clone(),
                layout: layout.clone(),
                epoch: epoch_sender,
            }
            .run(receiver),
        );
        Self {
            backend,
            layout,
            epoch,
            requests,
        }
    }

    /// The epoch as last seen.
    pub(crate) fn epoch(&self) -> Arc<Epoch> {
        self.epoch.borrow().clone()
    }

    pub(crate) async fn found_rewound(&self) {
        if self
            .epoch
            .clone()
            .wait_for(|epoch| epoch.pointer.rewound)
            .await
            .is_err()
        {
            std::future::pending().await
        }
    }

    /// The live epoch and its head, from a read that starts after this call.
    pub(crate) async fn read(&self) -> Reading {
        if let Some(state) = self.backend.state_at_hand() {
            let epoch = self.epoch();
            if epoch.is_named_by(&state.pointer) {
                epoch.observe_head(state.head);
                return Ok((epoch, state.head));
            }
        }
        let stopped = || StoreError::Unavailable("it is shutting down".to_owned());
        let (sender, receiver) = oneshot::channel();
        self.requests.send(sender).await.map_err(|_| stopped())?;
        receiver.await.map_err(|_| stopped())?
    }
}

/// Makes one read at a time, so that an old answer never displaces a new one, and shares it among all who waited.
struct Reader {
    backend: Arc<dyn Backend>,
    layout: Arc<Layout>,
    epoch: watch::Sender<Arc<Epoch>>,
}

impl Reader {
    async fn run(self, mut requests: mpsc::Receiver<oneshot::Sender<Reading>>) {
        let mut waiting = Vec::new();
        while requests.recv_many(&mut waiting, MAX_WAITING_READERS).await > 0 {
            let reading = self.read().await;
            for caller in waiting.drain(..) {
                let _ = caller.send(reading.clone());
            }
        }
    }

    async fn read(&self) -> Reading {
        let known = self.epoch.borrow().clone();
        for _ in 0..READ_ATTEMPTS {
            // Taken first: commits that finish during the read may rightly be ahead of it.
            let head_before = known.highest_head();
            let state = self.backend.state().await?;
            if known.is_named_by(&state.pointer) && state.head >= head_before {
                known.observe_head(state.head);
                return Ok((known, state.head));
            }

            let stored = state.pointer.ok_or(StoreError::Erased)?;
            let pointer = Pointer::decode_pinned_to(&stored, &known.pointer.root_key_fingerprint)?;
            let found = Arc::new(Epoch::new(&self.layout, pointer, stored, state.head));
            let seen = known.end_of(known.highest_head());
            if found.pointer.epoch_base > seen.0 {
                tracing::info!(generation = found.pointer.generation, "the store has begun a new epoch");
                self.epoch.send_replace(found.clone());
                return Ok((found, state.head));
            }

            // An older pointer proves itself in the swap. So must an older head, as the read may have been stale.
            let highest_head = known
                .is_named_by(&Some(found.stored_pointer.clone()))
                .then(|| head_before - 1);
            let raised = found.pointer.rewound_from(seen.max(found.end_of(state.head)));
            let expected = Some(found.stored_pointer.clone());
            match swap_pointer(&*self.backend, &self.layout, expected, highest_head, &raised).await {
                Ok(true) => {
                    tracing::warn!(%seen, "the store has run backwards, as after a restore of etcd");
                }
                // The next read tells what became of it.
                Ok(false) | Err(StoreError::OutcomeUnknown(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Err(StoreError::Unavailable(
            "it seems to have run backwards, and no new epoch has begun yet".to_owned(),
        ))
    }
}

/// Writes `new` unless another server has changed the pointer first, or the head is above `highest_head`. Returns
/// whether it did. Unlike a read, which etcd can answer from an old state, a write is decided in the order of its log.
pub(crate) async fn swap_pointer(
    backend: &dyn Backend,
    layout: &Layout,
    expected_pointer: Option<Bytes>,
    highest_head: Option<Revision>,
    new: &Pointer,
) -> Result<bool, StoreError> {
    let part = Part {
        comparisons: Vec::new(),
        writes: vec![(layout.pointer.clone(), Some(new.encode()))],
    };
    match backend
        .commit(Commit {
            expected_pointer,
            lowest_head: 0,
            highest_head,
            parts: vec![part],
        })
        .await
    {
        Ok(_) => Ok(true),
        Err(StoreError::Replaced) => Ok(false),
        Err(error) => Err(error),
    }
}
