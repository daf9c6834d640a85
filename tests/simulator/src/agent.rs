//! A model agent. Like the real one, it stops a task only on an explicit order, and reports until it is believed.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::wire::{Action, Enrolment, Write};
use orch_api::{
    AgentInfo, Allocation, Bytes, Cluster, Cpu, Identity, Kind, Node, NodeName, NodeProblem, ObjectKey, Phase,
    ProblemReason, Release, ResourceVersion, Resources, Stray, Uid,
};
use orch_node_membership::{EnrolmentRequest, EnrolmentStep, enrolment_step, keep_allocations_of_deleted_node};
use orch_state::{Filter, State};
use serde_json::json;

use crate::environment::{Environment, version_until};
use crate::folders::Folders;
use crate::network::{Network, Ticket, separately};
use crate::server::{Link, Server, TTL};
use crate::storage::Storage;
use crate::task::Task;
use crate::user::HOST_VOLUME;

pub(crate) const CAPACITY: Resources = Resources {
    cpu: Cpu(4000),
    memory: Bytes::mebibytes(4096),
};

/// Each lasts until the given time.
#[derive(Default)]
pub(crate) struct AgentFaults {
    /// The machine is off, and so are its tasks.
    pub(crate) off: Duration,
    /// Nothing that it sends arrives.
    pub(crate) mute: Duration,
    /// Nothing reaches it.
    pub(crate) deaf: Duration,
    /// Only its heartbeats are lost.
    pub(crate) no_heartbeats: Duration,
    /// It is heard, and can start nothing.
    pub(crate) full: Duration,
}

/// Time without a heartbeat, counting only that in which some server could have taken one.
#[derive(Default)]
pub(crate) struct Silence {
    pub(crate) present: Duration,
    /// Since the cluster last marked the node as heard.
    pub(crate) longest: Duration,
    pub(crate) is_believed: bool,
}

pub(crate) struct Agent {
    pub(crate) name: NodeName,
    pub(crate) faults: AgentFaults,
    pub(crate) tasks: BTreeMap<Uid, Task>,
    /// How many tasks that ran it was told to stop.
    pub(crate) stops: usize,
    pub(crate) silence: Silence,
    /// Only in the seeds that have volumes.
    pub(crate) storage: Option<Storage>,
    pub(crate) folders: Folders,
    /// Until then it runs the last release.
    pub(crate) upgrade_at: Option<Duration>,
    is_full: bool,
    link: Link,
    node: Option<Node>,
    listed: BTreeMap<Uid, Allocation>,
    cluster_id: Uid,
    cluster_version: Release,
    seen: ResourceVersion,
    awaited: Option<Ticket>,
    next_heartbeat: Duration,
    next_report: Duration,
}

impl Agent {
    pub(crate) fn new(name: &str, link: Link, has_storage: bool) -> Self {
        Self {
            name: name.into(),
            faults: AgentFaults::default(),
            tasks: BTreeMap::new(),
            stops: 0,
            silence: Silence::default(),
            storage: has_storage.then(Storage::default),
            folders: Folders::default(),
            upgrade_at: None,
            is_full: false,
            link,
            node: None,
            listed: BTreeMap::new(),
            cluster_id: Uid::default(),
            cluster_version: Release::default(),
            seen: ResourceVersion::default(),
            awaited: None,
            next_heartbeat: Duration::ZERO,
            next_report: Duration::ZERO,
        }
    }

    pub(crate) fn running(&self, now: Duration) -> impl Iterator<Item = &Allocation> {
        let tasks = self
            .tasks
            .values()
            .filter(move |task| task.phase == Phase::Running && now >= self.faults.off);
        tasks.map(|task| &task.allocation)
    }

    pub(crate) fn step(&mut self, servers: &mut [Server], network: &mut Network, environment: &mut Environment) {
        let now = environment.now;
        if now < self.faults.off {
            return;
        }
        self.is_full = now < self.faults.full;
        let is_closed = self.node.as_ref().is_some_and(|node| !node.status.problems.is_empty());
        for task in self.tasks.values_mut() {
            let is_held = self.is_full && task.phase == Phase::Pending && !task.is_stopping();
            task.is_stranded = is_held && is_closed;
            if !is_held {
                task.step(environment);
            }
        }
        let Some(index) = self.link.connect(servers, environment) else {
            return;
        };
        let server = &mut servers[index];
        if now >= self.faults.deaf && server.work_version > self.seen {
            self.seen = server.work_version;
            self.observe(&server.state, environment);
        }
        network.answer(&mut self.awaited, now);
        if now < self.faults.mute {
            return;
        }
        if self.node.is_some() && now >= self.next_heartbeat.max(self.faults.no_heartbeats) {
            server.heartbeats.hear(self.name.clone(), now);
            self.silence.present = Duration::ZERO;
            self.next_heartbeat = now + TTL / 4;
            let writes = self
                .identity()
                .map(|caller| keep_allocations_of_deleted_node(&server.state, &caller))
                .unwrap_or_default();
            if !writes.is_empty() {
                network.send(servers, index, Identity::ApiServer, separately(writes), now);
                return;
            }
        }
        if self.awaited.is_some() || now < self.next_report {
            return;
        }
        self.next_report = environment.within(Duration::from_millis(600));
        let (caller, writes) = match (&self.node, self.identity()) {
            (Some(node), Some(identity)) => {
                let calls = self
                    .storage
                    .as_mut()
                    .map(|storage| storage.work(node, &self.tasks, environment));
                let writes = [calls.unwrap_or_default(), self.folders.keep(&self.name, &self.tasks)];
                (identity, self.report(node, writes.into_iter().flatten().collect()))
            }
            _ => match enrolment_step(
                &server.state,
                &mut server.heartbeats,
                &EnrolmentRequest {
                    name: &self.name,
                    enrolment: &Enrolment {
                        secret: self.name.to_string(),
                        ..Enrolment::default()
                    },
                    probe: None,
                },
                environment.wall(server.skew),
                now,
            ) {
                Ok(EnrolmentStep::Write(write)) => (Identity::ApiServer, vec![write]),
                _ => return,
            },
        };
        self.awaited = (!writes.is_empty()).then(|| network.send(servers, index, caller, separately(writes), now));
    }

