//! The calls that the rest of the agent makes. Where one says nothing, [`Driver`] has its promises.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::stream::{FuturesUnordered, Stream};
use orch_api::{AgentInfo, DriverName, Group, NodeProblem, Uid};
use orch_network::Namespace;
use orch_supervisor::{Exit, Outcome, Signal, StopPolicy, Task, TaskId};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::opened::OpenDrivers;
use crate::drivers::attempt::{AllocationLabels, AttemptInfo};
use crate::drivers::driver::{Driver, Waker};
use crate::drivers::fingerprint::{Fingerprint, Presence, Storage};
use crate::drivers::setup::{OpenError, Setup, Shared};
use crate::drivers::usage::{Usage, WrittenBytes};
use crate::drivers::users::{self, Access, Owner, Users};
use crate::drivers::{DriverError, Exec, ExecOptions, Launch, REGISTERED};
use crate::folders::TaskFolders;
use crate::host::Host;
use crate::network::Network;

pub(crate) struct Drivers {
    pub(super) drivers: OpenDrivers,
    shared: Shared,
    host: Host,
    network: Arc<Network>,
    allocations: PathBuf,
    /// Cancelled by a panic in the drivers' own work, too.
    pub closed: CancellationToken,
    _closing: DropGuard,
}

/// About the node.
impl Drivers {
    /// Also returns the attempts that earlier runs left.
    pub(crate) async fn connect(setup: &Setup<'_>) -> Result<(Self, Vec<Task>), OpenError> {
        let allocations = setup.folders.allocations();
        let has_users = rustix::process::geteuid().is_root() && !setup.host.share_user;
        let users = if has_users {
            Some(Arc::new(Users::open(&allocations).map_err(OpenError::Users)?))
        } else {
            None
        };
        let closed = CancellationToken::new();
        let _closing = closed.clone().drop_guard();
        let shared = Shared {
            users,
            fingerprint_changes: watch::Sender::default(),
            closed: closed.clone(),
        };
        let mut drivers = OpenDrivers::default();
        let mut found = Vec::new();
        for registration in REGISTERED {
            if let Some(opened) = (registration.open)(setup, &shared).await? {
                drivers.add(registration, opened.driver);
                found.extend(opened.found);
            }
        }
        Ok((
            Self {
                drivers,
                shared,
                host: setup.host.clone(),
                network: setup.network.clone(),
                allocations,
                closed,
                _closing,
            },
            found,
        ))
    }

    pub(crate) async fn follow(&self, wake: Waker<'_>) {
        join_all(self.drivers.all().map(|driver| driver.follow(wake))).await;
    }

    /// One list for each driver, as it answers. It may have attempts that [`Self::connect`] did not know of.
    pub(crate) fn late_attempts(&self) -> impl Stream<Item = Vec<Task>> + Unpin {
        self.drivers
            .all()
            .map(Driver::late_attempts)
            .collect::<FuturesUnordered<_>>()
    }

    /// `shown` is the Node's `status.drivers`: an agent that starts while a runtime is briefly away keeps what it said.
    pub(crate) fn fingerprint(&self, shown: &[String]) -> Fingerprint {
        let mut fingerprint = Fingerprint::default();
        for (registration, driver) in self.drivers.registered() {
            let name = registration.name.as_str();
            let is_listed = match driver.presence() {
                Presence::Present => true,
                Presence::Absent => false,
                Presence::Unknown => shown.iter().any(|shown| shown == name),
            };
            if is_listed {
                fingerprint.drivers.push(name);
            }
            driver.fingerprint(&mut fingerprint);
        }
        match self.network.obstacle() {
            None => fingerprint.features.push(AgentInfo::SERVICE_NETWORK),
            Some(obstacle) => {
                fingerprint
                    .features
                    .retain(|feature| *feature != AgentInfo::PROCESS_NETWORK);
                fingerprint.network_obstacle = obstacle;
                let keeps_addresses = self.network.keeps_addresses();
                fingerprint
                    .features
                    .extend(keeps_addresses.then_some(AgentInfo::KEPT_ADDRESSES));
            }
        }
        fingerprint
    }

