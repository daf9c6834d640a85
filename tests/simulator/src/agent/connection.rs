//! An agent's heartbeats and reports, through one session after another.

use std::time::Duration;

use orch_agent_core::node::{LabelsAndTaints, NodeFacts, status_patch};
use orch_agent_core::volumes::unlisted_folders;
use orch_api::wire::{Action, Write};
use orch_api::{AgentInfo, HostNetwork, Identity, Kind, NodeStorage, ObjectKey, Release, Resources, Uid, V0_1};
use orch_authorization::check_credential;
use orch_node_membership::keep_allocations_of_deleted_node;
use serde_json::json;

use super::csi::{self, CsiWorkers};
use super::enrolment::{Answer, Enroller};
use super::local_volumes;
use super::network::{Contact, Follower};
use super::services::Surroundings;
use super::session::{News, Session};
use crate::clock::{NEVER, milliseconds};
use crate::control_plane::{ControlPlane, Link, TTL, Ticket};
use crate::host::Credential;
use crate::workload::{GPU, HOST_NETWORK, HOST_PATH, HOST_VOLUME, ZONE};

/// One sort of report, of which one request at a time is on its way.
#[derive(Default)]
struct Channel {
    awaited: Option<Ticket>,
    /// When to look for something to report.
    due_at: Option<Duration>,
}

impl Channel {
    fn is_due(&mut self, now: Duration) -> bool {
        self.awaited.is_none() && self.due_at.take_if(|at| *at <= now).is_some()
    }

    /// Returns whether the request has just failed, in part or whole. All is looked at again a moment after an answer.
    fn has_failed(&mut self, plane: &mut ControlPlane, now: Duration) -> bool {
        let Some(answer) = plane.network.answer(&mut self.awaited, now) else {
            return false;
        };
        self.due_at = Some(self.due_at.unwrap_or(NEVER).min(now + milliseconds(200)));
        !answer.is_ok_and(|reply| reply.failures.iter().all(Option::is_none))
    }
}

pub(super) struct Connection {
    /// When a server last took a heartbeat.
    pub(super) heard_at: Duration,
    pub(super) follower: Follower,
    link: Link,
    enroller: Enroller,
    session: Option<Session>,
    /// The session goes on meanwhile.
    must_enrol: bool,
    beats_at: Duration,
    allocations: Channel,
    /// Those whose reports are on their way.
    reported: Vec<Uid>,
    node: Channel,
    volumes: Channel,
    csi: CsiWorkers,
}

impl Connection {
    pub(super) fn new(link: Link, around: &mut Surroundings) -> Self {
        let enroller = Enroller::new(around.host);
        let credential = enroller.first_credential(around.host);
        let mut connection = Self {
            heard_at: Duration::ZERO,
            follower: Follower::default(),
            link,
            enroller,
            session: None,
            must_enrol: true,
            beats_at: Duration::ZERO,
            allocations: Channel::default(),
            reported: Vec::new(),
            node: Channel::default(),
            volumes: Channel::default(),
            csi: CsiWorkers::default(),
        };
        connection.begin_session(credential, around);
        connection
    }

    fn begin_session(&mut self, credential: Option<Credential>, around: &mut Surroundings) {
        around.services.table.await_list();
        self.session = credential.map(|credential| Session::new(credential, around));
        self.follower = Follower::default();
        self.must_enrol = credential.is_none();
        // The first report should precede the node's turning ready.
        self.beats_at = around.environment.now + milliseconds(300);
    }

    /// There may be something to report.
    pub(super) fn note_news(&mut self, now: Duration) {
        for channel in [&mut self.allocations, &mut self.node, &mut self.volumes] {
            channel.due_at = Some(now);
        }
    }

