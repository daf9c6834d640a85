use std::future::ready;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use orch_api::{NodeProblem, ProblemReason, Uid};
use orch_network::Namespace;
use orch_supervisor::{Exit, Signal, StopPolicy, StoppedBy, Task, TaskId};
use tokio::sync::{Mutex, mpsc};

use super::containers::Containers;
use super::engine::Engine;
use super::images::Images;
use super::inventory::Inventory;
use super::network::{self, Bridge, SharedNetworks};
use super::record::Record;
use super::start::Starter;
use super::{exec, usage};
use crate::drivers::attempt::AttemptInfo;
use crate::drivers::driver::{Driver, Waker};
use crate::drivers::error::Call;
use crate::drivers::fingerprint::Presence;
use crate::drivers::images::ImageStore;
use crate::drivers::usage::WrittenBytes;
use crate::drivers::{AllocationLabels, DriverError, Exec, ExecOptions, Launch, Owner, Usage, Wake};

/// Beyond their grace, for containers to be gone when they end with the agent.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct DockerDriver {
    pub engine: Arc<Engine>,
    pub containers: Arc<Containers>,
    pub images: Arc<Images>,
    pub networks: Arc<SharedNetworks>,
    pub bridge: Arc<Bridge>,
    pub inventory: Arc<Inventory>,
    pub starter: Starter,
    /// Of each container that ends, the allocation.
    pub ended: Mutex<mpsc::UnboundedReceiver<Uid>>,
}

impl DockerDriver {
    fn require_inventory(&self) -> Result<(), DriverError> {
        if self.inventory.is_taken() {
            Ok(())
        } else {
            Err(DriverError::Unavailable(
                "Docker has yet to say which containers it has".into(),
            ))
        }
    }

    /// Removes the allocation's network, and any container whose start was given up halfway.
    async fn remove_remains(&self, allocation: Uid) -> Result<(), DriverError> {
        for container in self
            .containers
            .of_allocation(allocation)
            .iter()
            .filter(|container| !container.has_ended())
        {
            self.containers.destroy(container).await?;
        }
        if self.containers.has_network(allocation) {
            self.networks.remove(allocation).await?;
        }
        Ok(())
    }

    /// Leaves no container. The next run starts the tasks again.
    async fn end_all(&self, grace: Duration) -> Result<(), DriverError> {
        let all = self.containers.all();
        let ends = all.iter().map(async |container| {
            let Record {
                stop,
                container: started,
                ..
            } = container.record();
            if started.is_none() {
                return self.containers.discard(container).await;
            }
            self.containers.begin_stop(
                container,
                StopPolicy {
                    timeout: stop.timeout.min(grace),
                    ..stop
                },
                StoppedBy::Supervisor,
            );
            let _ = container
                .record
                .subscribe()
                .wait_for(|record| record.task.exit.is_some())
                .await;
            // The record stays, so that the next run learns how it ended.
            self.engine.remove(&container.name).await
        });
        join_all(ends).await.into_iter().collect::<Result<(), _>>()?;
        let removals = self
            .containers
            .networks()
            .into_iter()
            .map(|allocation| self.networks.remove(allocation));
        join_all(removals).await.into_iter().collect()
    }
}

