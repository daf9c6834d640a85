//! Runs a task as a process of the node, through the supervisor.

mod abandoned;
mod accounts;
mod exec;
mod link;
mod scratch;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use orch_api::{Bytes, Uid};
use orch_supervisor::{
    Abandoned, Confinement, Exit, Exits, Identity, Launcher, Lifetime, Signal, StopPolicy, Task, TaskId, TaskSpec, View,
};

use self::abandoned::{AbandonedTasks, LOOK_INTERVAL};
use self::link::Processes;
use super::launch::allocation_of;
use super::users::{self, Users};
use super::{Call, Driver, DriverError, Earlier, Exec, ExecOptions, Launch, Usage, allocation_folder, limits, mounts};
use crate::AgentError;
use crate::folders::TaskFolders;
use crate::host::Host;
use crate::ledger::Ledger;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub(super) struct ProcessDriver {
    processes: Processes,
    abandoned: Arc<AbandonedTasks>,
    /// The supervisor's.
    folder: PathBuf,
    host: Host,
    /// None if tasks run as the agent does.
    pub users: Option<Users>,
    pub can_mount: bool,
}

impl ProcessDriver {
    pub(super) async fn connect(
        folder: PathBuf,
        host: Host,
        users: Option<Users>,
        lifetime: Lifetime,
        earlier: Earlier<'_>,
    ) -> Result<(Self, Vec<Task>, Exits), AgentError> {
        let program = std::env::current_exe().map_err(AgentError::OwnProgram)?;
        let launcher = Launcher { program, arguments: vec!["supervisor".into()], socket: host.launcher.clone() };
        if let Some(socket) = host.launcher.as_ref().filter(|socket| !socket.exists()) {
            tracing::warn!("no launcher listens at {}, so a new supervisor is the agent's own child", socket.display());
        }
        // Orphans are ended in order to be started again, which takes their records.
        if !earlier.has_records {
            orch_supervisor::set_aside(&folder)
                .map_err(|source| AgentError::Folder { path: folder.clone(), source })?;
        }
        let (processes, mut found, exits) = Processes::connect(folder.clone(), launcher, lifetime).await?;
        let supervisor = processes.supervisor();
        let attempts = earlier.roll.iter().flat_map(|entry| &entry.attempts).filter(|one| one.container.is_none());
        let rolled = attempts.filter_map(|one| Some(Abandoned::new(one.task.clone(), one.stop, one.trace?)));
        let supervised: HashSet<_> = found.iter().map(|task| &task.id).collect();
        // A table comes first, as it may know how a task has ended.
        let all = Abandoned::find(&folder, supervisor.pid()).into_iter().chain(rolled);
        let abandoned = AbandonedTasks::new(all.filter(|one| !supervised.contains(&one.task.id)), supervisor.cgroups());
        match abandoned.list() {
            tasks if tasks.is_empty() => orch_supervisor::dismiss_predecessors(&folder, supervisor.pid()),
            tasks => found.extend(tasks),
        }
        let (abandoned, can_mount) = (Arc::new(abandoned), View::can_be_entered());
        Ok((Self { processes, abandoned, folder, host, users, can_mount }, found, exits))
    }

    pub(super) async fn follow(&self, exits: Exits, ledger: &Ledger) {
        let look = || {
            let (abandoned, supervisor) = (self.abandoned.clone(), self.processes.supervisor());
            tokio::task::spawn_blocking(move || abandoned.look(supervisor.cgroups()))
        };
        let looking = async {
            while let Ok(Some(ended)) = look().await {
                ended.iter().filter_map(allocation_of).for_each(|allocation| ledger.book().wake(allocation));
                tokio::time::sleep(LOOK_INTERVAL).await;
            }
        };
        tokio::join!(self.processes.follow(exits, ledger), self.processes.keep_asking(), looking);
    }

    pub(super) fn is_silent(&self) -> bool {
        self.processes.silence.is_too_long()
    }

    pub(super) async fn ping(&self) -> Result<(), DriverError> {
        Ok(self.processes.supervisor().ping().await?)
    }

