//! Makes and starts a container, in steps that can each be repeated.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bollard::models::{ContainerCreateBody, ContainerInspectResponse, ContainerStateStatusEnum};
use bollard::query_parameters::CreateContainerOptions;
use jiff::Timestamp;
use orch_api::Uid;
use orch_supervisor::{Bind, Task, TaskId, View};
use rustix::mount::UnmountFlags;

use super::engine::{CONFLICT, Condition, NOT_FOUND, status};
use super::record::{Record, name_of};
use super::{Container, DockerDriver, config, pull};
use crate::drivers::{DriverError, Launch, limits, mounts, task_of};

/// Holds a folder for each container that is starting. Not in the data folder, where a careless removal after a crash
/// would reach into the volumes.
const PINS: &str = "/run/orch/mounts";

/// Docker looks a mount's source up by its path, some time after the agent has checked it. So a source that a task
/// could swap for a symlink meanwhile is mounted where no task can reach, until the container has its own copy.
pub(super) struct Pins(PathBuf);

impl DockerDriver {
    pub(super) async fn start_container(self: &Arc<Self>, launch: &Launch<'_>) -> Result<Task, DriverError> {
        if self.survey.borrow().is_none() {
            return Err(DriverError::Unavailable("Docker has yet to say which containers it has".into()));
        }
        self.remove_other_attempts(launch.allocation, &launch.id()).await?;
        let container = self.admit(launch)?;
        if container.record().container.is_none() {
            match self.launch(&container, launch).await {
                Ok(()) => self.watch(container.clone()),
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => {
                    // Should this fail, the sweep sees to it.
                    let _ = self.discard(&container).await;
                    return Err(error);
                }
            }
        }
        Ok(container.record().task)
    }

    /// A start that was given up when Docker went away may have succeeded, and the task must not run twice.
    async fn remove_other_attempts(&self, allocation: Uid, id: &TaskId) -> Result<(), DriverError> {
        for container in self.containers_of(allocation) {
            let other = container.record().task;
            if other.exit.is_none() && other.id != *id && task_of(&other.id) == task_of(id) {
                self.destroy(&container).await?;
            }
        }
        Ok(())
    }

    fn admit(&self, launch: &Launch) -> Result<Arc<Container>, DriverError> {
        if let Some(known) = self.find(&launch.id()) {
            return Ok(known);
        }
        let record = Record {
            allocation: launch.allocation,
            task: Task { id: launch.id(), attempt: launch.attempt, pid: 0, started_at: Timestamp::now(), exit: None },
            container: None,
            shares_network: config::shares_network(launch.group),
            logs: launch.logs.clone(),
            stop: launch.stop,
            stopping: None,
        };
        let mut table = self.table.lock();
        table.records.write(&record).map_err(DriverError::system("record the container"))?;
        Ok(table.insert(record))
    }

    async fn launch(&self, container: &Container, launch: &Launch<'_>) -> Result<(), DriverError> {
        let (client, name) = (self.engine.client()?, &container.name);
        let holder = if config::shares_network(launch.group) { Some(self.hold_network(launch).await?) } else { None };
        let (sources, _pins) = self.sources(launch).await?;
        let limits = limits(launch.task, &self.host);
        let has_local_log = !self.engine.traits.lock().lacks_local_log;
        self.create(name, config::task(launch, &self.owner, limits, &sources, holder.as_deref(), has_local_log))
            .await?;
        let mut found = match client.inspect_container(name, None).await {
            Err(error) if status(&error) == Some(NOT_FOUND) => {
                return Err(DriverError::Unavailable("Docker is still making the container".into()));
            }
            found => found?,
        };
        // Starting one that has already run would run it again.
        if !has_started(&found) {
            // Its name may have passed to another namespace's image since the pull.
            let written = &launch.task.image;
            let image = self.image(found.image.as_deref().unwrap_or(written)).await?;
            if image.is_some_and(|image| !self.may_run(&launch.key.namespace, written, &image)) {
                return Err(DriverError::Forbidden(pull::private(written)));
            }
            client.start_container(name, None).await?;
            found = client.inspect_container(name, None).await?;
        }
        self.note_start(container, found);
        Ok(())
    }

