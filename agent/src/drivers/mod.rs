//! The ways to run a task, as a process or as a container, behind one trait and one facade.
//!
//! An attempt of a task is started, perhaps stopped, ends, and is forgotten once its exit is stored. It outlives the
//! agent, and each call can be repeated.

mod docker;
mod error;
mod exec;
mod launch;
mod mounts;
mod node_usage;
mod process;
mod silence;
mod users;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use orch_api::{Bytes, NodeProblem, Uid};
use orch_supervisor::{Exit, Exits, Lifetime, Limits, Signal, StopPolicy, Task, TaskId};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::docker::DockerDriver;
pub(crate) use self::docker::shares_network;
pub(crate) use self::error::DriverError;
pub(crate) use self::exec::{Exec, ExecOptions, Output, Terminal};
pub(crate) use self::launch::{
    Credentials, Launch, Listing, Mount, MountSource, PortMap, allocation_of, task_id, task_of,
};
use self::process::ProcessDriver;
pub(crate) use self::users::NUMBERS as ALLOCATION_NUMBERS;
use self::users::Users;
use crate::AgentError;
use crate::folders::{Folders, TaskFolders};
use crate::host::Host;
use crate::ledger::{Assignment, Ledger};
use crate::machine::Machine;
use crate::roll;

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

/// What the drivers can do on this machine.
pub(crate) struct Fingerprint {
    pub isolation: &'static str,
    pub process_mounts: bool,
    /// None while an engine may yet answer.
    pub docker: Option<bool>,
}

/// What is left of the agent's earlier runs, besides what the drivers keep themselves.
#[derive(Clone, Copy)]
pub(crate) struct Earlier<'a> {
    /// Whether any allocation is stored.
    pub has_records: bool,
    pub roll: &'a [roll::Entry],
}

pub(crate) struct Drivers {
    process: ProcessDriver,
    docker: Option<Arc<DockerDriver>>,
    ended_containers: tokio::sync::Mutex<mpsc::UnboundedReceiver<Uid>>,
    host: Host,
    allocations: PathBuf,
    /// Cancelled by a panic in the drivers' own work, too.
    pub closed: CancellationToken,
    _closing: DropGuard,
}

fn limits(task: &orch_api::Task, host: &Host) -> Limits {
    let memory = task.resources.memory_max.unwrap_or(task.resources.memory);
    Limits { cpu_millis: task.resources.cpu.0, memory_bytes: memory.0, pids: host.max_task_pids }
}