    /// How the attempt was to be stopped, if it is one that the supervisor does not have.
    pub(super) fn abandoned(&self, id: &TaskId) -> Option<StopPolicy> {
        self.abandoned.get(id).map(|process| process.stop)
    }

    /// As the Node shows it.
    pub(super) fn isolation(&self) -> &'static str {
        match self.processes.supervisor().cgroups() {
            Some(hierarchy) if hierarchy.is_unified() => "cgroup2",
            Some(_) => "cgroup1",
            None => "processGroup",
        }
    }

    /// Whom the task runs as. None for the agent's own user.
    pub(super) async fn identity(
        &self,
        task: &orch_api::Task,
        folders: &TaskFolders,
    ) -> Result<Option<Identity>, DriverError> {
        let own = self.claim(folders)?;
        if task.csi_plugin.is_some() {
            return Ok(None);
        }
        if task.user.is_empty() {
            return Ok(own.map(|uid| Identity { uid, gid: uid, groups: Vec::new(), may_gain_privileges: false }));
        }
        let written = task.user.0.clone();
        let found = tokio::task::spawn_blocking(move || accounts::look_up(&written)).await;
        let mut identity = found.map_err(DriverError::system("look up its user"))?.map_err(DriverError::Failed)?;
        // That group opens the allocation's folder.
        identity.groups.extend(own);
        match rustix::process::geteuid().as_raw() {
            0 => Ok(Some(identity)),
            agent if agent == identity.uid => Ok(None),
            _ => Err(DriverError::Forbidden(format!("only a root agent can run a task as {}", task.user.0))),
        }
    }

    /// The allocation's own uid, if it is to have one.
    pub(super) fn claim(&self, folders: &TaskFolders) -> Result<Option<u32>, DriverError> {
        let claimed = self.users.as_ref().map(|users| users.claim(allocation_folder(folders)));
        claimed.transpose().map_err(DriverError::system("give the allocation a user"))
    }

    pub(super) async fn release(&self, allocation: Uid, folder: PathBuf) {
        if self.can_mount
            && let Ok(Err(error)) = tokio::task::spawn_blocking(move || scratch::free_memory(allocation, &folder)).await
        {
            tracing::warn!("cannot free the shared memory of the allocation {allocation}: {error}");
        }
    }

    async fn view(&self, launch: &Launch<'_>, identity: Option<&Identity>) -> Result<View, DriverError> {
        let passage = identity.and_then(|identity| users::passage(allocation_folder(&launch.folders), identity));
        if !self.can_mount && !launch.mounts.is_empty() {
            return Err(DriverError::Forbidden("mounts for a process need a root agent and Linux 5.12".into()));
        }
        if let Some(passage) = passage.as_ref().filter(|_| !self.can_mount) {
            let closed = passage.closed.display();
            return Err(DriverError::Forbidden(format!("its user may not enter {closed}, where the agent's data is")));
        }
        let mut binds = mounts::resolve(launch, &self.host, mounts::bind).await?;
        // What a plugin mounts must reach the node, so it gets no mount namespace that it has not asked for.
        if self.can_mount && !self.host.share_tmp && launch.task.csi_plugin.is_none() {
            let (uid, folder, asked) =
                (launch.allocation, allocation_folder(&launch.folders).to_owned(), binds.clone());
            let made = tokio::task::spawn_blocking(move || scratch::binds(uid, &folder, &asked)).await;
            binds.extend(made.unwrap_or_else(|error| Err(error.into())).map_err(DriverError::system("make its /tmp"))?);
        }
        // A mount within another comes after it.
        binds.sort_by(|first, second| first.target.cmp(&second.target));
        Ok(View { passage, binds })
    }

    async fn describe(&self, launch: &Launch<'_>) -> Result<TaskSpec, DriverError> {
        let home = launch.folders.own.to_string_lossy().into_owned();
        let mut environment = BTreeMap::from([("PATH".into(), PATH.into()), ("HOME".into(), home)]);
        environment.extend(launch.environment.clone());
        let identity = self.identity(launch.task, &launch.folders).await?;
        let view = self.view(launch, identity.as_ref()).await?;
        Ok(TaskSpec {
            id: launch.id(),
            attempt: launch.attempt,
            command: launch.command.iter().chain(&launch.args).cloned().collect(),
            environment,
            working_directory: launch.folders.own.join(&launch.working_dir),
            logs: launch.logs.clone(),
            stop: launch.stop,
            runs_to_completion: launch.runs_to_completion,
            confinement: Confinement { limits: Some(limits(launch.task, &self.host)), identity, view },
        })
    }
}