    pub(crate) fn fingerprint_changes(&self) -> watch::Receiver<()> {
        self.shared.fingerprint_changes.subscribe()
    }

    pub(crate) fn problems(&self) -> Vec<NodeProblem> {
        let all = self.drivers.registered();
        all.filter_map(|(registration, driver)| Some(driver.problem()?.of_driver(registration.name.as_str())))
            .collect()
    }

    pub(crate) fn storage(&self) -> Vec<Storage> {
        let all = self.drivers.registered().filter_map(|(registration, driver)| {
            Some(Storage {
                driver: registration.name,
                title: registration.title,
                folder: driver.storage_folder()?,
            })
        });
        all.collect()
    }

    pub(crate) async fn written_bytes(&self) -> Vec<WrittenBytes> {
        join_all(self.drivers.all().map(Driver::written_bytes)).await.concat()
    }

    pub(crate) fn is_task_address(&self, address: IpAddr) -> bool {
        self.network.is_task_address(address) || self.drivers.all().any(|driver| driver.is_task_address(address))
    }

    /// Whether one allocation's processes cannot read another's.
    pub(crate) fn keep_tasks_apart(&self) -> bool {
        self.shared.users.is_some()
    }

    pub(crate) async fn shut_down(&self, grace: Duration) -> Result<(), DriverError> {
        join_all(self.drivers.all().map(|driver| driver.shut_down(grace)))
            .await
            .into_iter()
            .collect()
    }
}

/// About a task that is to start.
impl Drivers {
    pub(crate) fn can_mount(&self, task: &orch_api::Task) -> bool {
        self.drivers.of_task(task).is_none_or(Driver::can_mount)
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
        let allocation_user = users::claim(self.shared.users.as_deref(), folders)?;
        let owner = match self.drivers.of_task(task) {
            Some(driver) => driver.file_owner(task, allocation_user).await?,
            None => None,
        };
        let access = if task.driver().isolates_files() {
            Access::Mounted
        } else {
            Access::Direct
        };
        if owner.is_some() || access == Access::Mounted {
            users::open_folders(folders, access).map_err(DriverError::system("open its folders to it"))?;
        }
        Ok(owner)
    }

    /// The allocation's own user, if the task runs as that on the machine.
    pub(crate) fn own_user(&self, task: &orch_api::Task, folders: &TaskFolders) -> Result<Option<u32>, DriverError> {
        let is_so = task.driver() == DriverName::Process && task.user.is_empty() && task.csi_plugin.is_none();
        users::claim(if is_so { self.shared.users.as_deref() } else { None }, folders)
    }

    /// Those of the tasks that are to be at the allocation's own address.
    fn at_own_address<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = &'a dyn Driver> {
        let has_task = |name| {
            group
                .tasks
                .iter()
                .any(|task| task.driver() == name && group.isolates_network_of(task))
        };
        let used = self
            .drivers
            .registered()
            .filter(move |(registration, _)| has_task(registration.name));
        used.map(|(_, driver)| driver)
    }

    pub(crate) async fn network_obstacle(&self, allocation: Uid, group: &Group) -> Result<Option<String>, DriverError> {
        for driver in self.at_own_address(group) {
            if let Some(obstacle) = driver.network_obstacle(allocation).await? {
                return Ok(Some(obstacle.into()));
            }
        }
        Ok(None)
    }

    /// The namespace that the group's tasks must share, if a driver has a say in that.
    pub(crate) async fn provide_network(&self, launch: &Launch<'_>) -> Result<Option<Namespace>, DriverError> {
        for driver in self.at_own_address(launch.group) {
            if let Some(namespace) = driver.provide_network(launch).await? {
                return Ok(Some(namespace));
            }
        }
        Ok(None)
    }

    /// Where to publish a port that names no network.
    pub(crate) async fn address_for_ports(&self, task: &orch_api::Task, advertised: IpAddr) -> IpAddr {
        match (self.host.publish_on, self.drivers.of_task(task)) {
            (None, Some(driver)) => driver.address_for_ports(advertised).await,
            (chosen, _) => chosen.unwrap_or(advertised),
        }
    }

    pub(crate) async fn await_ready(&self, task: &orch_api::Task) -> Result<(), DriverError> {
        let Some(driver) = self.drivers.of_task(task) else {
            return Ok(());
        };
        driver.await_ready().await
    }

    pub(crate) async fn start(&self, launch: &Launch<'_>) -> Result<Task, DriverError> {
        self.host
            .permit(&launch.key.namespace, launch.task)
            .map_err(DriverError::Forbidden)?;
        self.drivers.usable_for(launch.task)?.start(launch).await
    }
}