fn short_hash(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    digest.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn allocation_folder(folders: &TaskFolders) -> &Path {
    folders.shared.parent().unwrap_or(&folders.shared)
}

impl Drivers {
    /// Also returns the attempts that earlier runs left, and the exits to pass to [`Self::follow`].
    pub(crate) async fn connect(
        machine: &Machine,
        folders: &Folders,
        lifetime: Lifetime,
        earlier: Earlier<'_>,
    ) -> Result<(Self, Vec<Task>, Exits), AgentError> {
        let (host, root, allocations) = (&machine.host, folders.root(), folders.allocations());
        let unusable = |source| AgentError::Folder { path: root.into(), source };
        let has_users = rustix::process::geteuid().is_root() && !host.share_user;
        let users = has_users.then(|| Users::open(&allocations)).transpose().map_err(AgentError::Users)?;
        let (process, mut found, exits) =
            ProcessDriver::connect(folders.supervisor(), host.clone(), users, lifetime, earlier).await?;
        let ((ended, ended_containers), closed) = (mpsc::unbounded_channel(), CancellationToken::new());
        let mut drivers = Self {
            process,
            docker: None,
            ended_containers: ended_containers.into(),
            host: host.clone(),
            allocations,
            closed: closed.clone(),
            _closing: closed.clone().drop_guard(),
        };
        if let Some(socket) = &host.docker {
            let (docker, containers) =
                DockerDriver::open(socket, machine, root, earlier, ended, closed).await.map_err(unusable)?;
            drivers.docker = Some(docker);
            found.extend(containers);
        }
        Ok((drivers, found, exits))
    }

    /// Every container, once Docker has answered. That may be some that [`Self::connect`] did not know of.
    pub(crate) async fn surveyed_containers(&self) -> Vec<Task> {
        let Some(docker) = &self.docker else { return Vec::new() };
        docker.surveyed().await;
        docker.tasks()
    }

    /// What an attempt itself shows of its allocation: a container in its labels, and a process in its variables.
    pub(crate) fn guess_assignment(&self, allocation: Uid, attempt: &Task) -> Assignment {
        self.docker.as_ref().and_then(|docker| docker.labelled(allocation)).unwrap_or_else(|| {
            let environment = std::fs::read(format!("/proc/{}/environ", attempt.pid)).unwrap_or_default();
            let environment = String::from_utf8_lossy(if attempt.exit.is_none() { &environment } else { &[] });
            Assignment::guessed(allocation, Uid::default(), |what| {
                let prefix = format!("ORCH_{}=", what.to_uppercase());
                environment.split('\0').find_map(|variable| variable.strip_prefix(&prefix)).unwrap_or_default().into()
            })
        })
    }

    /// An attempt that was found, as it is now, and how it was to be stopped if its driver knows that.
    pub(crate) fn review(&self, attempt: &Task) -> (Task, Option<StopPolicy>) {
        match self.docker.as_ref().and_then(|docker| docker.task(&attempt.id)) {
            Some((task, stop)) => (task, Some(stop)),
            None => (Task { exit: self.exit_of(&attempt.id), ..attempt.clone() }, self.process.abandoned(&attempt.id)),
        }
    }

    /// Whether it is a process that the supervisor does not have. It can be stopped, but its output and exit code are
    /// lost, and no command can be run beside it.
    pub(crate) fn is_abandoned(&self, id: &TaskId) -> bool {
        self.process.abandoned(id).is_some()
    }

    /// Wakes each allocation whose task ends. Never returns.
    pub(crate) async fn follow(&self, exits: Exits, ledger: &Ledger) {
        let containers = async {
            let mut ended = self.ended_containers.lock().await;
            while let Some(allocation) = ended.recv().await {
                ledger.book().wake(allocation);
            }
        };
        tokio::join!(self.process.follow(exits, ledger), containers);
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let docker = *self.fingerprint_changes().borrow();
        Fingerprint { isolation: self.process.isolation(), process_mounts: self.process.can_mount, docker }
    }

    /// One for each driver that does not answer.
    pub(crate) fn problems(&self) -> impl Iterator<Item = NodeProblem> + use<> {
        let is_docker_silent = self.docker.as_ref().is_some_and(|docker| docker.is_silent());
        let all = [
            (self.process.is_silent(), NodeProblem::SUPERVISOR_SILENT, "its supervisor does not answer", "process"),
            (is_docker_silent, NodeProblem::DOCKER_SILENT, "its Docker engine does not answer", "docker"),
        ];
        let silent = all.into_iter().filter(|(is_silent, ..)| *is_silent);
        silent.map(|(_, reason, message, driver)| NodeProblem::new(reason, message).of_driver(driver))
    }

    /// Returns at once for a container.
    pub(crate) async fn await_supervisor(&self, task: &orch_api::Task) -> Result<(), DriverError> {
        if task.is_container() { Ok(()) } else { self.process.ping().await }
    }

    /// Where Docker keeps its images and containers, if it has said.
    pub(crate) fn docker_folder(&self) -> Option<PathBuf> {
        self.docker.as_ref()?.folder()
    }

    /// How much each allocation's containers have written outside their mounts.
    pub(crate) async fn container_bytes(&self) -> Vec<(Uid, u64)> {
        let Some(docker) = &self.docker else { return Vec::new() };
        docker.written_bytes().await.unwrap_or_default()
    }

    /// Removes the images that this agent pulled, and that no container has used for `unused_for`, but for `wanted`.
    pub(crate) async fn remove_unused_images(
        &self,
        wanted: &[String],
        unused_for: Duration,
    ) -> Result<(), DriverError> {
        let Some(docker) = &self.docker else { return Ok(()) };
        Box::pin(docker.remove_unused_images(wanted, unused_for)).await
    }

    /// The signal that a container's image asks to be stopped with, or that its job did when it started.
    pub(crate) fn stop_signal_of(&self, id: &TaskId) -> Option<Signal> {
        Some(self.docker.as_ref()?.task(id)?.1.signal)
    }

    /// Only Docker comes and goes.
    pub(crate) fn fingerprint_changes(&self) -> watch::Receiver<Option<bool>> {
        self.docker.as_ref().map_or_else(|| watch::channel(Some(false)).1, |docker| docker.presence())
    }

    fn docker(&self) -> Result<&Arc<DockerDriver>, DriverError> {
        match &self.docker {
            Some(docker) if *docker.presence().borrow() != Some(false) => Ok(docker),
            _ => Err(DriverError::Forbidden("this node has no Docker".into())),
        }
    }

    /// To the process driver, an attempt that nobody knows is one that was lost.
    fn driver_of(&self, id: &TaskId) -> &dyn Driver {
        match &self.docker {
            Some(docker) if docker.knows(id) => docker,
            _ => &self.process,
        }
    }

    /// Opens a task's folders, which must exist, to the task and to no other allocation. Call it before each start and
    /// before writing files for the task. None means that they stay the agent's own.
    pub(crate) async fn prepare(
        &self,
        namespace: &str,
        task: &orch_api::Task,
        folders: &TaskFolders,
    ) -> Result<Option<Owner>, DriverError> {
        self.host.permit(namespace, task).map_err(DriverError::Forbidden)?;
        let owner = if task.is_container() {
            self.process.claim(folders)?;
            // A name means something only within the image.
            let (user, group) = task.user.split_once(':').unwrap_or((&task.user, "0"));
            let owner = user.parse().ok().map(|uid| Owner { uid, gid: group.parse().unwrap_or(0) });
            owner.filter(|_| rustix::process::geteuid().is_root())
        } else {
            let identity = self.process.identity(task, folders).await?;
            identity.map(|identity| Owner { uid: identity.uid, gid: identity.gid })
        };
        if owner.is_some() || task.is_container() {
            users::open_folders(folders, task.is_container()).map_err(DriverError::system("open its folders to it"))?;
        }
        Ok(owner)
    }

    /// Gets the task's image as its pull policy says, with a few retries; for a process it does nothing. A copy that is
    /// private to other namespaces counts as none. `progress` gets a line for people, at most every few seconds, and
    /// none if there is nothing to pull. Safe to cancel.
    pub(crate) async fn pull(
        &self,
        namespace: &str,
        task: &orch_api::Task,
        credentials: Option<&Credentials>,
        progress: &(dyn Fn(String) + Send + Sync),
    ) -> Result<(), DriverError> {
        if !task.is_container() {
            return Ok(());
        }
        Box::pin(self.docker()?.pull(namespace, task, credentials, progress)).await
    }

    /// The digests under which the node's copy of an image came from that repository. None if the namespace has no copy.
    pub(crate) async fn digests_of(&self, namespace: &str, image: &str) -> Result<Option<Vec<String>>, DriverError> {
        self.docker()?.digests_of(namespace, image).await
    }

    pub(crate) async fn ask_registry(&self, image: &str, credentials: Option<&Credentials>) -> Listing {
        match self.docker() {
            Ok(docker) => Box::pin(docker.listing(image, credentials)).await,
            Err(_) => Listing::NoAnswer,
        }
    }

    /// Takes the tasks that have run here, each with its namespace, to tell whose their images are after an upgrade.
    pub(crate) fn inherit_images<'a>(&self, tasks: impl Iterator<Item = (&'a str, &'a orch_api::Task)>) {
        if let Some(docker) = &self.docker {
            docker.inherit_images(tasks);
        }
    }

    /// Where to publish a container's port that names no network.
    pub(crate) async fn address_for_ports(&self, advertised: IpAddr) -> IpAddr {
        match (self.host.publish_on, &self.docker) {
            (None, Some(docker)) => docker.address_behind(advertised).await,
            (chosen, _) => chosen.unwrap_or(advertised),
        }
    }

    pub(crate) fn is_container_address(&self, address: IpAddr) -> bool {
        self.docker.as_ref().is_some_and(|docker| docker.is_on_bridge(address))
    }

    /// Whether one allocation's processes cannot read another's.
    pub(crate) fn keep_tasks_apart(&self) -> bool {
        self.process.users.is_some()
    }

    /// Starting the same attempt again starts nothing, so a call whose outcome is unknown can be repeated.
    /// The group's shared network is made with its first container.
    pub(crate) async fn start(&self, launch: &Launch<'_>) -> Result<Task, DriverError> {
        self.host.permit(&launch.key.namespace, launch.task).map_err(DriverError::Forbidden)?;
        let driver: &dyn Driver = if launch.task.is_container() { self.docker()? } else { &self.process };
        driver.start(launch).await
    }

    /// Removes what Docker has made of a start that was left unanswered. If it cannot, [`Self::release`] does.
    pub(crate) async fn undo_start(&self, id: &TaskId) {
        if let Some(docker) = &self.docker
            && let Err(error) = docker.undo_start(id).await
        {
            tracing::debug!(%id, %error, "cannot undo a start");
        }
    }

    /// The id of the attempt's container, from its start until it is forgotten.
    pub(crate) fn container_of(&self, id: &TaskId) -> Option<String> {
        self.docker.as_ref()?.container_of(id)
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
        node_usage::read().map_err(DriverError::system("measure the machine"))
    }

    /// All that the machine has, and what is available of it.
    pub(crate) fn node_memory(&self) -> std::io::Result<(Bytes, Bytes)> {
        node_usage::memory()
    }

    /// Call this only once the exit is stored. If it fails, what is left is cleared away later.
    pub(crate) async fn forget(&self, id: &TaskId) {
        if let Err(error) = self.driver_of(id).forget(id).await {
            tracing::debug!(%id, %error, "cannot clear away an ended task");
        }
    }

    /// Frees the allocation's network, ports, shared memory and user. Call it when its last task has ended, before its finish is
    /// reported, and again before its folder is removed. It copes with a setup that never ran.
    pub(crate) async fn release(&self, allocation: Uid) -> Result<(), DriverError> {
        if let Some(docker) = &self.docker {
            Box::pin(docker.release(allocation)).await?;
        }
        let folder = self.allocations.join(allocation.to_string());
        self.process.release(allocation, folder.clone()).await;
        let released = self.process.users.as_ref().map_or(Ok(()), |users| users.release(&folder));
        released.map_err(DriverError::system("free the allocation's user"))
    }

    /// Ends every task, allowing none more than `grace`.
    pub(crate) async fn shut_down(&self, grace: Duration) -> Result<(), DriverError> {
        let containers =
            futures::future::OptionFuture::from(self.docker.as_ref().map(|docker| docker.shut_down(grace)));
        let (processes, containers) = tokio::join!(self.process.shut_down(grace), containers);
        processes.and(containers.unwrap_or(Ok(())))
    }
}