    pub(super) fn step(&mut self, plane: &mut ControlPlane, around: &mut Surroundings) -> News {
        let now = around.environment.now;
        let faults = &around.host.faults;
        let can_hear = now >= faults.deaf;
        let can_speak = now >= faults.mute;
        let server = self.link.connect(&plane.servers, around.environment);
        let session = if server.is_some() && can_hear && can_speak {
            self.session.as_ref()
        } else {
            None
        };
        plane.set_listener(around.host.number, session.map(|session| session.credential.node_uid));
        let Some(server) = server else { return News::default() };
        if self.must_enrol && can_hear && can_speak {
            match self.enroller.ask(server, self.session.is_some(), plane, around) {
                Answer::Enrolled(credential) => self.begin_session(Some(credential), around),
                Answer::Refused => self.begin_session(None, around),
                Answer::NotYet => {}
            }
        }
        if can_speak && now >= self.beats_at.max(around.host.faults.no_heartbeats) {
            self.beat(server, can_hear, plane, around);
        }
        let mut news = News::default();
        let Some(session) = &mut self.session else { return news };
        let connected = &plane.servers[server];
        if can_hear {
            news = session.follow(
                &plane.store,
                connected.cursor,
                connected.state.cluster_version(),
                around,
            );
        }
        if can_hear && can_speak && connected.is_current(&plane.store, now) {
            if session.fetch_versions(&plane.store, around) {
                around.services.table.wake_all();
                news.is_any = true;
            }
            news.is_any |= around.services.sources.refresh(&plane.store, &session.identity, now);
            around.services.renewers.api_answered_at = now;
        }
        if can_hear {
            let contact = Contact {
                server,
                session,
                location: self.enroller.location.as_ref().map_or("", |location| &location.id),
                can_speak,
            };
            self.follower.step(&contact, plane, around);
        }
        if can_speak {
            self.report(server, plane, around);
        }
        news
    }

    fn beat(&mut self, server: usize, can_hear: bool, plane: &mut ControlPlane, around: &mut Surroundings) {
        let Some(Session { identity, .. }) = &self.session else {
            return;
        };
        let now = around.environment.now;
        let connected = &mut plane.servers[server];
        let name = &around.host.plan.node;
        let location = self.enroller.location.as_ref().map_or("", |location| &location.id);
        let is_known = check_credential(&connected.state, identity).is_ok();
        let placed = connected.state.check_agent_location(&ObjectKey::global(name), location);
        // A server refuses only on the word of a current cache.
        if (!is_known || placed != Ok(false)) && !connected.is_current(&plane.store, now) {
            return;
        }
        self.beats_at = now + TTL / 4;
        if !is_known {
            let writes = keep_allocations_of_deleted_node(&connected.state, identity);
            plane.send(server, Identity::ApiServer, writes, now);
            self.must_enrol |= can_hear;
            return;
        }
        let Ok(is_unrecorded) = placed else {
            if can_hear {
                self.begin_session(None, around);
            }
            return;
        };
        connected.is_summary_due |= connected.heartbeats.hear(name.clone(), now);
        self.heard_at = now;
        let are_away = connected.heartbeats.are_controllers_away(&connected.state, now) && !around.host.plan.is_older;
        if can_hear {
            self.must_enrol |= is_unrecorded;
            if std::mem::replace(&mut around.services.health.controllers_are_away, are_away) != are_away {
                around.services.table.wake_all();
            }
        }
    }

