//! The steps before each start of a task. Any of them may be slow, and all can be cancelled and repeated.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use orch_api::EventType;

use super::context::Context;
use super::launch;
use super::mailbox::Notice;
use crate::drivers::DriverError;
use crate::error::chain;

const DRIVER_RETRY: Duration = Duration::from_secs(1);

pub(super) struct Prepared {
    /// The whole of it, which may hold secrets.
    pub environment: BTreeMap<String, String>,
}

struct Preparation {
    context: Arc<Context>,
    index: usize,
}

pub(super) async fn prepare(context: Arc<Context>, index: usize) {
    let preparation = Preparation { context, index };
    let outcome = preparation.run().await.map(Box::new);
    preparation.context.mailbox.post(Notice::Prepared(index, outcome));
}

impl Preparation {
    async fn run(&self) -> Result<Prepared, String> {
        let (Context { agent, .. }, uid, task) = (&*self.context, self.context.uid(), self.context.task(self.index));
        agent.folders.create(uid, &task.name).await.map_err(|error| format!("cannot create its folders: {error}"))?;
        let folders = agent.folders.task(uid, &task.name);
        self.patiently(|| agent.drivers.prepare(uid, task, &folders)).await?;
        let progress = |line: String| {
            self.context.tell(EventType::Normal, "Pulling", &format!("task {}: {line}", task.name));
            self.show(line);
        };
        self.patiently(|| agent.drivers.pull(task, None, &progress)).await?;
        Ok(Prepared { environment: launch::environment(&self.context.scope(Some(task)), task) })
    }

    /// Puts a line in the allocation's status.
    fn show(&self, line: String) {
        self.context.mailbox.post(Notice::Progress(self.index, line));
    }

    /// A driver that is away is not the task's fault, so it is waited for.
    async fn patiently<T, F>(&self, call: impl Fn() -> F) -> Result<T, String>
    where
        F: Future<Output = Result<T, DriverError>>,
    {
        loop {
            match call().await {
                Err(error) if error.is_transient() => self.show(chain(&error)),
                outcome => return outcome.map_err(|error| chain(&error)),
            }
            tokio::time::sleep(DRIVER_RETRY).await;
        }
    }
}
