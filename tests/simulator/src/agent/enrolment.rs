//! How an agent gets a credential. The server's steps and the folder's identity are the real ones.

use std::time::Duration;

use orch_agent_core::node::FolderIdentity;
use orch_api::wire::{Enrolment, FormerEnrolment, Provenance};
use orch_api::{AgentLocation, Cluster, Identity, Reason};
use orch_node_membership::{AgentProbe, EnrolmentRequest, EnrolmentStep, enrolment_step};

use super::services::Surroundings;
use crate::clock::{TICK, seconds};
use crate::control_plane::{ControlPlane, Ticket};
use crate::host::{Credential, Host};
use crate::situation::Situation;
use crate::story::Detail;

pub(super) enum Answer {
    Enrolled(Credential),
    /// The agent must stop speaking for the node.
    Refused,
    NotYet,
}

pub(super) struct Enroller {
    pub(super) location: Option<AgentLocation>,
    identity: FolderIdentity,
    secret: String,
    probe: Option<AgentProbe>,
    awaited: Option<Ticket>,
    asks_at: Duration,
}

fn identity_of(host: &Host) -> FolderIdentity {
    FolderIdentity {
        folder: host.folder.state.file.to_string(),
        machine: format!("machine-{}", host.number),
        kernel: host.boot_id(),
        boot: host.boot_id(),
        ..FolderIdentity::default()
    }
}

pub(super) fn drop_records_left_behind(host: &mut Host) {
    let identity = identity_of(host);
    let state = &mut host.folder.state;
    if let Some(earlier) = &state.identity {
        state
            .records
            .retain(|_, (record, _)| !identity.has_left_behind(earlier, record));
    }
}

impl Enroller {
    pub(super) fn new(host: &Host) -> Self {
        let state = &host.folder.state;
        let mut identity = identity_of(host);
        let location = AgentLocation {
            id: format!("seat-{}-{}", identity.boot, identity.folder),
            host: host.plan.node.to_string(),
            data_dir: "/data".into(),
            machine: identity.machine.clone(),
            boot: identity.boot.clone(),
        };
        let is_copy = state
            .identity
            .as_ref()
            .is_some_and(|earlier| identity.continue_from(earlier));
        Self {
            location: (!host.plan.is_older).then_some(location),
            identity,
            secret: if is_copy { String::new() } else { state.secret.clone() },
            probe: None,
            awaited: None,
            asks_at: Duration::ZERO,
        }
    }

    /// The stored one, if it was given to this location.
    pub(super) fn first_credential(&self, host: &Host) -> Option<Credential> {
        if self.identity.is_admitted || self.location.is_none() {
            host.folder.state.credential
        } else {
            None
        }
    }

    /// Takes the request one step further. With `is_speaking`, the agent has a session meanwhile.
    pub(super) fn ask(
        &mut self,
        server: usize,
        is_speaking: bool,
        plane: &mut ControlPlane,
        around: &mut Surroundings,
    ) -> Answer {
        let now = around.environment.now;
        plane.network.answer(&mut self.awaited, now);
        if self.awaited.is_some() || now < self.asks_at || !plane.servers[server].is_current(&plane.store, now) {
            return Answer::NotYet;
        }
        if self.secret.is_empty() {
            if around.is_disk_full() {
                return Answer::NotYet;
            }
            self.secret = around.environment.new_uid().to_string();
            self.store(around.host);
        }
        let enrolment = self.enrolment(is_speaking, around.host);
        let name = around.host.plan.node.clone();
        let request = EnrolmentRequest {
            name: &name,
            enrolment: &enrolment,
            credential_of: around
                .host
                .folder
                .state
                .credential
                .map(|credential| credential.node_uid),
            probe: self.probe.as_ref(),
        };
        let asked = &mut plane.servers[server];
        match enrolment_step(&asked.state, &mut asked.heartbeats, &request, asked.clock.at(now), now) {
            Ok(EnrolmentStep::Write(write)) => {
                self.awaited = Some(plane.send(server, Identity::ApiServer, vec![write], now))
            }
            Ok(EnrolmentStep::Call(mut probe)) => {
                asked.is_summary_due |= asked.heartbeats.hear(name, now);
                probe.is_answered = plane.listeners.contains(&Some(probe.node_uid));
                self.probe = Some(probe);
                self.asks_at = now + TICK;
            }
            Ok(EnrolmentStep::Enrolled(node_uid)) => {
                let cluster_id = plane
                    .store
                    .get::<Cluster>(&Cluster::key())
                    .map(|cluster| cluster.metadata.uid);
                let credential = Credential {
                    cluster_id: cluster_id.unwrap_or_default(),
                    node_uid,
                };
                self.probe = None;
                self.identity.admitted();
                self.store(around.host);
                around.host.folder.state.credential = Some(credential);
                return Answer::Enrolled(credential);
            }
            Err(refusal) => {
                self.probe = None;
                self.asks_at = around.environment.within(seconds(1));
                if refusal.reason == Reason::Deposed && !is_speaking {
                    self.give_way(around);
                }
                return Answer::Refused;
            }
        }
        Answer::NotYet
    }

    fn enrolment(&self, is_speaking: bool, host: &Host) -> Enrolment {
        let secret = self.secret.clone();
        if host.plan.is_older {
            return Enrolment {
                secret,
                ..Enrolment::default()
            };
        }
        let former = host
            .folder
            .state
            .credential
            .map(|Credential { cluster_id, node_uid }| FormerEnrolment { cluster_id, node_uid });
        let provenance = if is_speaking {
            Provenance::Speaking
        } else {
            self.identity.provenance
        };
        Enrolment {
            secret,
            agent_location: self.location.clone(),
            provenance,
            former,
            stay: false,
        }
    }

    fn store(&self, host: &mut Host) {
        host.folder.state.secret.clone_from(&self.secret);
        if !host.plan.is_older {
            host.folder.state.identity = Some(self.identity.clone());
        }
    }

    fn give_way(&mut self, around: &mut Surroundings) {
        around.environment.reach(Situation::SecondAgentIsDeposed);
        around.environment.tell(
            Detail::Writes,
            format_args!("the agent of machine {} gives way", around.host.number),
        );
        if let Some(credential) = around.host.folder.state.credential {
            let now = around.clocks().wall;
            around.services.table.stop_all(credential.cluster_id, now);
        }
        if self.identity.give_way() {
            self.secret.clear();
        }
    }
}
