//! The link to the supervisor, which is made again when it breaks.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use orch_backoff::Backoff;
use orch_supervisor::{
    CallError, ConnectError, Connection, Exit, Exits, Launcher, Lifetime, Outcome, Supervisor, Task, TaskId, TaskSpec,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::causes::RetryLog;
use crate::drivers::driver::Waker;
use crate::drivers::silence::Silence;
use crate::drivers::{Wake, allocation_of};

/// A link that lasted this long did not break from a cause that will break the next one too.
const STEADY: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Processes {
    folder: PathBuf,
    launcher: Launcher,
    lifetime: Lifetime,
    link: Mutex<Arc<Link>>,
    /// Of the first link, until they are followed.
    first_exits: Mutex<Option<Exits>>,
    pub silence: Silence,
}

struct Link {
    supervisor: Supervisor,
    /// Every process that this supervisor knows, with its exit once it has one.
    known: Mutex<HashMap<TaskId, Option<Exit>>>,
}

impl Link {
    fn new(supervisor: Supervisor, tasks: &[Task]) -> Arc<Self> {
        let known = tasks.iter().map(|task| (task.id.clone(), task.exit)).collect();
        Arc::new(Self {
            supervisor,
            known: Mutex::new(known),
        })
    }
}

impl Processes {
    /// Also returns the processes that the supervisor has.
    pub(super) async fn connect(
        folder: PathBuf,
        launcher: Launcher,
        lifetime: Lifetime,
    ) -> Result<(Self, Vec<Task>), ConnectError> {
        let Connection {
            supervisor,
            tasks,
            exits,
        } = Supervisor::connect(&folder, &launcher, lifetime).await?;
        let link = Mutex::new(Link::new(supervisor, &tasks));
        let first_exits = Mutex::new(Some(exits));
        Ok((
            Self {
                folder,
                launcher,
                lifetime,
                link,
                first_exits,
                silence: Silence::default(),
            },
            tasks,
        ))
    }

    fn link(&self) -> Arc<Link> {
        self.link.lock().clone()
    }

    /// Wakes each allocation whose process ends, and replaces a supervisor that dies. Never returns.
    pub(super) async fn follow(&self, wake: Waker<'_>) {
        let Some(mut exits) = self.first_exits.lock().take() else {
            return;
        };
        let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(5));
        loop {
            let link = self.link();
            let connected_at = Instant::now();
            while let Some((id, exit)) = exits.next().await {
                let allocation = allocation_of(&id);
                link.known.lock().insert(id, Some(exit));
                if let Some(allocation) = allocation {
                    wake(Wake::Allocation(allocation));
                }
            }
            tracing::warn!("lost the supervisor with pid {}", link.supervisor.pid());
            if connected_at.elapsed() > STEADY {
                backoff.reset();
            }
            let mut retry_log = RetryLog::default();
            let connection = loop {
                backoff.wait().await;
                match Supervisor::connect(&self.folder, &self.launcher, self.lifetime).await {
                    Ok(connection) => break connection,
                    Err(error) => retry_log.failed("reach a supervisor", &error),
                }
            };
            *self.link.lock() = Link::new(connection.supervisor, &connection.tasks);
            exits = connection.exits;
            wake(Wake::All);
        }
    }

    /// Starting the same id again starts nothing, so a call whose outcome is unknown can be repeated.
    pub(super) async fn start(&self, spec: TaskSpec) -> Result<Task, CallError> {
        let link = self.link();
        let task = link.supervisor.start(spec).await?;
        // The exit may have overtaken the reply.
        link.known.lock().entry(task.id.clone()).or_insert(task.exit);
        Ok(task)
    }

    /// How a process that was started has ended, if it has.
    pub(super) fn exit_of(&self, id: &TaskId) -> Option<Exit> {
        self.link()
            .known
            .lock()
            .get(id)
            .copied()
            .unwrap_or_else(|| Some(Exit::new(Outcome::Lost, jiff::Timestamp::now())))
    }

    /// Never returns.
    pub(super) async fn keep_pinging(&self) {
        loop {
            self.silence.asked();
            if self.supervisor().ping().await.is_ok() {
                self.silence.answered();
            }
            tokio::time::sleep(PING_INTERVAL).await;
        }
    }

    pub(super) fn supervisor(&self) -> Supervisor {
        self.link().supervisor.clone()
    }

    pub(super) async fn forget(&self, id: &TaskId) -> Result<(), CallError> {
        let link = self.link();
        link.known.lock().remove(id);
        link.supervisor.forget(id).await
    }
}
