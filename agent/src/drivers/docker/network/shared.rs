//! A pause container does nothing but have the network of a group's containers, so that each can restart alone.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig};
use futures::StreamExt;
use orch_api::Uid;
use orch_backoff::Backoff;
use orch_network::Namespace;
use orch_supervisor::StoppedBy;

use super::aliases::Aliases;
use super::pause_image::{self, IMAGE};
use crate::drivers::docker::config::{self, Labels};
use crate::drivers::docker::containers::{Container, Containers};
use crate::drivers::docker::engine::{CONFLICT, Condition, Engine, NOT_FOUND, status};
use crate::drivers::{DriverError, Launch};

pub(in crate::drivers::docker) struct SharedNetworks {
    pub aliases: Aliases,
    engine: Arc<Engine>,
    containers: Arc<Containers>,
    agent_labels: Labels,
    importing: tokio::sync::Mutex<()>,
}

pub(in crate::drivers::docker) fn pause_container_name(allocation: Uid) -> String {
    format!("orch-{allocation}-network")
}

impl SharedNetworks {
    pub(in crate::drivers::docker) fn new(
        engine: Arc<Engine>,
        containers: Arc<Containers>,
        agent_labels: Labels,
    ) -> Self {
        Self {
            aliases: Aliases::new(engine.clone()),
            engine,
            containers,
            agent_labels,
            importing: tokio::sync::Mutex::default(),
        }
    }

    /// That of the allocation's pause container, which has no network of Docker's.
    pub(in crate::drivers::docker) async fn namespace(&self, launch: &Launch<'_>) -> Result<Namespace, DriverError> {
        let name = self.ensure(launch, config::empty_network(launch)).await?;
        let pid = match self.engine.condition_of(&name).await? {
            Condition::Running { pid } => pid.and_then(|pid| pid.try_into().ok()),
            Condition::Absent | Condition::Stopped => None,
        };
        let pid = pid.ok_or(DriverError::Failed(
            "the container that holds the group's network has ended".into(),
        ))?;
        Namespace::of_process(pid).map_err(DriverError::system("open the network of its container"))
    }

    /// Starts the allocation's pause container with these settings unless it runs, and returns its name.
    pub(in crate::drivers::docker) async fn ensure(
        &self,
        launch: &Launch<'_>,
        network: ContainerCreateBody,
    ) -> Result<String, DriverError> {
        let name = pause_container_name(launch.allocation);
        let client = self.engine.client()?;
        let lock = self.containers.network_lock(launch.allocation);
        let _guard = lock.lock().await;
        if self.is_on_another_address(&name, launch, &network).await? {
            self.engine.remove(&name).await?;
        }
        match self.engine.condition_of(&name).await? {
            Condition::Running { .. } => return Ok(name),
            Condition::Stopped => {}
            Condition::Absent => {
                let importing = self.importing.lock().await;
                pause_image::import(&self.engine).await?;
                drop(importing);
                self.engine.create(&name, self.describe(launch, network)).await?;
                self.aliases.give(&name, launch).await;
            }
        }
        // Once it runs again, nothing shows that these are still in the network that it had before.
        for container in self.containers.of_allocation(launch.allocation) {
            self.stop_stranded(&container).await?;
        }
        match client.start_container(&name, None).await {
            Err(error) if matches!(status(&error), Some(NOT_FOUND | CONFLICT)) => Err(DriverError::Unavailable(
                "Docker is still removing the group's network".into(),
            )),
            outcome => Ok(outcome.map(|()| name)?),
        }
    }

    /// One that publishes on every address is on the right one too.
    async fn is_on_another_address(
        &self,
        name: &str,
        launch: &Launch<'_>,
        wanted: &ContainerCreateBody,
    ) -> Result<bool, DriverError> {
        let Some(found) = self.engine.inspect(name).await? else {
            return Ok(false);
        };
        let found = found.host_config.unwrap_or_default();
        let is_empty = |host: &HostConfig| host.network_mode.as_deref() == Some(config::NO_NETWORK);
        if is_empty(&found) != wanted.host_config.as_ref().is_some_and(is_empty) {
            return Ok(true);
        }
        let found = found.port_bindings.unwrap_or_default();
        let mut addresses = found
            .into_values()
            .flatten()
            .flatten()
            .filter_map(|bound| bound.host_ip?.parse::<IpAddr>().ok());
        Ok(addresses.any(|address| launch.ports.iter().all(|port| port.host_ip != address)))
    }

    /// A container runs on when its pause container is killed or restarted, but nothing reaches it any more.
    pub(in crate::drivers::docker) async fn stop_when_stranded(&self, container: &Container) -> Infallible {
        let record = container.record();
        let mut joined = None;
        if !record.shares_network {
            return std::future::pending().await;
        }
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
        let name = pause_container_name(record.allocation);
        loop {
            match (self.engine.condition_of(&name).await, self.engine.client()) {
                (Ok(now @ Condition::Running { .. }), Ok(client)) if *joined.get_or_insert(now) == now => {
                    std::pin::pin!(client.wait_container(&name, None)).next().await;
                }
                (Ok(_), Ok(_)) if self.stop_stranded(container).await.is_ok() => break,
                _ => {}
            }
            backoff.wait().await;
        }
        std::future::pending().await
    }

    /// One that has ended by itself keeps its own exit.
    async fn stop_stranded(&self, container: &Container) -> Result<(), DriverError> {
        let record = container.record();
        if record.shares_network
            && matches!(
                self.engine.condition_of(&container.name).await?,
                Condition::Running { .. }
            )
        {
            self.containers
                .begin_stop(container, record.stop, StoppedBy::LostNetwork);
        }
        Ok(())
    }

    /// Removes the pause container, unless a container of the allocation is known.
    pub(in crate::drivers::docker) async fn remove(&self, allocation: Uid) -> Result<(), DriverError> {
        let lock = self.containers.network_lock(allocation);
        let _guard = lock.lock().await;
        if self
            .containers
            .of_allocation(allocation)
            .iter()
            .all(|container| container.has_ended())
        {
            self.engine.remove(&pause_container_name(allocation)).await?;
            self.containers.forget_network_unless_awaited(allocation, &lock);
        }
        Ok(())
    }

    fn describe(&self, launch: &Launch, network: ContainerCreateBody) -> ContainerCreateBody {
        let host = HostConfig {
            cap_drop: Some(vec!["ALL".into()]),
            log_config: Some(HostConfigLogConfig {
                typ: Some("none".into()),
                config: None,
            }),
            ..network.host_config.unwrap_or_default()
        };
        ContainerCreateBody {
            image: Some(IMAGE.into()),
            entrypoint: Some(vec!["/hold".into()]),
            user: Some("65534:65534".into()),
            labels: Some(config::labels(launch, &self.agent_labels)),
            host_config: Some(host),
            ..network
        }
    }
}
