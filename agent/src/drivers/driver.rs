//! What a driver must implement.

use std::future::ready;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::BoxFuture;
use orch_agent_core::Capabilities;
use orch_api::{DriverName, Group, NodeProblem, Uid};
use orch_network::Namespace;
use orch_supervisor::{Exit, LogSpec, Signal, StopPolicy, Task, TaskId};

use super::attempt::{AllocationLabels, AttemptInfo, TaskHandle, Wake};
use super::error::Call;
use super::exec::{Exec, ExecOptions};
use super::fingerprint::{Fingerprint, Presence};
use super::images::ImageStore;
use super::launch::Launch;
use super::setup::{OpenError, Setup, Shared};
use super::usage::{Usage, WrittenBytes};
use super::users::Owner;

/// What holds for a driver even on a node where it is switched off, and how to open it.
pub(super) struct Registration {
    pub name: DriverName,
    /// Its name in a sentence.
    pub title: &'static str,
    pub capabilities: Capabilities,
    /// Whether a mount that the agent makes in a task's folders reaches the task.
    pub sees_agent_mounts: fn() -> bool,
    /// Adds to a handle what only this driver needs in order to take the attempt back.
    pub complete_handle: fn(&mut TaskHandle, &Group, LogSpec),
    pub open: for<'a> fn(&'a Setup<'a>, &'a Shared) -> Opening<'a>,
}

/// Gives None if the agent's flags switch the driver off.
pub(super) type Opening<'a> = BoxFuture<'a, Result<Option<Opened>, OpenError>>;

pub(super) struct Opened {
    pub driver: Box<dyn Driver>,
    /// The attempts that earlier runs of the agent have left.
    pub found: Vec<Task>,
}

pub(super) type Waker<'a> = &'a (dyn Fn(Wake) + Sync);

/// A way to run tasks.
///
/// An attempt of a task is started, perhaps stopped, ends, and is forgotten once its exit is stored. It outlives the
/// agent, and each call can be repeated. Its output goes through a `LogRelay` or the supervisor, where `logs` finds it.
pub(super) trait Driver: Send + Sync {
    /// Starting the same attempt again starts nothing, so a call whose outcome is unknown can be repeated.
    fn start<'a>(&'a self, launch: &'a Launch<'a>) -> Call<'a, Task>;

    /// Whether calls about the attempt are for this driver, also while what runs it is away.
    fn owns(&self, id: &TaskId) -> bool;

    /// How an attempt that was started has ended, if it has. By then nothing of it runs, and its output is in the log.
    fn exit_of(&self, id: &TaskId) -> Option<Exit>;

    /// Wakes each allocation whose attempt ends. It is called once, and never returns.
    fn follow<'a>(&'a self, wake: Waker<'a>) -> BoxFuture<'a, ()>;

    /// Begins to stop it and returns. Stopping again sends no second signal, and can only bring the kill forward.
    fn stop<'a>(&'a self, id: &'a TaskId, policy: StopPolicy) -> Call<'a, ()>;

    /// Signals its main process alone.
    fn signal<'a>(&'a self, id: &'a TaskId, signal: Signal) -> Call<'a, ()>;

    fn exec<'a>(&'a self, id: &'a TaskId, options: ExecOptions) -> Call<'a, Exec>;

    fn usage<'a>(&'a self, id: &'a TaskId) -> Call<'a, Usage>;

    /// The exit has been stored. If this fails, the driver clears away what is left later.
    fn forget<'a>(&'a self, id: &'a TaskId) -> Call<'a, ()>;

    /// Frees what was made for the allocation as a whole. It may have had no task of this driver.
    fn release(&self, allocation: Uid) -> Call<'_, ()>;

    /// Ends every task, allowing none more than `grace`.
    fn shut_down(&self, grace: Duration) -> Call<'_, ()>;

    fn presence(&self) -> Presence {
        Presence::Present
    }

    /// Adds the features that the driver gives the node.
    fn fingerprint(&self, _fingerprint: &mut Fingerprint) {}

    /// Why the node's status should say that this driver is sick.
    fn problem(&self) -> Option<NodeProblem> {
        None
    }

    /// Whether it can give a task the mounts that its job asks for.
    fn can_mount(&self) -> bool {
        true
    }

    /// Who should own the files that the agent writes for the task, given the allocation's own uid if it has one. None
    /// leaves them the agent's.
    fn file_owner<'a>(&'a self, _task: &'a orch_api::Task, _allocation_user: Option<u32>) -> Call<'a, Option<Owner>> {
        Box::pin(ready(Ok(None)))
    }

    /// Returns once a start is likely to be answered. For a driver that cannot undo one.
    fn await_ready(&self) -> Call<'_, ()> {
        Box::pin(ready(Ok(())))
    }

    /// Removes what has become of a start that was left unanswered. If it cannot, [`Self::release`] does.
    fn undo_start<'a>(&'a self, _id: &'a TaskId) -> Call<'a, ()> {
        Box::pin(ready(Ok(())))
    }

    fn inspect(&self, _id: &TaskId) -> AttemptInfo {
        AttemptInfo::default()
    }

    /// For an allocation that was found without a record, of which `attempt` may be another driver's.
    fn labels(&self, _allocation: Uid, _attempt: &Task) -> Option<AllocationLabels> {
        None
    }

    /// For a runtime that may answer only after the agent has started: all its attempts, once it has.
    fn late_attempts(&self) -> BoxFuture<'_, Vec<Task>> {
        Box::pin(ready(Vec::new()))
    }

    fn images(&self) -> Option<&dyn ImageStore> {
        None
    }

    /// Where it keeps data outside the agent's folder, once that is known.
    fn storage_folder(&self) -> Option<PathBuf> {
        None
    }

    /// What tasks have written there.
    fn written_bytes(&self) -> BoxFuture<'_, Vec<WrittenBytes>> {
        Box::pin(ready(Vec::new()))
    }

    /// Why it cannot put this allocation's tasks at an address on the service network.
    fn network_obstacle(&self, _allocation: Uid) -> Call<'_, Option<&'static str>> {
        Box::pin(ready(Ok(None)))
    }

    /// For a runtime that cannot start a task in a namespace that it is given: one that it can start them in.
    fn provide_network<'a>(&'a self, _launch: &'a Launch<'a>) -> Call<'a, Option<Namespace>> {
        Box::pin(ready(Ok(None)))
    }

    /// Where to publish a port so that it is reached at the node's advertised address.
    fn address_for_ports(&self, advertised: IpAddr) -> BoxFuture<'_, IpAddr> {
        Box::pin(ready(advertised))
    }

    /// Whether it may be the address of a task with a network of its own.
    fn is_task_address(&self, _address: IpAddr) -> bool {
        false
    }
}
