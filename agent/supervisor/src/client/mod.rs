//! The agent's side: calls to the supervisor, and the exits that it reports.

mod connect;
mod link;

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::sync::mpsc;

pub use self::connect::{ConnectError, Launcher};
use self::link::Link;
use crate::protocol::{Answer, Refusal, Request};
use crate::{Exit, Hierarchy, Lifetime, Signal, StartError, StopPolicy, Task, TaskId, TaskSpec};

/// Long enough for a call that queues behind thousands of starts.
const CALL_DEADLINE: Duration = Duration::from_secs(30);

/// A handle to the supervisor. The connection ends when the last clone is dropped.
#[derive(Clone)]
pub struct Supervisor {
    link: Arc<Link>,
    pid: u32,
    cgroups: Option<Arc<Hierarchy>>,
    joins_networks: bool,
    holds_sockets: bool,
}

pub struct Connection {
    pub supervisor: Supervisor,
    /// Every task that is not forgotten, running or ended.
    pub tasks: Vec<Task>,
    pub exits: Exits,
}

/// Each exit after [`Connection::tasks`] was listed, once. An exit can arrive here before the caller of
/// [`Supervisor::start`] has resumed. The stream ends when the connection does: connect again.
pub struct Exits(mpsc::UnboundedReceiver<(TaskId, Exit)>);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Start(StartError),
    #[error("the supervisor knows no such task")]
    UnknownTask,
    #[error("the task has ended")]
    NotRunning,
    #[error("the task still runs")]
    StillRunning,
    #[error("cannot signal the task")]
    Signal(#[source] io::Error),
    #[error("the supervisor is shutting down")]
    ShuttingDown,
    #[error("the running supervisor is too old for this request")]
    Unsupported,
    /// The call may or may not have been carried out.
    #[error("the connection to the supervisor was lost")]
    Disconnected,
    /// The call may still be carried out. The connection stays open.
    #[error("the supervisor did not answer in time")]
    TimedOut,
}

impl Supervisor {
    /// Connects to the supervisor of `directory`, and launches one if there is none. The folder is created with mode
    /// 0700. An earlier connection to an independent supervisor is cut off.
    pub async fn connect(
        directory: &Path,
        launcher: &Launcher,
        lifetime: Lifetime,
    ) -> Result<Connection, ConnectError> {
        let welcome = connect::connect(directory, launcher, lifetime).await?;
        let (link, exits) = Link::open(welcome.reader, welcome.writer);
        let supervisor = Self {
            link: Arc::new(link),
            pid: welcome.pid,
            cgroups: welcome.cgroups.map(Arc::new),
            joins_networks: welcome.joins_networks,
            holds_sockets: welcome.holds_sockets,
        };
        Ok(Connection {
            supervisor,
            tasks: welcome.tasks,
            exits: Exits(exits),
        })
    }

    /// The supervisor's own process id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Where it makes cgroups, if it has the right.
    pub fn cgroups(&self) -> Option<&Hierarchy> {
        self.cgroups.as_deref()
    }

    /// One that 0.1.0 has started does not, and would run a task on the machine's network.
    pub fn joins_networks(&self) -> bool {
        self.joins_networks
    }

    /// One that 0.1.0 has started does not, and would run a task without the sockets that it asks for.
    pub fn holds_sockets(&self) -> bool {
        self.holds_sockets
    }

    /// Starts the task, unless its id is known: then that task is returned, running or ended, and nothing starts.
    /// Relative paths in `spec` are taken from this process's working directory.
    pub async fn start(&self, mut spec: TaskSpec) -> Result<Task, CallError> {
        for path in [&mut spec.working_directory, &mut spec.logs.directory] {
            *path = std::path::absolute(&path)
                .map_err(|error| CallError::Start(StartError::invalid(format!("bad path {path:?}: {error}"))))?;
        }
        match self.link.call(Request::Start { spec }, CALL_DEADLINE).await? {
            Some(Answer::Started(task)) => Ok(task),
            _ => Err(CallError::Unsupported),
        }
    }

    /// Returns once the supervisor has answered a call that changes nothing.
    pub async fn ping(&self) -> Result<(), CallError> {
        match self.describe(&TaskId::new("")).await {
            Ok(_) | Err(CallError::UnknownTask) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// What it takes to run a command beside a running task.
    pub async fn describe(&self, id: &TaskId) -> Result<crate::Context, CallError> {
        match self
            .link
            .call(Request::Describe { id: id.clone() }, CALL_DEADLINE)
            .await?
        {
            Some(Answer::Described(context)) => Ok(context),
            _ => Err(CallError::Unsupported),
        }
    }

    /// Begins to stop the task and returns; its exit follows on [`Exits`]. Stopping again sends no second signal, and
    /// can bring SIGKILL forward but not put it off. Stopping a task that has ended does nothing.
    pub async fn stop(&self, id: &TaskId, policy: StopPolicy) -> Result<(), CallError> {
        self.link
            .call(Request::Stop { id: id.clone(), policy }, CALL_DEADLINE)
            .await
            .map(drop)
    }

    /// Signals the task's main process alone.
    pub async fn signal(&self, id: &TaskId, signal: Signal) -> Result<(), CallError> {
        self.link
            .call(Request::Signal { id: id.clone(), signal }, CALL_DEADLINE)
            .await
            .map(drop)
    }

    /// Drops an ended task, which frees its id. Its logs stay. An unknown id is no error.
    pub async fn forget(&self, id: &TaskId) -> Result<(), CallError> {
        self.link
            .call(Request::Forget { id: id.clone() }, CALL_DEADLINE)
            .await
            .map(drop)
    }

    /// Stops every task by its [`TaskSpec::stop`], allowing none more than `grace`, and ends the supervisor. Returns
    /// when all their processes are gone. The next supervisor lists the exits that were not forgotten by then.
    pub async fn shutdown(&self, grace: Duration) -> Result<(), CallError> {
        self.link
            .call(Request::Shutdown { grace }, CALL_DEADLINE.saturating_add(grace))
            .await?;
        tokio::time::timeout(CALL_DEADLINE, self.link.closed())
            .await
            .map_err(|_| CallError::TimedOut)
    }
}

impl Exits {
    /// `None` once the connection is lost. Safe to cancel.
    pub async fn next(&mut self) -> Option<(TaskId, Exit)> {
        self.0.recv().await
    }
}

impl futures::Stream for Exits {
    type Item = (TaskId, Exit);

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_recv(context)
    }
}

impl From<Refusal> for CallError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Start(error) => Self::Start(error),
            Refusal::UnknownTask => Self::UnknownTask,
            Refusal::NotRunning => Self::NotRunning,
            Refusal::StillRunning => Self::StillRunning,
            Refusal::ShuttingDown => Self::ShuttingDown,
            Refusal::Signal { errno } => Self::Signal(io::Error::from_raw_os_error(errno)),
            Refusal::Unsupported => Self::Unsupported,
        }
    }
}
