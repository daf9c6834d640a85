//! Makes and starts a container, in steps that can each be repeated.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use orch_supervisor::{Task, View};

use super::config::{self, Labels, Placement};
use super::containers::{Container, Containers};
use super::engine::{Engine, has_started};
use super::images::{Images, private_message};
use super::network::{SharedNetworks, pause_container_name};
use super::pins::Pins;
use super::record::{Record, name_of};
use super::watch::Watcher;
use crate::drivers::{DriverError, Launch, mounts};
use crate::host::Host;

pub(super) struct Starter {
    pub engine: Arc<Engine>,
    pub containers: Arc<Containers>,
    pub images: Arc<Images>,
    pub networks: Arc<SharedNetworks>,
    pub watcher: Arc<Watcher>,
    pub host: Host,
    pub agent_labels: Labels,
}

impl Starter {
    pub(super) async fn start(&self, launch: &Launch<'_>) -> Result<Task, DriverError> {
        self.containers
            .remove_other_attempts(launch.allocation, &launch.id())
            .await?;
        let container = self.admit(launch)?;
        if container.record().container.is_none() {
            match self.launch(&container, launch).await {
                Ok(()) => self.watcher.watch(container.clone()),
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => {
                    // Should this fail, the sweep sees to it.
                    let _ = self.containers.discard(&container).await;
                    return Err(error);
                }
            }
        }
        Ok(container.record().task)
    }

    fn admit(&self, launch: &Launch) -> Result<Arc<Container>, DriverError> {
        if let Some(known) = self.containers.find(&launch.id()) {
            return Ok(known);
        }
        let record = Record {
            allocation: launch.allocation,
            task: Task {
                id: launch.id(),
                attempt: launch.attempt,
                pid: 0,
                started_at: Timestamp::now(),
                exit: None,
            },
            container: None,
            shares_network: launch.service_network.namespace.is_some() || config::shares_network(launch.group),
            logs: launch.logs.clone(),
            stop: launch.stop,
            stopping: None,
        };
        self.containers
            .add(record)
            .map_err(DriverError::system("record the container"))
    }

    async fn launch(&self, container: &Container, launch: &Launch<'_>) -> Result<(), DriverError> {
        let client = self.engine.client()?;
        let name = &container.name;
        let pause_container = if launch.service_network.namespace.is_some() {
            // A new one would have no address.
            Some(pause_container_name(launch.allocation))
        } else if config::shares_network(launch.group) {
            Some(self.networks.ensure(launch, config::network(launch)).await?)
        } else {
            None
        };
        let (sources, _pins) = self.sources(launch).await?;
        let placement = Placement {
            limits: launch.limits(&self.host),
            sources: &sources,
            pause_container: pause_container.as_deref(),
            has_local_log: !self.engine.info.lock().lacks_local_log,
        };
        self.engine
            .create(name, config::task(launch, &self.agent_labels, placement))
            .await?;
        let Some(mut found) = self.engine.inspect(name).await? else {
            return Err(DriverError::Unavailable("Docker is still making the container".into()));
        };
        // Starting one that has already run would run it again.
        if !has_started(&found) {
            // Its name may have passed to another namespace's image since the pull.
            let written = &launch.task.image;
            let image = self.engine.image(found.image.as_deref().unwrap_or(written)).await?;
            if image.is_some_and(|image| !self.images.may_run(&launch.key.namespace, written, &image)) {
                return Err(DriverError::Forbidden(private_message(written)));
            }
            if pause_container.is_none() {
                self.networks.aliases.give(name, launch).await;
            }
            client.start_container(name, None).await?;
            found = client.inspect_container(name, None).await?;
        }
        self.containers.note_start(container, found);
        Ok(())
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
            pins.add(index, &source.path)
                .map_err(DriverError::system(format!("mount {}", source.path.display())))
        });
        Ok((sources.collect::<Result<_, _>>()?, pins))
    }
}
