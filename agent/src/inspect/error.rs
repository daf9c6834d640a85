use std::io;
use std::path::PathBuf;

use orch_supervisor::LogError;

use crate::state::StateError;

#[derive(Debug, thiserror::Error)]
pub enum InspectError {
    #[error("cannot ask the agent in {}", path.display())]
    Agent { path: PathBuf, source: io::Error },
    #[error("cannot read an agent's state in {}", path.display())]
    State { path: PathBuf, source: StateError },
    #[error("this node has no job or allocation {0:?}; `orch agent ps --all` lists what it has")]
    Unknown(String),
    #[error("name one of these allocations: {}", .0.join(", "))]
    WhichAllocation(Vec<String>),
    #[error("the allocation has no tasks yet")]
    NoTasks,
    #[error("choose a task with --task: {}", .0.join(", "))]
    WhichTask(Vec<String>),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error("cannot write the output")]
    Output(#[from] io::Error),
}