    /// One that exists is no error.
    pub(super) async fn create(&self, name: &str, body: ContainerCreateBody) -> Result<(), DriverError> {
        let options = CreateContainerOptions { name: Some(name.into()), ..CreateContainerOptions::default() };
        match self.engine.client()?.create_container(Some(options), body).await {
            Err(error) if status(&error) == Some(CONFLICT) => Ok(()),
            // Podman has no code of its own for a name that is taken.
            Err(error) if status(&error).is_none() || self.engine.condition_of(name).await? == Condition::Absent => {
                Err(error.into())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn note_start(&self, container: &Container, found: ContainerInspectResponse) {
        let state = found.state.unwrap_or_default();
        // The engine has settled between the job's and the image's.
        let signal = found.config.and_then(|config| config.stop_signal?.parse().ok());
        self.change(container, |record| {
            record.stop.signal = signal.unwrap_or(record.stop.signal);
            record.container = found.id;
            record.task.pid = state.pid.and_then(|pid| pid.try_into().ok()).unwrap_or(0);
            record.task.started_at = state.started_at.and_then(|time| time.parse().ok()).unwrap_or_else(Timestamp::now);
        });
    }

    async fn sources(&self, launch: &Launch<'_>) -> Result<(Vec<PathBuf>, Pins), DriverError> {
        let pins = Pins::of(&name_of(&launch.id()));
        let found = mounts::resolve(launch, &self.host, mounts::source).await?;
        let may_pin = found.iter().any(|source| source.is_movable)
            && View::is_possible()
            && self.engine.shares_our_mounts().await;
        let sources = found.into_iter().enumerate().map(|(index, source)| {
            if !(may_pin && source.is_movable) {
                return Ok(source.path);
            }
            pins.add(index, &source.path).map_err(DriverError::system(format!("mount {}", source.path.display())))
        });
        Ok((sources.collect::<Result<_, _>>()?, pins))
    }
}

pub(super) fn has_started(found: &ContainerInspectResponse) -> bool {
    found.state.as_ref().is_some_and(|state| state.status != Some(ContainerStateStatusEnum::CREATED))
}

impl Pins {
    /// Dropping it also clears what an agent that was killed left.
    pub(super) fn of(container: &str) -> Self {
        Self(Path::new(PINS).join(container))
    }

    fn add(&self, index: usize, source: &Path) -> io::Result<PathBuf> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let target = self.0.canonicalize()?.join(index.to_string());
        if source.is_dir() { fs::create_dir(&target) } else { File::create_new(&target).map(drop) }?;
        Bind { source: source.into(), target: target.clone(), read_only: false }.mount().map(|()| target)
    }
}

impl Drop for Pins {
    fn drop(&mut self) {
        for pin in fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let _ = rustix::mount::unmount(&pin, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
            let _ = fs::remove_dir(&pin).or_else(|_| fs::remove_file(&pin));
        }
        let _ = fs::remove_dir(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeSet, HashMap};

    use orch_supervisor::{LogSpec, Signal, StopPolicy};
    use parking_lot::Mutex;
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

    use super::super::{Engine, Records, Table};
    use super::*;
    use crate::drivers::task_id;

    /// An engine that agrees to everything, and notes what it is told to remove.
    async fn serve(listener: tokio::net::UnixListener, removed: Arc<Mutex<BTreeSet<String>>>) {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut lines = BufReader::new(&mut stream).lines();
            let request = lines.next_line().await.unwrap().unwrap_or_default();
            while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
            let path = request.strip_prefix("DELETE ").and_then(|rest| rest.split(['?', ' ']).next());
            removed.lock().extend(path.and_then(|path| path.rsplit('/').next()).map(String::from));
            let body = r#"{"ApiVersion": "1.41"}"#;
            let answer =
                format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
            stream.write_all(answer.as_bytes()).await.unwrap();
        }
    }

    #[tokio::test]
    async fn an_attempt_that_was_given_up_is_removed_before_the_next() {
        let (folder, allocation) = (tempfile::tempdir().unwrap(), Uid::random());
        let (socket, removed) = (folder.path().join("socket"), Arc::default());
        let records = Records::open(&folder.path().join("containers"), "boot").unwrap().0;
        let mut table = Table { records, containers: HashMap::new(), holders: HashMap::new() };
        let ids = [("web", 0), ("web", 1), ("proxy", 0)].map(|(task, attempt)| task_id(allocation, task, attempt));
        for id in &ids {
            table.insert(Record {
                allocation,
                task: Task { id: id.clone(), attempt: 0, pid: 0, started_at: Timestamp::now(), exit: None },
                container: None,
                shares_network: false,
                logs: LogSpec { directory: folder.path().into(), max_files: 1, max_file_bytes: 1 },
                stop: StopPolicy { signal: Signal::TERM, timeout: std::time::Duration::ZERO },
                stopping: None,
            });
        }
        let driver = DockerDriver {
            engine: Engine::new(socket.clone()),
            host: Default::default(),
            owner: HashMap::new(),
            table: Mutex::new(table),
            ended: tokio::sync::mpsc::unbounded_channel().0,
            importing: Default::default(),
            claims: Default::default(),
            pulled: Default::default(),
            bridge: Default::default(),
            survey: Default::default(),
            has_records: true,
            data_dir: folder.path().into(),
            needs_sweep: false.into(),
            closed: Default::default(),
        };
        assert!(driver.remove_other_attempts(allocation, &ids[1]).await.unwrap_err().is_transient());
        assert!(driver.knows(&ids[0]));

        tokio::spawn(serve(tokio::net::UnixListener::bind(socket).unwrap(), Arc::clone(&removed)));
        assert!(driver.engine.probe().await);
        driver.remove_other_attempts(allocation, &ids[1]).await.unwrap();
        assert_eq!(*removed.lock(), [name_of(&ids[0])].into());
        assert_eq!(ids.map(|id| driver.knows(&id)), [false, true, true]);
    }
}
