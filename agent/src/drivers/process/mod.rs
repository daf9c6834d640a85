//! Runs a task as a process of the node, through the supervisor.

mod link;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use orch_supervisor::{Exit, Exits, Launcher, Lifetime, Signal, StopPolicy, Task, TaskId, TaskSpec};

use self::link::Processes;
use super::{Call, Driver, DriverError, Exec, ExecOptions, Launch, Usage};
use crate::AgentError;
use crate::ledger::Ledger;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub(super) struct ProcessDriver {
    processes: Processes,
}

impl ProcessDriver {
    pub(super) async fn connect(folder: PathBuf, lifetime: Lifetime) -> Result<(Self, Vec<Task>, Exits), AgentError> {
        let program = std::env::current_exe().map_err(AgentError::OwnProgram)?;
        let launcher = Launcher { program, arguments: vec!["supervisor".into()] };
        let (processes, found, exits) = Processes::connect(folder, launcher, lifetime).await?;
        Ok((Self { processes }, found, exits))
    }

    pub(super) async fn follow(&self, exits: Exits, ledger: &Ledger) {
        self.processes.follow(exits, ledger).await;
    }
}

impl Driver for ProcessDriver {
    fn start<'a>(&'a self, launch: &'a Launch<'a>) -> Call<'a, Task> {
        let home = launch.folders.own.to_string_lossy().into_owned();
        let mut environment = BTreeMap::from([("PATH".into(), PATH.into()), ("HOME".into(), home)]);
        environment.extend(launch.environment.clone());
        let spec = TaskSpec {
            id: launch.id(),
            attempt: launch.attempt,
            command: launch.command.iter().chain(&launch.args).cloned().collect(),
            environment,
            working_directory: launch.folders.own.join(&launch.working_dir),
            logs: launch.logs.clone(),
            stop: launch.stop,
        };
        Box::pin(async { Ok(self.processes.start(spec).await?) })
    }

    fn exit_of(&self, id: &TaskId) -> Option<Exit> {
        self.processes.exit_of(id)
    }

    fn stop<'a>(&'a self, id: &'a TaskId, policy: StopPolicy) -> Call<'a, ()> {
        Box::pin(async move { Ok(self.processes.supervisor().stop(id, policy).await?) })
    }

    fn signal<'a>(&'a self, id: &'a TaskId, signal: Signal) -> Call<'a, ()> {
        Box::pin(async move { Ok(self.processes.supervisor().signal(id, signal).await?) })
    }

    fn exec<'a>(&'a self, _id: &'a TaskId, _options: ExecOptions) -> Call<'a, Exec> {
        Box::pin(async { Err(DriverError::Failed("this agent cannot run a command in a process task".into())) })
    }

    fn usage<'a>(&'a self, _id: &'a TaskId) -> Call<'a, Usage> {
        Box::pin(async { Err(DriverError::Failed("this agent cannot measure usage".into())) })
    }

    fn forget<'a>(&'a self, id: &'a TaskId) -> Call<'a, ()> {
        Box::pin(async { Ok(self.processes.forget(id).await?) })
    }

    fn shut_down(&self, grace: Duration) -> Call<'_, ()> {
        Box::pin(async move { Ok(self.processes.supervisor().shutdown(grace).await?) })
    }
}
