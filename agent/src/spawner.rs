//! Ties the agent's tasks to its lifetime.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{Instrument, Span};

#[derive(Clone)]
pub(crate) struct Spawner {
    tasks: TaskTracker,
    /// Cancelled by a panic, too.
    pub stopping: CancellationToken,
    /// What is spawned logs within this.
    span: Span,
}

impl Spawner {
    pub(crate) fn new(span: Span) -> Self {
        Self {
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            span,
        }
    }

    /// The same, for work that logs within a child of this one's span.
    pub(crate) fn within(&self, child: impl FnOnce(&Span) -> Span) -> Self {
        Self {
            span: child(&self.span),
            ..self.clone()
        }
    }

    /// For work on a thread of its own.
    pub(crate) fn span(&self) -> Span {
        self.span.clone()
    }

    /// Runs `work` until it is done or the agent stops.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.bind(work));
    }

    /// Makes `work` end when the agent stops, and the agent wait for that. If it panics, the agent starts anew.
    pub(crate) fn bind<F: Future>(&self, work: F) -> impl Future<Output = Option<F::Output>> + use<F> {
        // Boxed, or each wrapper would have a copy of the future.
        let work = AssertUnwindSafe(Box::pin(work)).catch_unwind();
        let stopping = self.stopping.clone();
        let work = async move {
            stopping
                .run_until_cancelled(work)
                .await?
                .map_err(|_panic| stopping.cancel())
                .ok()
        };
        self.tasks.track_future(work.instrument(self.span.clone()))
    }

    /// Ends all that was spawned, and waits for that.
    pub(crate) async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