impl Driver for ProcessDriver {
    fn start<'a>(&'a self, launch: &'a Launch<'a>) -> Call<'a, Task> {
        Box::pin(async { Ok(self.processes.start(self.describe(launch).await?).await?) })
    }

    fn exit_of(&self, id: &TaskId) -> Option<Exit> {
        self.abandoned.get(id).map_or_else(|| self.processes.exit_of(id), |process| process.task.exit)
    }

    fn stop<'a>(&'a self, id: &'a TaskId, policy: StopPolicy) -> Call<'a, ()> {
        Box::pin(async move {
            match self.abandoned.stop(id, policy) {
                Some(()) => Ok(()),
                None => Ok(self.processes.supervisor().stop(id, policy).await?),
            }
        })
    }

    fn signal<'a>(&'a self, id: &'a TaskId, signal: Signal) -> Call<'a, ()> {
        Box::pin(async move {
            match self.abandoned.signal(id, signal) {
                Some(outcome) => outcome,
                None => Ok(self.processes.supervisor().signal(id, signal).await?),
            }
        })
    }

    fn exec<'a>(&'a self, id: &'a TaskId, options: ExecOptions) -> Call<'a, Exec> {
        Box::pin(async move {
            if self.abandoned(id).is_some() {
                return Err(DriverError::Unavailable("the task has lost its supervisor, and is yet to restart".into()));
            }
            let supervisor = self.processes.supervisor();
            let context = supervisor.describe(id).await?;
            let action = format!("run {:?}", options.command.first().map_or("", String::as_str));
            // Spawning waits for the child, which may wait for a lock on the cgroups or for a slow disk.
            let spawning = tokio::task::spawn_blocking(move || exec::spawn(&context, supervisor.cgroups(), &options));
            spawning.await.unwrap_or_else(|error| Err(error.into())).map_err(DriverError::system(action))
        })
    }

    fn usage<'a>(&'a self, id: &'a TaskId) -> Call<'a, Usage> {
        Box::pin(async {
            let supervisor = self.processes.supervisor();
            let measured = match supervisor.cgroups() {
                _ if self.exit_of(id).is_some() => return Err(DriverError::NotRunning),
                Some(hierarchy) => hierarchy.usage(id),
                None => {
                    let leader = supervisor.describe(id).await?.pid();
                    let reading = tokio::task::spawn_blocking(move || orch_supervisor::session_usage(leader));
                    reading.await.unwrap_or_else(|error| Err(error.into()))
                }
            };
            let usage = measured.map_err(DriverError::system("measure the task"))?;
            Ok(Usage { cpu_time: usage.cpu_time, memory: Bytes(usage.memory_bytes) })
        })
    }

    fn forget<'a>(&'a self, id: &'a TaskId) -> Call<'a, ()> {
        Box::pin(async {
            match self.abandoned.forget(id) {
                None => self.processes.forget(id).await?,
                Some(false) => {}
                Some(true) => {
                    let (folder, present) = (self.folder.clone(), self.processes.supervisor().pid());
                    let _ =
                        tokio::task::spawn_blocking(move || orch_supervisor::dismiss_predecessors(&folder, present))
                            .await;
                }
            }
            Ok(())
        })
    }

    fn shut_down(&self, grace: Duration) -> Call<'_, ()> {
        Box::pin(async move { Ok(self.processes.supervisor().shutdown(grace).await?) })
    }
}