    fn report(&mut self, server: usize, plane: &mut ControlPlane, around: &mut Surroundings) {
        let now = around.environment.now;
        if self.allocations.has_failed(plane, now) {
            around.services.table.touch(self.reported.drain(..));
        }
        self.node.has_failed(plane, now);
        self.volumes.has_failed(plane, now);
        let Some(session) = &self.session else { return };
        let node = session.credential.node_uid;
        let mut send = |writes: Vec<Write>| {
            (!writes.is_empty()).then(|| plane.send(server, session.identity.clone(), writes, now))
        };
        if self.allocations.is_due(now) {
            let table = &mut around.services.table;
            let reports = table.take_reports(256);
            self.reported = reports.iter().map(|due| due.uid).collect();
            let writes = reports.into_iter().map(|due| {
                Write::new(
                    Action::PatchStatus,
                    Kind::Allocation,
                    due.key,
                    &due.report.patch(due.number, table.cluster_version()),
                )
                .if_uid(due.uid)
            });
            self.allocations.awaited = send(writes.collect());
        }
        if self.volumes.is_due(now) {
            let mounts = around.host.folder.mounts.len();
            let mut writes = self.csi.reconcile(node, around);
            writes.extend(local_volumes::reconcile(around));
            self.volumes.awaited = send(writes);
            self.volumes.due_at = self.csi.are_busy().then_some(now + milliseconds(100));
            if mounts != around.host.folder.mounts.len() {
                self.node.due_at = Some(now);
            }
        }
        if self.node.is_due(now) {
            self.node.awaited = send(describe_node(around).into_iter().collect());
        }
    }

    /// Tells the cluster that the agent stops while its tasks run on. It waits for no answer.
    pub(super) fn take_leave(&mut self, plane: &mut ControlPlane, around: &mut Surroundings) {
        let now = around.environment.now;
        if let Some(session) = &self.session
            && now >= around.host.faults.mute
            && let Some(server) = self.link.connect(&plane.servers, around.environment)
        {
            let patch = json!({"status": {"agentStopped": true}});
            let write = Write::new(
                Action::PatchStatus,
                Kind::Node,
                ObjectKey::global(&around.host.plan.node),
                &patch,
            );
            plane.send(server, session.identity.clone(), vec![write], now);
        }
    }
}

/// The next write that makes the Node true, if it takes one.
fn describe_node(around: &mut Surroundings) -> Option<Write> {
    let node = around.services.table.node()?.clone();
    let plan = &around.host.plan;
    // Taints go first: with its capacity, the node can be given work.
    if node.status.agent.is_none() {
        let flags = LabelsAndTaints {
            labels: [(ZONE.into(), plan.zone.into())].into(),
            taints: plan.has_gpu.then(|| GPU.into()).into_iter().collect(),
        };
        if let Some(patch) = flags.patch(&node, &LabelsAndTaints::default()) {
            return Some(Write::new(Action::Patch, Kind::Node, node.metadata.key(), &patch));
        }
    }
    let records = around.host.folder.local_volumes.values().map(|volume| &volume.record);
    let facts = NodeFacts {
        agent: describe_agent(around),
        drivers: vec!["process", "docker"],
        capacity: plan.capacity,
        reserved: Resources::default(),
        health: around.services.health.clone(),
        storage: NodeStorage {
            unlisted_folders: unlisted_folders(&plan.node, records, around.services.listed_volumes()),
            ..csi::storage(around)
        },
    };
    let now = around.clocks().wall;
    let patch = status_patch(&node.status, facts, &mut around.services.table, now)?;
    Some(Write::new(Action::PatchStatus, Kind::Node, node.metadata.key(), &patch))
}

fn describe_agent(Surroundings { services, host, .. }: &Surroundings) -> AgentInfo {
    let mut features = vec![AgentInfo::PRIVILEGED.into(), AgentInfo::PROCESS_MOUNTS.into()];
    if host.plan.is_networked() {
        features.extend([AgentInfo::SERVICE_NETWORK.into(), AgentInfo::PROCESS_NETWORK.into()]);
    }
    features.extend(services.tenancy.features());
    AgentInfo {
        version: if host.plan.is_older {
            V0_1.to_string()
        } else {
            Release::current().to_string()
        },
        address: format!("10.0.0.{}", host.number + 1),
        features,
        host_paths: vec![HOST_PATH.into()],
        host_volumes: vec![HOST_VOLUME.into()],
        host_networks: vec![HostNetwork {
            name: HOST_NETWORK.into(),
            address: format!("10.1.0.{}", host.number),
        }],
        ..AgentInfo::default()
    }
}
