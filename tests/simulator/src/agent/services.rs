//! What a running agent has for all its allocations. None of it outlasts the agent.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::node::{NodeHealth, Tenancy, TenancyRule};
use orch_agent_core::{AllocationTable, Capabilities, Fetch, MachineFacts, Now, Save, VersionKey};
use orch_api::{Object, PluginStatus, Uid, Volume};

use super::release::Release;
use super::sources::Sources;
use super::traffic::Inquiry;
use super::wallets::Renewers;
use crate::clock::{NEVER, milliseconds};
use crate::environment::Environment;
use crate::host::Host;
use crate::workload::HOST_NETWORK;

pub(super) const NO_SPACE: &str = "no space left on device";

pub(super) struct Services {
    pub(super) table: AllocationTable,
    pub(super) machine: Arc<MachineFacts>,
    pub(super) health: NodeHealth,
    pub(super) tenancy: Tenancy,
    pub(super) writer: StateWriter,
    pub(super) versions: Vec<(VersionKey, Fetch)>,
    pub(super) sources: Sources,
    pub(super) renewers: Renewers,
    /// As the cluster lists them for this node, by uid. None until it has.
    pub(super) volumes: Option<BTreeMap<Uid, Rc<Object>>>,
    /// By allocation, the CSI plugins that answer.
    pub(super) plugins: BTreeMap<Uid, PluginStatus>,
    /// By allocation, the drains that wait for the nodes.
    pub(super) inquiries: BTreeMap<Uid, Inquiry>,
    /// Likewise those that wait for the proxies.
    pub(super) releases: BTreeMap<Uid, Release>,
}

/// All that the agent's parts work on.
pub(super) struct Surroundings<'a> {
    pub(super) services: &'a mut Services,
    pub(super) host: &'a mut Host,
    pub(super) environment: &'a mut Environment,
}

impl Surroundings<'_> {
    pub(super) fn clocks(&self) -> Now {
        self.host.read_clocks(self.environment.now)
    }

    pub(super) fn is_disk_full(&self) -> bool {
        self.environment.now < self.host.faults.full_disk
    }
}

impl Services {
    pub(super) fn new(host: &mut Host) -> Self {
        let machine = MachineFacts {
            boot: host.boot_id(),
            process_table: host.boot_id(),
            allocations: "/data".into(),
            networks: [(HOST_NETWORK.into(), [10, 1, 0, host.number as u8].into())].into(),
            publish_on: None,
            keep_rendered_secrets: false,
            capabilities: |task| Capabilities {
                has_runtime_ids: task.driver().runs_images(),
                can_undo_start: task.driver().runs_images(),
            },
        };
        let rule = TenancyRule {
            named: [].into(),
            mixes_namespaces: false,
            keeps_tasks_apart: !host.plan.is_rootless,
        };
        let running = host
            .inventory
            .values()
            .map(|(assignment, _)| assignment.key.namespace.to_string());
        Self {
            table: AllocationTable::default(),
            machine: Arc::new(machine),
            health: NodeHealth::default(),
            tenancy: Tenancy::new(
                rule,
                running.chain(host.folder.state.namespaces.iter().cloned()).collect(),
            ),
            writer: StateWriter::default(),
            versions: Vec::new(),
            sources: Sources::default(),
            renewers: Renewers::resume(host),
            volumes: None,
            plugins: BTreeMap::new(),
            inquiries: BTreeMap::new(),
            releases: BTreeMap::new(),
        }
    }

    /// How far its fetch has come. Asking begins one.
    pub(super) fn version(&mut self, key: &VersionKey) -> Fetch {
        if let Some((_, fetch)) = self.versions.iter().find(|(known, _)| known == key) {
            return fetch.clone();
        }
        self.versions.push((key.clone(), Fetch::UnderWay));
        Fetch::UnderWay
    }

    pub(super) fn listed_volumes(&self) -> impl Iterator<Item = &Volume> {
        self.volumes
            .iter()
            .flat_map(BTreeMap::values)
            .filter_map(|object| (&**object).try_into().ok())
    }
}

/// Changes to the stored records, which become durable together a moment after they are queued.
#[derive(Default)]
pub(super) struct StateWriter {
    /// None for a removal.
    queued: BTreeMap<Uid, Option<Save>>,
    pub(super) due_at: Option<Duration>,
    /// How many changes have been queued, and how many of those are durable.
    pub(super) tickets: u64,
    pub(super) reached: u64,
    pub(super) is_failing: bool,
}

impl StateWriter {
    pub(super) fn queue(&mut self, allocation: Uid, save: Option<Save>, environment: &mut Environment) {
        self.queued.insert(allocation, save);
        self.tickets += 1;
        self.due_at.get_or_insert_with(|| environment.within(milliseconds(80)));
    }

    /// Returns whether those who wait have news.
    pub(super) fn flush(&mut self, host: &mut Host, now: Duration) -> bool {
        if now < self.due_at.unwrap_or(NEVER) {
            return false;
        }
        if now < host.faults.full_disk {
            self.due_at = Some(host.faults.full_disk);
            return !std::mem::replace(&mut self.is_failing, true);
        }
        for (allocation, save) in std::mem::take(&mut self.queued) {
            let records = &mut host.folder.state.records;
            match save {
                Some(save) => records.insert(allocation, (save.record, save.version)),
                None => records.remove(&allocation),
            };
        }
        self.due_at = None;
        self.reached = self.tickets;
        self.is_failing = false;
        true
    }
}
