//! Has a driver start a task. It runs beside the runner, so that a start which hangs holds up no other task.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use orch_supervisor::Task;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::DRIVER_RETRY;
use crate::allocation::context::Context;
use crate::allocation::launch;
use crate::allocation::mailbox::Notice;
use crate::drivers::task_id;
use crate::error::chain;

/// For the answer to a start that is no longer wanted. With it, the container gets its stop sequence, and not a kill.
const LAST_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Launching {
    pub context: Arc<Context>,
    pub index: usize,
    pub attempt: u32,
    /// With its digest, or empty.
    pub image: String,
    pub called_off: CancellationToken,
    /// After this it is called off too.
    pub limit: Duration,
}

impl Launching {
    pub(super) async fn run(self, environment: BTreeMap<String, String>) {
        let (context, task) = (&self.context, self.context.task(self.index));
        let given_up = async {
            let _ = timeout(self.limit, self.called_off.cancelled()).await;
            sleep(LAST_PATIENCE).await;
        };
        let answer = tokio::select! {
            outcome = self.launch(environment) => Some(outcome),
            // Docker may never answer, and unlike a process, a container can be removed whatever has become of it.
            () = given_up, if crate::drivers::capabilities(task).can_undo_start => None,
        };
        if answer.is_none() {
            let id = task_id(context.uid(), &task.name, self.attempt);
            let _ = timeout(LAST_PATIENCE, context.agent.drivers.undo_start(&id)).await;
        }
        context.mailbox.post(Notice::Launched(self.index, answer));
    }

    /// Returns only when it is certain whether the task started.
    async fn launch(&self, environment: BTreeMap<String, String>) -> Result<Task, String> {
        let Self { context, index, attempt, image, .. } = self;
        let mut launch = launch::describe(context, *index, *attempt, environment).await?;
        let pinned = (!image.is_empty()).then(|| orch_api::Task { image: image.clone(), ..launch.task.clone() });
        launch.task = pinned.as_ref().unwrap_or(launch.task);
        loop {
            match context.agent.drivers.start(&launch).await {
                Err(error) if error.is_transient() => context.mailbox.post(Notice::Progress(*index, error.to_string())),
                outcome => return outcome.map_err(|error| chain(&error)),
            }
            sleep(DRIVER_RETRY).await;
        }
    }
}
