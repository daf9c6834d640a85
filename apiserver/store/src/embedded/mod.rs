//! The back end for a single server: one redb file, and recent history in memory.

mod file;
mod history;
mod overlay;

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until};

use self::{file::File, history::History};
use crate::StoreError;
use crate::backend::{Backend, Commit, Committed, Events, Limits, Pages, Reply, State};
use crate::layout::Layout;
use crate::version::Revision;

/// A server that has just been stopped may take a moment to let go of the file.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
const LOCK_PAUSE: Duration = Duration::from_millis(10);
/// Each failed commit costs a recovery of the whole file, so the next waits as long as that took, and at least this.
const FAILURE_PAUSE: Duration = Duration::from_millis(250);
/// For this long after a commit has failed, the next is expected to.
const FAILURE_MEMORY: Duration = Duration::from_secs(60);

pub(crate) struct Embedded(Arc<Inner>);

struct Inner {
    path: PathBuf,
    layout: Layout,
    /// `None` after a failed commit, since redb refuses all work until it is opened again.
    file: Mutex<Option<File>>,
    /// Gains a commit only once it is durable, and while `file` is still locked, so the two agree.
    history: watch::Sender<History>,
    /// The end of the pause after the last commit that failed.
    paused_until: Mutex<Option<Instant>>,
}

impl Embedded {
    pub(crate) async fn open(path: PathBuf, layout: Layout) -> Result<Self, StoreError> {
        let (file, history, paused_until) = Default::default();
        let this = Self(Arc::new(Inner {
            path,
            layout,
            file,
            history,
            paused_until,
        }));
        let deadline = Instant::now() + LOCK_PATIENCE;
        loop {
            match this
                .blocking(StoreError::Corrupt, |inner| {
                    inner.opened(&mut inner.file.lock()).map(drop)
                })
                .await
            {
                Err(StoreError::Locked { .. }) if Instant::now() < deadline => sleep(LOCK_PAUSE).await,
                opened => return opened.map(|()| this),
            }
        }
    }

    /// redb may panic on a damaged file; `interrupted` makes an error of that.
    async fn blocking<T: Send + 'static>(
        &self,
        interrupted: fn(String) -> StoreError,
        work: impl FnOnce(&Inner) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let inner = self.0.clone();
        spawn_blocking(move || work(&inner))
            .await
            .map_err(|error| interrupted(error.to_string()))?
    }
}

impl Inner {
    fn opened<'a>(&self, open_file: &'a mut Option<File>) -> Result<&'a mut File, StoreError> {
        match open_file {
            Some(file) => Ok(file),
            None => {
                let (file, state) = File::open(&self.path, &self.layout)?;
                self.history.send_modify(|history| history.resume_at(state));
                Ok(open_file.insert(file))
            }
        }
    }

    fn is_failing(&self) -> bool {
        self.paused_until
            .lock()
            .is_some_and(|end| end.elapsed() < FAILURE_MEMORY)
    }

    fn note_failure(&self, error: &StoreError, began: Instant) {
        if !self.is_failing() {
            tracing::error!(%error, path = %self.path.display(), "cannot write the store; reads go on");
        }
        *self.paused_until.lock() = Some(Instant::now() + began.elapsed().max(FAILURE_PAUSE));
    }

    fn commit(&self, commit: Commit) -> Result<Committed, StoreError> {
        let mut open_file = self.file.lock();
        // There may be room by now.
        open_file.take_if(|file| !file.is_writable);
        let began = Instant::now();
        let file = self
            .opened(&mut open_file)
            .inspect_err(|error| self.note_failure(error, began))?;
        let state = self.history.borrow().state();
        if state.pointer != commit.expected_pointer || !commit.allows_head(state.head) {
            return Err(StoreError::Replaced);
        }
        match file.commit(&self.layout, state.head, commit.parts) {
            Ok((committed, events)) => {
                if !events.is_empty() {
                    self.history
                        .send_modify(|history| history.push(&self.layout, committed.revision, events));
                }
                Ok(committed)
            }
            Err(error) => {
                open_file.take_if(|file| file.is_writable);
                let not_applied = self.opened(&mut open_file).is_ok() && self.history.borrow().head() == state.head;
                self.note_failure(&error, began);
                Err(if not_applied {
                    error
                } else {
                    StoreError::OutcomeUnknown(error.to_string())
                })
            }
        }
    }
}

impl Backend for Embedded {
    fn limits(&self) -> Limits {
        Limits {
            commits_in_flight: 1,
            parts: usize::MAX,
            weight: 1024 * 1024,
        }
    }

    fn state(&self) -> Reply<'_, State> {
        async { Ok(self.0.history.borrow().state()) }.boxed()
    }

    fn state_at_hand(&self) -> Option<State> {
        Some(self.0.history.borrow().state())
    }

    fn commit(&self, commit: Commit) -> Reply<'_, Committed> {
        async {
            let paused_until = *self.0.paused_until.lock();
            if let Some(end) = paused_until.filter(|end| *end > Instant::now()) {
                sleep_until(end).await;
            }
            self.blocking(StoreError::OutcomeUnknown, |inner| inner.commit(commit))
                .await
        }
        .boxed()
    }

    fn snapshot(&self, prefix: String) -> Reply<'_, (State, Pages)> {
        let begin = |inner: &Inner| {
            let mut open_file = inner.file.lock();
            let file = inner.opened(&mut open_file)?;
            let mut snapshot = file.snapshot(prefix)?;
            // A commit that fails closes the file under its readers.
            if !file.is_writable || inner.is_failing() {
                snapshot.read_ahead()?;
            }
            Ok((inner.history.borrow().state(), snapshot))
        };
        async move {
            let (state, snapshot) = self.blocking(StoreError::Unavailable, begin).await?;
            // The stream holds the back end too, because a snapshot cannot outlive its database.
            let pages = stream::try_unfold((Self(self.0.clone()), snapshot), |(this, mut snapshot)| async {
                let read = move |_: &Inner| Ok((snapshot.next_page()?, snapshot));
                let (page, snapshot) = this.blocking(StoreError::Unavailable, read).await?;
                Ok((!page.is_empty()).then_some((page, (this, snapshot))))
            });
            Ok((state, pages.boxed()))
        }
        .boxed()
    }

    fn follow(&self, after: Revision) -> Events {
        stream::try_unfold((self.0.history.subscribe(), after), |(mut history, after)| async move {
            let events = match history.wait_for(|history| history.head() > after).await {
                Ok(history) => history.after(after)?,
                Err(_) => return Ok(None),
            };
            let last = events.last().map(|event| event.revision);
            Ok(last.map(|last| (events, (history, last))))
        })
        .boxed()
    }

    fn compact(&self, through: Revision) -> Reply<'_, ()> {
        self.0.history.send_modify(|history| history.forget_through(through));
        async { Ok(()) }.boxed()
    }
}