/// About attempts.
impl Drivers {
    pub(crate) async fn undo_start(&self, id: &TaskId) {
        if let Ok(driver) = self.drivers.of_attempt(id)
            && let Err(error) = driver.undo_start(id).await
        {
            tracing::debug!(%id, %error, "cannot undo a start");
        }
    }

    pub(crate) fn labels(&self, allocation: Uid, attempt: &Task) -> AllocationLabels {
        self.drivers
            .all()
            .rev()
            .find_map(|driver| driver.labels(allocation, attempt))
            .unwrap_or_default()
    }

    pub(crate) fn inspect(&self, id: &TaskId) -> AttemptInfo {
        self.drivers
            .of_attempt(id)
            .map(|driver| driver.inspect(id))
            .unwrap_or_default()
    }

    /// An attempt that was found, as it is now.
    pub(crate) fn refresh(&self, attempt: &Task) -> Task {
        self.inspect(&attempt.id).current.unwrap_or_else(|| Task {
            exit: self.exit_of(&attempt.id),
            ..attempt.clone()
        })
    }

    pub(crate) fn exit_of(&self, id: &TaskId) -> Option<Exit> {
        match self.drivers.of_attempt(id) {
            Ok(driver) => driver.exit_of(id),
            Err(_) => Some(Exit::new(Outcome::Lost, jiff::Timestamp::now())),
        }
    }

    pub(crate) async fn stop(&self, id: &TaskId, policy: StopPolicy) -> Result<(), DriverError> {
        self.drivers.of_attempt(id)?.stop(id, policy).await
    }

    pub(crate) async fn signal(&self, id: &TaskId, signal: Signal) -> Result<(), DriverError> {
        self.drivers.of_attempt(id)?.signal(id, signal).await
    }

    pub(crate) async fn exec(&self, id: &TaskId, options: ExecOptions) -> Result<Exec, DriverError> {
        self.drivers.of_attempt(id)?.exec(id, options).await
    }

    pub(crate) async fn usage(&self, id: &TaskId) -> Result<Usage, DriverError> {
        self.drivers.of_attempt(id)?.usage(id).await
    }

    /// Call this only once the exit is stored.
    pub(crate) async fn forget(&self, id: &TaskId) {
        if let Ok(driver) = self.drivers.of_attempt(id)
            && let Err(error) = driver.forget(id).await
        {
            tracing::debug!(%id, %error, "cannot clear away an ended task");
        }
    }

    /// Frees the allocation's network, ports, shared memory and user. Call it when its last task has ended, before its
    /// finish is reported, and again before its folder is removed. It copes with a setup that never ran.
    pub(crate) async fn release(&self, allocation: Uid) -> Result<(), DriverError> {
        for driver in self.drivers.all().rev() {
            driver.release(allocation).await?;
        }
        self.network.release(allocation).await;
        let Some(users) = &self.shared.users else { return Ok(()) };
        let folder = self.allocations.join(allocation.to_string());
        users
            .release(&folder)
            .map_err(DriverError::system("free the allocation's user"))
    }
}
