use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use orch_agent_core::Capabilities;
use orch_api::{AgentInfo, Bytes, DriverName, NodeProblem, ProblemReason, Uid};
use orch_supervisor::{Abandoned, Exit, Launcher, Signal, StopPolicy, Task, TaskId, View};
use tokio::task::spawn_blocking;

use super::abandoned::{AbandonedTasks, Forgotten, POLL_INTERVAL};
use super::link::Processes;
use super::spec::{self, Confiner};
use super::{exec, scratch};
use crate::drivers::attempt::AttemptInfo;
use crate::drivers::driver::{Driver, Opened, Registration, Waker};
use crate::drivers::error::Call;
use crate::drivers::setup::Shared;
use crate::drivers::{
    AllocationLabels, DriverError, Exec, ExecOptions, Fingerprint, Launch, OpenError, Owner, Setup, Usage, Wake,
    allocation_of,
};

pub(in crate::drivers) const REGISTRATION: Registration = Registration {
    name: DriverName::Process,
    title: "supervisor",
    capabilities: Capabilities {
        has_runtime_ids: false,
        can_undo_start: false,
    },
    sees_agent_mounts: || true,
    complete_handle: |_, _, _| {},
    open: |setup, shared| Box::pin(async { open(setup, shared).await.map(Some) }),
};

struct ProcessDriver {
    processes: Processes,
    abandoned: Arc<AbandonedTasks>,
    confiner: Confiner,
    supervisor_folder: PathBuf,
    allocations: PathBuf,
}

async fn open(setup: &Setup<'_>, shared: &Shared) -> Result<Opened, OpenError> {
    let folder = setup.folders.supervisor();
    let program = std::env::current_exe().map_err(OpenError::OwnProgram)?;
    let launcher = Launcher {
        program,
        arguments: vec!["supervisor".into()],
        socket: setup.host.launcher.clone(),
    };
    if let Some(socket) = launcher.socket.as_ref().filter(|socket| !socket.exists()) {
        tracing::warn!(
            "no launcher listens at {}, so a new supervisor is the agent's own child",
            socket.display()
        );
    }
    // Orphans are ended in order to be started again, which takes their records.
    if !setup.has_records {
        orch_supervisor::set_aside(&folder).map_err(|source| OpenError::Folder {
            path: folder.clone(),
            source,
        })?;
    }
    let (processes, mut found) = Processes::connect(folder.clone(), launcher, setup.lifetime).await?;
    let supervisor = processes.supervisor();
    let handles = setup.handles_of(DriverName::Process);
    let by_handle = handles.filter_map(|handle| Some(Abandoned::new(handle.task.clone(), handle.stop, handle.trace?)));
    let supervised: HashSet<_> = found.iter().map(|task| &task.id).collect();
    // A table comes first, as it may know how a task has ended.
    let all = Abandoned::find(&folder, supervisor.pid()).into_iter().chain(by_handle);
    let abandoned = AbandonedTasks::new(
        all.filter(|one| !supervised.contains(&one.task.id)),
        supervisor.cgroups(),
    );
    match abandoned.list() {
        tasks if tasks.is_empty() => orch_supervisor::dismiss_predecessors(&folder, supervisor.pid()),
        tasks => found.extend(tasks),
    }
    let driver = ProcessDriver {
        processes,
        abandoned: Arc::new(abandoned),
        confiner: Confiner {
            host: setup.host.clone(),
            users: shared.users.clone(),
            can_mount: View::can_be_entered(),
        },
        supervisor_folder: folder,
        allocations: setup.folders.allocations(),
    };
    Ok(Opened {
        driver: Box::new(driver),
        found,
    })
}

