//! The ways to run a task, as a process or as a container, behind one trait and one facade.
//!
//! An attempt of a task is started, perhaps stopped, ends, and is forgotten once its exit is stored. It outlives the
//! agent, and each call can be repeated.
#![allow(dead_code, unused_imports)] // Until the allocations and the calls use all of it.

mod error;
mod exec;
mod launch;
mod process;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use orch_api::{Bytes, Uid};
use orch_supervisor::{Exit, Exits, Lifetime, Signal, StopPolicy, Task, TaskId};

pub(crate) use self::error::DriverError;
pub(crate) use self::exec::{Exec, ExecOptions, Output, Terminal};
pub(crate) use self::launch::{Credentials, Launch, Mount, MountSource, PortMap, task_id};
use self::process::ProcessDriver;
use crate::AgentError;
use crate::folders::{Folders, TaskFolders};
use crate::ledger::Ledger;
use crate::machine::Machine;

type Call<'a, T> = BoxFuture<'a, Result<T, DriverError>>;

/// See [`Drivers`] for what each call promises.
trait Driver: Send + Sync {
    fn start<'a>(&'a self, launch: &'a Launch<'a>) -> Call<'a, Task>;
    fn exit_of(&self, id: &TaskId) -> Option<Exit>;
    fn stop<'a>(&'a self, id: &'a TaskId, policy: StopPolicy) -> Call<'a, ()>;
    fn signal<'a>(&'a self, id: &'a TaskId, signal: Signal) -> Call<'a, ()>;
    fn exec<'a>(&'a self, id: &'a TaskId, options: ExecOptions) -> Call<'a, Exec>;
    fn usage<'a>(&'a self, id: &'a TaskId) -> Call<'a, Usage>;
    fn forget<'a>(&'a self, id: &'a TaskId) -> Call<'a, ()>;
    fn shut_down(&self, grace: Duration) -> Call<'_, ()>;
}

/// Who should own the files that the agent writes for a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    pub uid: u32,
    pub gid: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    /// In all so far. Two readings give a rate.
    pub cpu_time: Duration,
    /// Without the page cache that the kernel can take back.
    pub memory: Bytes,
}

pub(crate) struct Drivers {
    process: ProcessDriver,
}

impl Drivers {
    /// Also returns the attempts that earlier runs left, and the exits to pass to [`Self::follow`].
    pub(crate) async fn connect(
        _machine: &Machine,
        folders: &Folders,
        lifetime: Lifetime,
    ) -> Result<(Self, Vec<Task>, Exits), AgentError> {
        let (process, found, exits) = ProcessDriver::connect(folders.supervisor(), lifetime).await?;
        Ok((Self { process }, found, exits))
    }

    /// Wakes each allocation whose task ends. Never returns.
    pub(crate) async fn follow(&self, exits: Exits, ledger: &Ledger) {
        self.process.follow(exits, ledger).await;
    }

    fn driver_of(&self, _id: &TaskId) -> &dyn Driver {
        &self.process
    }

    /// Opens a task's folders, which must exist, to the task and to no other allocation. Call it before each start and
    /// before writing files for the task. None means that they stay the agent's own.
    pub(crate) async fn prepare(
        &self,
        _allocation: Uid,
        _task: &orch_api::Task,
        _folders: &TaskFolders,
    ) -> Result<Option<Owner>, DriverError> {
        Ok(None)
    }

    /// Gets the task's image as its pull policy says, with a few retries; for a process it does nothing. `progress`
    /// gets a line for people, at most every few seconds, and none if there is nothing to pull. Safe to cancel.
    pub(crate) async fn pull(
        &self,
        task: &orch_api::Task,
        _credentials: Option<&Credentials>,
        _progress: &(dyn Fn(String) + Send + Sync),
    ) -> Result<(), DriverError> {
        if task.is_container() { Err(DriverError::Forbidden("this node has no Docker".into())) } else { Ok(()) }
    }

    /// Starting the same attempt again starts nothing, so a call whose outcome is unknown can be repeated.
    /// The group's shared network is made with its first container.
    pub(crate) async fn start(&self, launch: &Launch<'_>) -> Result<Task, DriverError> {
        self.process.start(launch).await
    }

    /// The id of the attempt's container, from its start until it is forgotten.
    pub(crate) fn container_of(&self, _id: &TaskId) -> Option<String> {
        None
    }

    /// How an attempt that was started has ended, if it has. By then nothing of it runs, and its output is in the log.
    pub(crate) fn exit_of(&self, id: &TaskId) -> Option<Exit> {
        self.driver_of(id).exit_of(id)
    }

    /// Begins to stop it and returns. Stopping again sends no second signal, and can only bring the kill forward.
    pub(crate) async fn stop(&self, id: &TaskId, policy: StopPolicy) -> Result<(), DriverError> {
        self.driver_of(id).stop(id, policy).await
    }

    /// Signals its main process alone.
    pub(crate) async fn signal(&self, id: &TaskId, signal: Signal) -> Result<(), DriverError> {
        self.driver_of(id).signal(id, signal).await
    }

    pub(crate) async fn exec(&self, id: &TaskId, options: ExecOptions) -> Result<Exec, DriverError> {
        self.driver_of(id).exec(id, options).await
    }

    pub(crate) async fn usage(&self, id: &TaskId) -> Result<Usage, DriverError> {
        self.driver_of(id).usage(id).await
    }

    /// What the whole machine uses.
    pub(crate) fn node_usage(&self) -> Result<Usage, DriverError> {
        Err(DriverError::Failed("this agent cannot measure usage".into()))
    }

    /// Call this only once the exit is stored. If it fails, what is left is cleared away later.
    pub(crate) async fn forget(&self, id: &TaskId) {
        if let Err(error) = self.driver_of(id).forget(id).await {
            tracing::debug!(%id, %error, "cannot clear away an ended task");
        }
    }

    /// Frees the allocation's network, ports and user. Call it when its last task has ended, before its finish is
    /// reported, and again before its folder is removed. It copes with a setup that never ran.
    pub(crate) async fn release(&self, _allocation: Uid) -> Result<(), DriverError> {
        Ok(())
    }

    /// Ends every task, allowing none more than `grace`.
    pub(crate) async fn shut_down(&self, grace: Duration) -> Result<(), DriverError> {
        self.process.shut_down(grace).await
    }
}
