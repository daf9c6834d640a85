//! The link to the supervisor, which is made again when it breaks.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use orch_api::Uid;
use orch_client::Backoff;
use orch_supervisor::{
    CallError, ConnectError, Connection, Exit, Exits, Launcher, Lifetime, Outcome, StopPolicy, Supervisor, Task,
    TaskId, TaskSpec,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::error::Complaint;
use crate::ledger::Ledger;

/// A link that lasted this long did not break from a cause that will break the next one too.
const STEADY: Duration = Duration::from_secs(10);

pub(crate) struct Processes {
    folder: PathBuf,
    launcher: Launcher,
    lifetime: Lifetime,
    link: Mutex<Arc<Link>>,
}

struct Link {
    supervisor: Supervisor,
    /// Every process that this supervisor knows, with its exit once it has one.
    known: Mutex<HashMap<TaskId, Option<Exit>>>,
}

pub(crate) fn process_id(allocation: Uid, task: &str, attempt: u32) -> TaskId {
    TaskId::new(format!("{allocation}/{task}/{attempt}"))
}

fn allocation_of(id: &TaskId) -> Option<Uid> {
    serde_json::from_value(id.as_str().split('/').next()?.into()).ok()
}

impl Link {
    fn new(supervisor: Supervisor, tasks: &[Task]) -> Arc<Self> {
        let known = tasks.iter().map(|task| (task.id.clone(), task.exit)).collect();
        Arc::new(Self { supervisor, known: Mutex::new(known) })
    }
}

impl Processes {
    /// Also returns the processes that the supervisor has, and the exits to pass to [`Self::follow`].
    pub(crate) async fn connect(
        folder: PathBuf,
        launcher: Launcher,
        lifetime: Lifetime,
    ) -> Result<(Self, Vec<Task>, Exits), ConnectError> {
        let Connection { supervisor, tasks, exits } = Supervisor::connect(&folder, &launcher, lifetime).await?;
        let link = Mutex::new(Link::new(supervisor, &tasks));
        Ok((Self { folder, launcher, lifetime, link }, tasks, exits))
    }

    fn link(&self) -> Arc<Link> {
        self.link.lock().clone()
    }

    /// Wakes each allocation whose process ends, and replaces a supervisor that dies. Never returns.
    pub(crate) async fn follow(&self, mut exits: Exits, ledger: &Ledger) {
        let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(5));
        loop {
            let (link, connected_at) = (self.link(), Instant::now());
            while let Some((id, exit)) = exits.next().await {
                let allocation = allocation_of(&id);
                link.known.lock().insert(id, Some(exit));
                allocation.inspect(|uid| ledger.book().wake(*uid));
            }
            tracing::warn!("lost the supervisor with pid {}", link.supervisor.pid());
            if connected_at.elapsed() > STEADY {
                backoff.reset();
            }
            let mut complaint = Complaint::default();
            let connection = loop {
                backoff.wait().await;
                match Supervisor::connect(&self.folder, &self.launcher, self.lifetime).await {
                    Ok(connection) => break connection,
                    Err(error) => complaint.raise("reach a supervisor", &error),
                }
            };
            *self.link.lock() = Link::new(connection.supervisor, &connection.tasks);
            exits = connection.exits;
            ledger.book().wake_all();
        }
    }

    /// Starting the same id again starts nothing, so a call whose outcome is unknown can be repeated.
    pub(crate) async fn start(&self, spec: TaskSpec) -> Result<Task, CallError> {
        let link = self.link();
        let task = link.supervisor.start(spec).await?;
        // The exit may have overtaken the reply.
        link.known.lock().entry(task.id.clone()).or_insert(task.exit);
        Ok(task)
    }

    /// How a process that was started has ended, if it has.
    pub(crate) fn exit_of(&self, id: &TaskId) -> Option<Exit> {
        let lost = || Exit {
            outcome: Outcome::Lost,
            finished_at: jiff::Timestamp::now(),
            stopped_by: None,
            dropped_log_bytes: 0,
        };
        self.link().known.lock().get(id).copied().unwrap_or_else(|| Some(lost()))
    }

    pub(crate) async fn stop(&self, id: &TaskId, policy: StopPolicy) -> Result<(), CallError> {
        self.link().supervisor.stop(id, policy).await
    }

    /// Call this only once the exit is stored. If it fails, the agent's next run clears the process away.
    pub(crate) async fn forget(&self, id: &TaskId) {
        let link = self.link();
        link.known.lock().remove(id);
        if let Err(error) = link.supervisor.forget(id).await {
            tracing::debug!(%id, %error, "cannot make the supervisor forget a process");
        }
    }

    pub(crate) async fn shut_down(&self, grace: Duration) -> Result<(), CallError> {
        self.link().supervisor.shutdown(grace).await
    }
}
