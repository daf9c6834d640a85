//! What a runner is told. A task is named by its place in the group.

use orch_api::{Input, Prefetch, Signal};

use crate::attempt::Attempt;
use crate::record::InputStatus;

#[derive(Debug)]
pub enum Event {
    /// What a task's preparation or launch is doing, or waiting for.
    Progress {
        task: usize,
        line: String,
    },
    Prepared {
        task: usize,
        outcome: Result<Preparation, String>,
    },
    Launched {
        task: usize,
        outcome: LaunchOutcome,
    },
    /// How what a running task has compares with its inputs.
    InputsCompared {
        task: usize,
        status: InputStatus,
    },
    /// The task must restart for files that it has been given. That counts as done only once the save that follows
    /// from this is durable.
    RestartRequired {
        task: usize,
        /// Even without a grant.
        at_once: bool,
    },
    /// All that a grant called for has been done for the task, or this is why it failed.
    InputsUpdated {
        task: usize,
        failure: Option<String>,
    },
    StopCommandEnded {
        task: usize,
        outcome: Result<(), String>,
    },
    /// A check has a new result.
    Checked {
        check: String,
        outcome: Result<(), String>,
    },
    /// A check has failed often enough for a restart.
    CheckExhausted {
        check: String,
        cause: String,
    },
    /// A service may be found at its new port.
    NewPortAnswers {
        service: String,
    },
    Prefetched(Prefetch),
    /// The ports of its services are open.
    Listening,
    /// The service network has let go of it.
    Drained,
    /// Ends the [`Call`](super::Call) that was under way.
    Answered(Result<(), CallError>),
    Requested(Request),
    /// Its files fill the node's disk.
    Evicted {
        cause: String,
    },
    /// The runner, an operation or the carrying out of an action has panicked, and a call may never be answered.
    /// `launching` are the tasks whose launches will still be.
    Panicked {
        launching: Vec<usize>,
    },
}

impl Event {
    /// Whether a queue need not keep this once `newer` has come from the same sender.
    pub fn is_superseded_by(&self, newer: &Self) -> bool {
        matches!(
            (self, newer),
            (Self::Progress { .. }, Self::Progress { .. })
                | (Self::InputsCompared { .. }, Self::InputsCompared { .. })
                | (Self::Checked { .. }, Self::Checked { .. })
                | (Self::CheckExhausted { .. }, Self::CheckExhausted { .. })
                | (Self::Prefetched(_), Self::Prefetched(_))
                | (Self::Evicted { .. }, Self::Evicted { .. })
        )
    }
}

/// What the record keeps of a preparation. The environment, which may have secrets, goes straight to the launch.
#[derive(Debug, Default)]
pub struct Preparation {
    /// The secrets and config maps that the task is given, if those are the latest.
    pub seen: Option<Vec<Input>>,
    /// With its digest, or empty.
    pub image: String,
}

#[derive(Debug)]
pub enum LaunchOutcome {
    Started {
        attempt: Attempt,
        runtime_id: Option<String>,
    },
    Failed(String),
    /// It was called off or ran out of time, and nothing of it runs.
    GivenUp,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CallError {
    /// The driver is away. The call may or may not have been carried out, and can be repeated.
    #[error("{0}")]
    Unavailable(String),
    #[error("the task is not running")]
    NotRunning,
    #[error("{0}")]
    Failed(String),
}

/// What a user asks of the allocation.
#[derive(Debug)]
pub struct Request {
    pub id: RequestId,
    /// None for the main tasks and sidecars.
    pub task: Option<String>,
    pub order: Order,
}

/// Chosen by the sender, to match the answer with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    /// Only name the attempts that run.
    Find,
    /// With the stop sequence. The restart policy does not count it.
    Restart,
    Signal(Signal),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum OrderError {
    #[error("the allocation has no task {0:?}")]
    UnknownTask(String),
    #[error("the task {0} is not running")]
    TaskNotRunning(String),
    #[error("none of the allocation's main tasks is running")]
    NothingRunning,
    #[error("the allocation is stopping or has ended")]
    Ending,
    #[error(transparent)]
    Driver(#[from] CallError),
}