impl ProcessDriver {
    fn obstacle_to_networks(&self) -> Option<&'static str> {
        if !self.processes.supervisor().joins_networks() {
            return Some(
                "its supervisor is of 0.1.0, and cannot give a process an address; drain it and restart its agent",
            );
        }
        (!self.confiner.can_mount).then_some("giving a process its names takes a mount namespace, and Linux 5.12")
    }
    /// Until none is left.
    async fn follow_abandoned(&self, wake: Waker<'_>) {
        loop {
            let abandoned = self.abandoned.clone();
            let supervisor = self.processes.supervisor();
            let Ok(Some(ended)) = spawn_blocking(move || abandoned.poll(supervisor.cgroups())).await else {
                return;
            };
            for allocation in ended.iter().filter_map(allocation_of) {
                wake(Wake::Allocation(allocation));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

impl Driver for ProcessDriver {
    fn start<'a>(&'a self, launch: &'a Launch<'a>) -> Call<'a, Task> {
        Box::pin(async {
            let spec = self.confiner.describe(launch).await?;
            if !spec.sockets().is_empty() && !self.processes.supervisor().holds_sockets() {
                return Err(DriverError::Forbidden(
                    "the node's supervisor is of 0.1.0, and cannot hold a port's socket; drain the node and restart \
                     its agent"
                        .into(),
                ));
            }
            Ok(self.processes.start(spec).await?)
        })
    }

    /// The supervisor may have one whose start went unanswered, and one that it does not have is lost.
    fn owns(&self, _id: &TaskId) -> bool {
        true
    }

    fn follow<'a>(&'a self, wake: Waker<'a>) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            tokio::join!(
                self.processes.follow(wake),
                self.processes.keep_pinging(),
                self.follow_abandoned(wake)
            );
        })
    }

    fn exit_of(&self, id: &TaskId) -> Option<Exit> {
        self.abandoned
            .get(id)
            .map_or_else(|| self.processes.exit_of(id), |process| process.task.exit)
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
            if self.abandoned.get(id).is_some() {
                return Err(DriverError::Unavailable(
                    "the task has lost its supervisor, and is yet to restart".into(),
                ));
            }
            let supervisor = self.processes.supervisor();
            let context = supervisor.describe(id).await?;
            let action = format!("run {:?}", options.command.first().map_or("", String::as_str));
            // Spawning waits for the child, which may wait for a lock on the cgroups or for a slow disk.
            let spawning = spawn_blocking(move || exec::spawn(&context, supervisor.cgroups(), &options));
            spawning
                .await
                .unwrap_or_else(|error| Err(error.into()))
                .map_err(DriverError::system(action))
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
                    let reading = spawn_blocking(move || orch_supervisor::session_usage(leader));
                    reading.await.unwrap_or_else(|error| Err(error.into()))
                }
            };
            let usage = measured.map_err(DriverError::system("measure the task"))?;
            Ok(Usage {
                cpu_time: usage.cpu_time,
                memory: Bytes(usage.memory_bytes),
            })
        })
    }

    fn forget<'a>(&'a self, id: &'a TaskId) -> Call<'a, ()> {
        Box::pin(async {
            match self.abandoned.forget(id) {
                Forgotten::Unknown => self.processes.forget(id).await?,
                Forgotten::OthersRemain => {}
                Forgotten::WasLast => {
                    let folder = self.supervisor_folder.clone();
                    let present = self.processes.supervisor().pid();
                    let _ = spawn_blocking(move || orch_supervisor::dismiss_predecessors(&folder, present)).await;
                }
            }
            Ok(())
        })
    }

    fn shut_down(&self, grace: Duration) -> Call<'_, ()> {
        Box::pin(async move { Ok(self.processes.supervisor().shutdown(grace).await?) })
    }

    fn release(&self, allocation: Uid) -> Call<'_, ()> {
        Box::pin(async move {
            let folder = self.allocations.join(allocation.to_string());
            if self.confiner.can_mount
                && let Ok(Err(error)) = spawn_blocking(move || scratch::free_memory(allocation, &folder)).await
            {
                tracing::warn!("cannot free the shared memory of the allocation {allocation}: {error}");
            }
            Ok(())
        })
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.isolation = match self.processes.supervisor().cgroups() {
            Some(hierarchy) if hierarchy.is_unified() => "cgroup2",
            Some(_) => "cgroup1",
            None => "processGroup",
        };
        if self.confiner.can_mount {
            fingerprint.features.push(AgentInfo::PROCESS_MOUNTS);
        }
        match self.obstacle_to_networks() {
            None => fingerprint.features.push(AgentInfo::PROCESS_NETWORK),
            Some(obstacle) => fingerprint.network_obstacle = obstacle.into(),
        }
    }

    fn network_obstacle(&self, _allocation: Uid) -> Call<'_, Option<&'static str>> {
        Box::pin(async { Ok(self.obstacle_to_networks()) })
    }

    fn problem(&self) -> Option<NodeProblem> {
        let is_silent = self.processes.silence.is_too_long();
        is_silent.then(|| NodeProblem::new(ProblemReason::SupervisorUnresponsive, "its supervisor does not answer"))
    }

    fn can_mount(&self) -> bool {
        self.confiner.can_mount
    }

    fn file_owner<'a>(&'a self, task: &'a orch_api::Task, allocation_user: Option<u32>) -> Call<'a, Option<Owner>> {
        Box::pin(async move {
            let identity = spec::identity(task, allocation_user).await?;
            Ok(identity.map(|identity| Owner {
                uid: identity.uid,
                gid: identity.gid,
            }))
        })
    }

    fn await_ready(&self) -> Call<'_, ()> {
        Box::pin(async { Ok(self.processes.supervisor().ping().await?) })
    }

    fn inspect(&self, id: &TaskId) -> AttemptInfo {
        let stop = self.abandoned.get(id).map(|process| process.stop);
        AttemptInfo {
            stop,
            is_abandoned: stop.is_some(),
            ..AttemptInfo::default()
        }
    }

    /// From the variables of the main process.
    fn labels(&self, _allocation: Uid, attempt: &Task) -> Option<AllocationLabels> {
        // Its pid may have passed to another process.
        if attempt.exit.is_some() {
            return None;
        }
        let environment = std::fs::read(format!("/proc/{}/environ", attempt.pid)).ok()?;
        let environment = String::from_utf8_lossy(&environment);
        Some(crate::drivers::attempt::read_labels(Uid::default(), |name| {
            let prefix = format!("ORCH_{}=", name.to_uppercase());
            environment
                .split('\0')
                .find_map(|variable| variable.strip_prefix(&prefix))
                .unwrap_or_default()
                .into()
        }))
    }
}