    fn identity(&self) -> Option<Identity> {
        Some(Identity::Node {
            name: self.name.clone(),
            uid: self.node.as_ref()?.metadata.uid,
        })
    }

    fn observe(&mut self, state: &State, environment: &mut Environment) {
        self.node = state.object(&ObjectKey::global(&self.name));
        self.cluster_version = state.cluster_version().clone();
        let Some(identity) = self.identity() else { return };
        self.cluster_id = state
            .get(Kind::Cluster, &ObjectKey::global(Cluster::NAME))
            .map(|one| one.uid)
            .unwrap_or_default();
        let filter = Filter::all(Kind::Allocation).visible_to(&identity);
        self.listed = state
            .select(&filter)
            .filter_map(|entry| Some((entry.uid, state.object(&entry.key)?)))
            .collect();
        let filter = Filter::all(Kind::Volume).visible_to(&identity);
        self.folders.listed = state
            .select(&filter)
            .filter_map(|entry| state.object(&entry.key))
            .collect();
        if let Some(storage) = &mut self.storage {
            storage.listed.clone_from(&self.folders.listed);
        }
        for (uid, allocation) in self.listed.iter().filter(|(_, one)| !one.status.phase.is_finished()) {
            let mut local = allocation.spec.folders.iter().filter(|usage| !usage.volume.is_empty());
            let is_ready = local.all(|usage| self.folders.is_ready(usage.id, &self.name, &self.tasks));
            let new = || Task::new(allocation, state.object(&allocation.version_key()));
            let task = self.tasks.entry(*uid).or_insert_with(new);
            task.has_folders |= is_ready;
            task.observe(allocation, state, environment);
        }
        let strays_to_stop = self.node.iter().flat_map(|node| &node.status.strays_to_stop);
        let unwanted = self
            .listed
            .iter()
            .filter(|(_, allocation)| !allocation.is_wanted())
            .map(|(uid, _)| uid);
        for uid in unwanted.chain(strays_to_stop) {
            if let Some(task) = self.tasks.get_mut(uid).filter(|task| !task.is_stopping()) {
                self.stops += usize::from(task.phase == Phase::Running);
                task.next = Some((environment.within(Duration::from_secs(3)), Phase::Stopped));
            }
        }
    }

    fn report(&self, node: &Node, mut writes: Vec<Write>) -> Vec<Write> {
        let mut strays = Vec::new();
        let known = version_until(self.upgrade_at).min(self.cluster_version.clone());
        for (uid, task @ Task { allocation, phase, .. }) in &self.tasks {
            match self.listed.get(uid) {
                Some(listed) => writes.extend(task.report(&listed.status, &known).map(|patch| {
                    Write::new(Action::PatchStatus, Kind::Allocation, listed.metadata.key(), &patch).if_uid(*uid)
                })),
                None if !phase.is_finished() => {
                    let ObjectKey { namespace, name } = allocation.metadata.key();
                    let resources = allocation.spec.resources;
                    let ports = if known == Release::current() {
                        allocation.spec.ports.clone()
                    } else {
                        Vec::new()
                    };
                    strays.push(Stray {
                        namespace,
                        name,
                        uid: *uid,
                        cluster_id: self.cluster_id,
                        resources,
                        ports,
                    });
                }
                _ => {}
            }
        }
        let status = &node.status;
        let version = version_until(self.upgrade_at).to_string();
        let is_described = status.capacity == CAPACITY && status.agent.as_ref().is_some_and(|it| it.version == version);
        let unlisted = self.folders.unlisted(&self.name);
        let is_sick = self.is_full && known == Release::current();
        let problems =
            Vec::from_iter(is_sick.then(|| NodeProblem::new(ProblemReason::DiskPressure, "its disk is full")));
        let is_described = is_described && status.storage.unlisted_folders == unlisted && status.problems == problems;
        if !is_described || status.strays != strays || (status.awaiting_report && writes.is_empty()) {
            let mut patch =
                json!({"status": {"capacity": CAPACITY, "drivers": ["process", "docker"], "strays": strays}});
            patch["status"]["agent"] = json!({"version": version, "features": [AgentInfo::PRIVILEGED, AgentInfo::PROCESS_MOUNTS], "hostVolumes": [HOST_VOLUME]});
            if status.storage.unlisted_folders != unlisted {
                patch["status"]["storage"] = json!({"unlistedFolders": unlisted});
            }
            if status.problems != problems {
                patch["status"]["problems"] = json!(problems);
            }
            if writes.is_empty() {
                patch["status"]["awaitingReport"] = false.into();
            }
            // A late copy of an older report must not overwrite a newer one.
            patch["metadata"] = json!({"resourceVersion": node.metadata.resource_version});
            writes.push(Write::new(Action::PatchStatus, Kind::Node, node.metadata.key(), &patch));
        }
        writes
    }
}
