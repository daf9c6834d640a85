//! Makes the agent's parts, gives each what it uses, and starts them.

use std::sync::Arc;

use orch_agent_core::Attempt;
use orch_agent_core::node::TenancyRule;
use orch_supervisor::{Launcher, Lifetime};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::allocation::{self, Services};
use crate::attributes::NodeAttributes;
use crate::cluster::{CallServer, Connection, Destinations, Enroller, FeedReader, FlagLabels, Forwarder, NodeReporter};
use crate::data_folder::unusable_state;
use crate::discovery::Dns;
use crate::drivers::{Drivers, OpenError, Setup, Wake, task_users};
use crate::error::AgentError;
use crate::folders::Folders;
use crate::health::{self, DiskReader, Evictor, SharedHealth};
use crate::inventory::{self, Inventory};
use crate::local::{self, LocalVolumes};
use crate::machine::Machine;
use crate::network::{self, Network};
use crate::options::Options;
use crate::session::{Session, Sessions};
use crate::spawner::Spawner;
use crate::state::{State, Stored};
use crate::table::SharedTable;
use crate::templates::Sources;
use crate::tenancy::{ServedNamespaces, stored_namespaces};
use crate::vault::Wallets;
use crate::versions::Versions;
use crate::volumes::{self, VolumeListing, Volumes};
use crate::{inspect, sweep};

/// An agent of which nothing runs yet.
pub(crate) struct Parts {
    machine: Machine,
    services: Arc<Services>,
    enroller: Enroller,
    labels: FlagLabels,
    sessions: watch::Sender<Option<Session>>,
    stored: Stored,
    found: Vec<Attempt>,
    inventoried: Vec<inventory::Entry>,
}

/// What it takes to stop an agent.
pub(crate) struct Running {
    pub spawner: Spawner,
    pub drivers: Arc<Drivers>,
    pub network: Arc<Network>,
    pub health: SharedHealth,
    pub table: SharedTable,
    pub sessions: Sessions,
}

impl Parts {
    pub(crate) async fn open(
        options: Options,
        machine: Machine,
        folders: Folders,
        lifetime: Lifetime,
        state: Arc<State>,
        mut stored: Stored,
    ) -> Result<Self, AgentError> {
        // It tells apart the log lines of several agents in one process.
        let spawner = Spawner::new(tracing::warn_span!("agent", node = %machine.name));
        let table = SharedTable::default();
        let sessions = watch::Sender::default();
        let folders = Arc::new(folders);

        let unusable = unusable_state(&folders);
        let attributes = NodeAttributes::new(&stored, state.clone(), table.clone()).map_err(unusable)?;
        let labels = FlagLabels::new(machine.labels_and_taints.clone(), &stored, state.clone()).map_err(unusable)?;
        let mut served = stored_namespaces(&stored).map_err(unusable)?;
        let attributes = Arc::new(attributes);
        let network = network::Setup {
            node: machine.name.clone(),
            data_folder: folders.root().into(),
            allocations: folders.allocations(),
            launcher: Launcher {
                program: std::env::current_exe().map_err(OpenError::OwnProgram)?,
                arguments: vec!["network-keeper".into()],
                socket: machine.host.launcher.clone(),
            },
            lifetime,
            is_switched_off: machine.host.no_service_network,
            mtu: machine.host.network_mtu,
            publish_on: machine.host.publish_on,
            other_dns: options.dns.dns_listen.first().copied(),
            task_users: task_users(),
            attributes: attributes.clone(),
            table: table.clone(),
        };
        let network = Arc::new(Network::open(network, &spawner));
        let enroller = Enroller::new(
            options,
            &machine,
            &folders,
            lifetime,
            &mut stored,
            state.clone(),
            table.clone(),
        );
        let enroller = enroller.map_err(unusable)?;
        let (volumes, store) = open_volumes(&folders, &machine.boot, &table)?;

        let (inventory, inventoried) = Inventory::open(&machine.boot, &machine.name, folders.root());
        let handles: Vec<_> = inventoried.iter().flat_map(|entry| &entry.attempts).cloned().collect();
        let setup = Setup {
            host: &machine.host,
            node: &machine.name,
            boot: &machine.boot,
            folders: &folders,
            lifetime,
            network: &network,
            has_records: !stored.records.is_empty(),
            handles: &handles,
        };
        let (drivers, found) = Drivers::connect(&setup).await?;
        drivers.inherit_images(stored.tasks_that_ran());

        served.extend(
            inventoried
                .iter()
                .map(|entry| entry.assignment.key.namespace.to_string()),
        );
        let rule = TenancyRule {
            named: machine.host.namespaces.clone(),
            mixes_namespaces: machine.host.mix_namespaces,
            keeps_tasks_apart: drivers.keep_tasks_apart(),
        };
        let namespaces = Arc::new(ServedNamespaces::new(rule, served, state.clone()));
        let local_volumes = LocalVolumes {
            node: machine.name.clone(),
            store: Arc::new(store),
            listing: volumes.listing.clone(),
            table: table.clone(),
            namespaces: namespaces.clone(),
            sessions: sessions.subscribe(),
        };
        let wallets = Wallets::new(
            inventory.private_folder().unwrap_or(folders.root()).join("wallets"),
            inventory.owner.clone(),
            sessions.subscribe(),
            table.clone(),
            spawner.clone(),
        );
        let services = Arc::new(Services {
            machine: Arc::new(machine.facts(folders.allocations())),
            docker_config: machine.host.docker_config.clone(),
            attributes,
            network: network.clone(),
            health: SharedHealth::new(table.clone()),
            table,
            state,
            inventory,
            wallets,
            namespaces,
            folders: folders.clone(),
            drivers: Arc::new(drivers),
            sessions: sessions.subscribe(),
            versions: Arc::new(Versions::new(sessions.subscribe(), spawner.clone())),
            sources: Arc::new(Sources::new(sessions.subscribe(), spawner.clone())),
            volumes: Arc::new(volumes),
            local_volumes: Arc::new(local_volumes),
            spawner,
        });
        Ok(Self {
            machine,
            services,
            enroller,
            labels,
            sessions,
            stored,
            found,
            inventoried,
        })
    }

