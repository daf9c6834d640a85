//! Registers the driver, and puts its parts together.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use orch_agent_core::Capabilities;
use orch_api::DriverName;
use tokio::sync::{mpsc, oneshot};

use super::config::{self, Labels};
use super::containers::Containers;
use super::driver::DockerDriver;
use super::engine::Engine;
use super::images::Images;
use super::inventory::Inventory;
use super::maintenance::Maintenance;
use super::network::{Bridge, SharedNetworks};
use super::pins::Pins;
use super::record::{self, Record, Records};
use super::start::Starter;
use super::watch::{self, Watcher};
use crate::drivers::attempt::ContainerFacts;
use crate::drivers::driver::{Opened, Registration};
use crate::drivers::fingerprint::Presence;
use crate::drivers::setup::Shared;
use crate::drivers::{OpenError, Setup};

/// How long the agent's start waits to learn whether there is an engine.
const FIRST_PROBE_PATIENCE: Duration = Duration::from_secs(1);
/// And then, if there is one, to learn which containers it has.
const INVENTORY_PATIENCE: Duration = Duration::from_secs(10);

pub(in crate::drivers) const REGISTRATION: Registration = Registration {
    name: DriverName::Docker,
    title: "Docker",
    capabilities: Capabilities {
        has_runtime_ids: true,
        can_undo_start: true,
    },
    sees_agent_mounts,
    complete_handle: |handle, group, logs| {
        handle.container = Some(ContainerFacts {
            logs,
            shares_network: config::shares_network(group),
        });
    },
    open: |setup, shared| {
        Box::pin(async {
            let Some(socket) = &setup.host.docker else {
                return Ok(None);
            };
            let unusable = |source| OpenError::Folder {
                path: setup.folders.root().into(),
                source,
            };
            open(socket, setup, shared).await.map(Some).map_err(unusable)
        })
    },
};

/// The engine does if we share its mounts, or those of the host, which reach it even where it has its own.
fn sees_agent_mounts() -> bool {
    let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/mnt")).ok();
    let is_shared_with = |process: &str| namespace(process).is_some_and(|theirs| Some(theirs) == namespace("self"));
    let engine = fs::read_to_string("/run/docker.pid").unwrap_or_default();
    let is_engine = fs::read(format!("/proc/{}/comm", engine.trim())).is_ok_and(|name| name == b"dockerd\n");
    (is_engine && is_shared_with(engine.trim())) || (is_shared_with("1") && !Path::new("/.dockerenv").exists())
}

async fn open(socket: &Path, setup: &Setup<'_>, shared: &Shared) -> io::Result<Opened> {
    let data_dir = setup.folders.root();
    // They tell this agent's containers from all others.
    let agent_labels = Labels::from([
        ("orch.dev/node".into(), setup.node.to_string()),
        ("orch.dev/data-dir".into(), data_dir.display().to_string()),
    ]);
    let engine = Arc::new(Engine::new(socket.into(), shared.fingerprint_changes.clone()));
    let containers = Arc::new(known_containers(engine.clone(), setup)?);
    // The inventory watches those that it adds.
    let unwatched = containers.all();
    let images = Arc::new(Images::open(engine.clone(), data_dir, setup.host)?);
    let bridge = Arc::new(Bridge::guess());
    let networks = Arc::new(SharedNetworks::new(
        engine.clone(),
        containers.clone(),
        agent_labels.clone(),
    ));
    let (ended_sender, ended) = mpsc::unbounded_channel();
    let watcher = Arc::new(Watcher {
        engine: engine.clone(),
        containers: containers.clone(),
        networks: networks.clone(),
        ended: ended_sender,
        closed: shared.closed.clone(),
    });
    let inventory = Arc::new(Inventory {
        engine: engine.clone(),
        containers: containers.clone(),
        watcher: watcher.clone(),
        agent_labels: agent_labels.clone(),
        data_dir: data_dir.into(),
        has_records: setup.has_records,
        labels: Default::default(),
        images: Default::default(),
    });
    let maintenance = Maintenance {
        engine: engine.clone(),
        containers: containers.clone(),
        images: images.clone(),
        networks: networks.clone(),
        bridge: bridge.clone(),
        inventory: inventory.clone(),
    };

    let (first_probe, probed) = oneshot::channel();
    watch::spawn(&shared.closed, maintenance.run(first_probe));
    let _ = tokio::time::timeout(FIRST_PROBE_PATIENCE, probed).await;
    if engine.presence() == Presence::Present {
        let _ = tokio::time::timeout(INVENTORY_PATIENCE, inventory.await_taken()).await;
    }
    let found = containers.tasks();
    for container in unwatched.into_iter().filter(|container| !container.has_ended()) {
        drop(Pins::of(&container.name));
        watcher.watch(container);
    }

    let starter = Starter {
        engine: engine.clone(),
        containers: containers.clone(),
        images: images.clone(),
        networks: networks.clone(),
        watcher,
        host: setup.host.clone(),
        agent_labels,
    };
    let driver = DockerDriver {
        engine,
        containers,
        images,
        networks,
        bridge,
        inventory,
        starter,
        ended: ended.into(),
    };
    Ok(Opened {
        driver: Box::new(driver),
        found,
    })
}

/// Those that have a record, or else a handle.
fn known_containers(engine: Arc<Engine>, setup: &Setup) -> io::Result<Containers> {
    let (records, mut found) = Records::open(&setup.folders.root().join(record::FOLDER), setup.boot)?;
    let recorded: HashSet<_> = found.iter().map(|record| record.task.id.clone()).collect();
    let unrecorded = setup
        .handles_of(DriverName::Docker)
        .filter(|handle| !recorded.contains(&handle.task.id));
    found.extend(unrecorded.filter_map(Record::from_handle));
    Ok(Containers::new(engine, records, found))
}