impl Driver for DockerDriver {
    fn start<'a>(&'a self, launch: &'a Launch<'a>) -> Call<'a, Task> {
        Box::pin(async {
            self.require_inventory()?;
            self.starter.start(launch).await
        })
    }

    fn owns(&self, id: &TaskId) -> bool {
        self.containers.find(id).is_some()
    }

    fn follow<'a>(&'a self, wake: Waker<'a>) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let mut ended = self.ended.lock().await;
            while let Some(allocation) = ended.recv().await {
                wake(Wake::Allocation(allocation));
            }
        })
    }

    fn exit_of(&self, id: &TaskId) -> Option<Exit> {
        self.containers.find(id)?.record.borrow().task.exit
    }

    fn stop<'a>(&'a self, id: &'a TaskId, policy: StopPolicy) -> Call<'a, ()> {
        let found = self.containers.find(id).ok_or(DriverError::NotRunning);
        Box::pin(ready(found.map(|container| {
            self.containers.begin_stop(&container, policy, StoppedBy::Agent)
        })))
    }

    fn signal<'a>(&'a self, id: &'a TaskId, signal: Signal) -> Call<'a, ()> {
        Box::pin(async move {
            let container = self.containers.running(id)?;
            container
                .was_signalled
                .fetch_or(signal == container.record().stop.signal, Ordering::Relaxed);
            self.engine.signal(&container.name, signal).await
        })
    }

    fn exec<'a>(&'a self, id: &'a TaskId, options: ExecOptions) -> Call<'a, Exec> {
        Box::pin(async { exec::start(self.engine.client()?, &self.containers.running(id)?.name, options).await })
    }

    fn usage<'a>(&'a self, id: &'a TaskId) -> Call<'a, Usage> {
        Box::pin(async { usage::measure(self.engine.client()?, &self.containers.running(id)?.name).await })
    }

    fn forget<'a>(&'a self, id: &'a TaskId) -> Call<'a, ()> {
        Box::pin(async {
            let Some(container) = self.containers.find(id).filter(|container| container.has_ended()) else {
                return Ok(());
            };
            self.containers.discard(&container).await
        })
    }

    fn shut_down(&self, grace: Duration) -> Call<'_, ()> {
        Box::pin(async move {
            let ending = tokio::time::timeout(grace + SHUTDOWN_PATIENCE, async {
                self.end_all(grace).await?;
                self.networks.aliases.remove_networks().await;
                Ok(())
            });
            ending.await.unwrap_or(Err(DriverError::Unavailable(
                "Docker does not end the containers".into(),
            )))
        })
    }

    fn release(&self, allocation: Uid) -> Call<'_, ()> {
        Box::pin(async move {
            let outcome = self.remove_remains(allocation).await;
            if outcome.is_ok() || !self.engine.is_gone() {
                return outcome;
            }
            for container in self.containers.of_allocation(allocation) {
                let _ = self.containers.discard(&container).await;
            }
            self.containers.forget_network(allocation);
            self.engine.request_sweep();
            Ok(())
        })
    }

    fn presence(&self) -> Presence {
        self.engine.presence()
    }

    fn problem(&self) -> Option<NodeProblem> {
        // An engine that was never there is no fault.
        let is_relied_on = self.engine.client().is_ok() || !self.containers.is_empty();
        let is_silent = is_relied_on && self.engine.silence.is_too_long();
        is_silent.then(|| NodeProblem::new(ProblemReason::DockerUnresponsive, "its Docker engine does not answer"))
    }

    fn file_owner<'a>(&'a self, task: &'a orch_api::Task, _allocation_user: Option<u32>) -> Call<'a, Option<Owner>> {
        let (user, group) = task.user.split_once(':').unwrap_or((&task.user, "0"));
        // A name means something only within the image.
        let owner = match user.parse() {
            Ok(uid) if rustix::process::geteuid().is_root() => Some(Owner {
                uid,
                gid: group.parse().unwrap_or(0),
            }),
            _ => None,
        };
        Box::pin(ready(Ok(owner)))
    }

    fn undo_start<'a>(&'a self, id: &'a TaskId) -> Call<'a, ()> {
        Box::pin(async {
            let Some(container) = self.containers.find(id) else {
                return Ok(());
            };
            self.containers.destroy(&container).await
        })
    }

    fn inspect(&self, id: &TaskId) -> AttemptInfo {
        let Some(container) = self.containers.find(id) else {
            return AttemptInfo::default();
        };
        let record = container.record.borrow();
        AttemptInfo {
            current: Some(record.task.clone()),
            stop: Some(record.stop),
            stop_signal: Some(record.stop.signal),
            runtime_id: record.container.clone(),
            image: self.inventory.image_of(&container.name),
            is_abandoned: false,
        }
    }

    fn labels(&self, allocation: Uid, _attempt: &Task) -> Option<AllocationLabels> {
        self.inventory.labels_of(allocation)
    }

    fn late_attempts(&self) -> BoxFuture<'_, Vec<Task>> {
        Box::pin(async {
            self.inventory.await_taken().await;
            self.containers.tasks()
        })
    }

    fn images(&self) -> Option<&dyn ImageStore> {
        Some(&*self.images)
    }

    fn storage_folder(&self) -> Option<PathBuf> {
        self.engine.info.lock().folder.clone()
    }

    fn written_bytes(&self) -> BoxFuture<'_, Vec<WrittenBytes>> {
        Box::pin(self.inventory.written_bytes())
    }

    fn network_obstacle(&self, allocation: Uid) -> Call<'_, Option<&'static str>> {
        Box::pin(async move {
            self.require_inventory()?;
            if self
                .containers
                .of_allocation(allocation)
                .iter()
                .any(|container| !container.has_ended())
            {
                return Ok(Some(
                    "another of its containers has run there since before the node had the network",
                ));
            }
            let is_seen = self.engine.shares_our_processes().await?;
            Ok((!is_seen).then_some("the agent does not see the processes of its Docker engine"))
        })
    }

    fn provide_network<'a>(&'a self, launch: &'a Launch<'a>) -> Call<'a, Option<Namespace>> {
        Box::pin(async {
            self.require_inventory()?;
            self.networks.namespace(launch).await.map(Some)
        })
    }

    fn address_for_ports(&self, advertised: IpAddr) -> BoxFuture<'_, IpAddr> {
        Box::pin(network::address_for_ports(&self.engine, advertised))
    }

    fn is_task_address(&self, address: IpAddr) -> bool {
        self.bridge.contains(address)
    }
}