    /// Cancelled by a panic in a part that all allocations share.
    pub(crate) fn stopping(&self) -> CancellationToken {
        self.services.spawner.stopping.clone()
    }

    pub(crate) async fn start(self, dns: Dns) -> Running {
        let Self {
            machine,
            services,
            enroller,
            labels,
            sessions,
            stored,
            found,
            inventoried,
        } = self;
        services.wallets.resume();
        allocation::resume(&services, stored, found, inventoried).await;

        let Services {
            spawner,
            table,
            health,
            drivers,
            folders,
            volumes,
            local_volumes,
            ..
        } = &*services;
        let disks = DiskReader {
            allocations: folders.allocations(),
            drivers: drivers.clone(),
            reserve: machine.disk_reserve,
        };
        let keep_images = machine.host.keep_images.0;
        spawner.spawn(follow_exits(drivers.clone(), table.clone()));
        spawner.spawn(dns.serve(sessions.subscribe(), table.clone(), drivers.clone(), spawner.clone()));
        spawner.spawn(network::follow(services.network.clone(), sessions.subscribe()));
        spawner.spawn(network::answer_probes(services.network.clone()));
        spawner.spawn(inspect::serve(folders.inspection(), table.clone()));
        spawner.spawn(sweep::sweep_folders(table.clone(), folders.clone(), disks.clone()));
        spawner.spawn(sweep::sweep_images(
            table.clone(),
            services.versions.clone(),
            disks.clone(),
            keep_images,
        ));
        spawner.spawn(health::monitor(
            health.clone(),
            disks.clone(),
            services.state.clone(),
            table.clone(),
        ));
        spawner.spawn(
            Evictor {
                disks,
                folders: folders.clone(),
                table: table.clone(),
            }
            .run(),
        );
        spawner.spawn(local::follow(local_volumes.clone(), spawner.clone()));
        spawner.spawn(volumes::follow(volumes.clone(), sessions.subscribe(), spawner.clone()));
        let running = Running {
            spawner: spawner.clone(),
            network: services.network.clone(),
            drivers: drivers.clone(),
            health: health.clone(),
            table: table.clone(),
            sessions: sessions.subscribe(),
        };
        spawner.spawn(connection(&services, machine, enroller, labels, sessions).run());
        running
    }
}

fn open_volumes(folders: &Folders, boot: &str, table: &SharedTable) -> Result<(Volumes, local::Store), AgentError> {
    let listing = Arc::new(VolumeListing::default());
    let path = folders.root().join("csi");
    let volumes = Volumes::open(path.clone(), boot, listing.clone(), table.clone());
    let volumes = volumes.map_err(|source| AgentError::Folder { path, source })?;
    let path = folders.root().join("volumes");
    let store = local::Store::open(path.clone(), listing.changes.clone());
    let store = store.map_err(|source| AgentError::Folder { path, source })?;
    if !store.is_empty() {
        listing.watch();
    }
    Ok((volumes, store))
}

fn connection(
    services: &Arc<Services>,
    machine: Machine,
    enroller: Enroller,
    labels: FlagLabels,
    sessions: watch::Sender<Option<Session>>,
) -> Connection {
    let Services {
        spawner,
        table,
        health,
        drivers,
        local_volumes,
        ..
    } = &**services;
    let for_arrivals = services.clone();
    let feed = FeedReader {
        table: table.clone(),
        attributes: services.attributes.clone(),
        admit: Box::new(move |arrival| allocation::admit(&for_arrivals, arrival)),
    };
    let calls = CallServer {
        node: machine.name.clone(),
        network: services.network.clone(),
        table: table.clone(),
        drivers: drivers.clone(),
        folders: services.folders.clone(),
        local_volumes: local_volumes.clone(),
        forwarder: Forwarder::new(Destinations {
            table: table.clone(),
            network: services.network.clone(),
            versions: services.versions.clone(),
            attributes: services.attributes.clone(),
            machine: services.machine.clone(),
        }),
        spawner: spawner.clone(),
    };
    let node_reporter = NodeReporter {
        machine,
        network: services.network.clone(),
        labels,
        table: table.clone(),
        health: health.clone(),
        drivers: drivers.clone(),
        namespaces: services.namespaces.clone(),
        volumes: services.volumes.clone(),
        local_volumes: local_volumes.clone(),
    };
    Connection {
        enroller,
        sessions,
        table: table.clone(),
        health: health.clone(),
        feed: Arc::new(feed),
        node_reporter: Arc::new(node_reporter),
        calls: Arc::new(calls),
        spawner: spawner.clone(),
    }
}

/// Wakes each allocation whose task ends. Never returns.
async fn follow_exits(drivers: Arc<Drivers>, table: SharedTable) {
    let wake = |wake| match wake {
        Wake::Allocation(uid) => table.wake(uid),
        Wake::All => table.lock().wake_all(),
    };
    drivers.follow(&wake).await;
}
