//! Which Node an enrolling agent becomes, and which one agent speaks for a Node.

use std::time::Duration;

use orch_api::wire::{Enrolment, Provenance, Write};
use orch_api::{
    AgentLocation, Allocation, Bug, Cluster, Group, Job, JobSpec, JobVersion, Kind, Liveness, Node, NodeSpec,
    ObjectKey, ObjectMeta, Reason, Status, Time, Uid, V0_2, Volume,
};
use orch_state::{Filter, State};

use crate::heartbeats::HeartbeatTracker;

/// How long a node that has enrolled keeps its name before its first heartbeat.
const FIRST_HEARTBEAT_GRACE: Duration = Duration::from_secs(30);

pub enum EnrolmentStep {
    Enrolled(Uid),
    /// Make this write, then ask again.
    Write(Write),
    /// Find out whether an agent answers for this Node, then ask again with that.
    Call(AgentProbe),
}

/// A call that finds out whether the agent which a Node records is still there.
#[derive(Clone, Debug, PartialEq)]
pub struct AgentProbe {
    pub node_uid: Uid,
    agent_location: Option<Box<AgentLocation>>,
    pub is_answered: bool,
}

/// An agent that asks for a name.
pub struct EnrolmentRequest<'a> {
    pub name: &'a str,
    /// With hashes in place of the secret, and of the location's machine and boot.
    pub enrolment: &'a Enrolment,
    /// The Node whose credential it asks with, unless that is the join token.
    pub credential_of: Option<Uid>,
    pub probe: Option<&'a AgentProbe>,
}

pub fn enrolment_step(
    state: &State,
    heartbeats: &mut HeartbeatTracker,
    request: &EnrolmentRequest,
    now: Time,
    monotonic: Duration,
) -> Result<EnrolmentStep, Status> {
    let EnrolmentRequest { name, enrolment, .. } = *request;
    if enrolment.stay && !request.is_of_this_cluster(state) {
        return Err(Status::new(Reason::NotFound, "this server is of another cluster"));
    }
    let key = ObjectKey::global(name);
    let Some(mut node) = state.object::<Node>(&key) else {
        // The agent of a Node that was deleted alive comes first, as it still runs the work.
        if enrolment.provenance == Provenance::Second
            && unfinished_on(state, name).next().is_some()
            && !heartbeats.claim(name.into(), state, monotonic)
        {
            return Err(request.refusal(
                Reason::Conflict,
                "was deleted, and its agent may be about to enrol again",
            ));
        }
        let spec = NodeSpec {
            enrolment: enrolment.secret.clone(),
            ..NodeSpec::default()
        };
        let node = Node {
            metadata: ObjectMeta::named(key),
            spec,
            ..Node::default()
        };
        return Ok(EnrolmentStep::Write(Write::create(&node)));
    };
    if request.may_be_same_machine(state, &node) {
        return request.take_over(state, node);
    }
    let age = now.since(node.metadata.creation_timestamp.unwrap_or_default());
    match node.liveness() {
        // An administrator prepared it, perhaps with labels.
        Liveness::NeverHeard if node.spec.enrolment.is_empty() => {
            node.spec.enrolment.clone_from(&enrolment.secret);
            return Ok(EnrolmentStep::Write(Write::update(&node)));
        }
        Liveness::NeverHeard if age < FIRST_HEARTBEAT_GRACE => {}
        Liveness::Heard => {}
        _ if node.is_fenced() => return Ok(request.replace(&node)),
        liveness => {
            // Deleting a silent Node says that the machine is off, and only an operator can know that.
            if let Some(what) = irreplaceable_on(state, &node) {
                let predicate = format!(
                    "belongs to {}, which is silent and may still {what}; if that machine is off for good, run \
                     `orchctl node fence {name}`",
                    node.describe_other_agent()
                );
                return Err(request.refuse(state, &node, false, &predicate));
            }
            // Its silence may be the control plane's, and the newcomer merely the first to get through again.
            if liveness != Liveness::Held || heartbeats.claim(name.into(), state, monotonic) {
                return Ok(request.replace(&node));
            }
        }
    }
    let is_alive = node.liveness() == Liveness::Heard && !node.status.agent_stopped;
    Err(request.refuse(state, &node, is_alive, &in_use(&node)))
}

impl EnrolmentRequest<'_> {
    /// The newcomer gets a new uid, and so inherits no work. What an administrator has forbidden the name stays
    /// forbidden, which takes a single write.
    fn replace(&self, old: &Node) -> EnrolmentStep {
        let deletion = Write::delete(old);
        if !old.is_restricted() || !old.metadata.finalizers.is_empty() || Bug::NewMachineLosesCordon.is_planted() {
            return EnrolmentStep::Write(deletion);
        }
        let spec = NodeSpec {
            enrolment: self.enrolment.secret.clone(),
            ..old.restrictions()
        };
        let new = Node {
            metadata: ObjectMeta::named(old.metadata.key()),
            spec,
            ..Node::default()
        };
        EnrolmentStep::Write(Write {
            preconditions: deletion.preconditions,
            ..Write::create(&new)
        })
    }

    /// Whether this cluster answers for the work that the request has.
    fn is_of_this_cluster(&self, state: &State) -> bool {
        let Cluster { metadata, status, .. } = state.object(&Cluster::key()).unwrap_or_default();
        let replaced = status.restore.unwrap_or_default().replaced_clusters;
        self.enrolment
            .former
            .is_none_or(|former| former.cluster_id == metadata.uid || replaced.contains(&former.cluster_id))
    }

    /// Whether it was a Node of this cluster that has since made way for `node`.
    fn has_lost_name(&self, state: &State, node: &Node) -> bool {
        let cluster_id = state.get(Kind::Cluster, &Cluster::key()).map(|cluster| cluster.uid);
        self.enrolment
            .former
            .is_some_and(|it| Some(it.cluster_id) == cluster_id && it.node_uid != node.metadata.uid)
    }

    /// Whether it looks like the node's own agent after a restart, a reboot or the loss of its data folder.
    fn may_be_same_machine(&self, state: &State, node: &Node) -> bool {
        let Enrolment {
            secret,
            agent_location,
            provenance,
            ..
        } = self.enrolment;
        let locations = node.status.agent_location.as_deref().zip(agent_location.as_ref());
        let is_same_place = locations.is_some_and(|(held, own)| {
            let is_same_machine = held.boot == own.boot || (!own.machine.is_empty() && held.machine == own.machine);
            is_same_machine && (&held.host, &held.data_dir) == (&own.host, &own.data_dir)
        });
        if node.spec.enrolment == *secret {
            // A folder of the first release cannot tell that it is a copy, so its place must.
            locations.is_none() || is_same_place || *provenance != Provenance::Unproven
        } else {
            // A snapshot from the first release has no place to go by, and may have a secret that the agent has since
            // lost.
            let is_its_own = node.status.agent_location.is_none() && self.credential_of == Some(node.metadata.uid);
            (is_same_place || is_its_own) && *provenance != Provenance::Second && !self.has_lost_name(state, node)
        }
    }

    /// The Node keeps its uid, and so its allocations, unless the agent that had it is still there.
    fn take_over(&self, state: &State, mut node: Node) -> Result<EnrolmentStep, Status> {
        let Enrolment {
            secret,
            agent_location,
            provenance,
            ..
        } = self.enrolment;
        let held = node.status.agent_location.clone();
        if let Some(agent_location) = agent_location
            .as_ref()
            .filter(|agent_location| held.as_deref() != Some(agent_location))
        {
            let is_own = held
                .as_ref()
                .map_or(*provenance == Provenance::Speaking, |held| held.id == agent_location.id);
            let may_answer = match node.liveness() {
                Liveness::Heard => !node.status.agent_stopped,
                Liveness::NeverHeard => held.is_some(),
                Liveness::Held | Liveness::Expired => node.is_unconfirmed(),
            };
            if !is_own && may_answer {
                let call = AgentProbe {
                    node_uid: node.metadata.uid,
                    agent_location: held,
                    is_answered: false,
                };
                match self
                    .probe
                    .filter(|made| (made.node_uid, &made.agent_location) == (call.node_uid, &call.agent_location))
                {
                    Some(AgentProbe { is_answered: false, .. }) => {}
                    // One that is speaking would answer the call itself.
                    None if *provenance != Provenance::Speaking => return Ok(EnrolmentStep::Call(call)),
                    _ => return Err(self.refuse(state, &node, true, &in_use(&node))),
                }
            }
            if *state.cluster_version() >= V0_2 {
                node.status.agent_location = Some(Box::new(agent_location.clone()));
                return Ok(EnrolmentStep::Write(Write::update_status(&node)));
            }
        }
        if node.spec.enrolment != *secret {
            node.spec.enrolment.clone_from(secret);
            return Ok(EnrolmentStep::Write(Write::update(&node)));
        }
        Ok(EnrolmentStep::Enrolled(node.metadata.uid))
    }

    /// `Deposed` ends the request's tasks, so it takes certainty that they are not the node's own.
    fn refuse(&self, state: &State, node: &Node, is_alive: bool, predicate: &str) -> Status {
        let Enrolment {
            agent_location,
            provenance,
            ..
        } = self.enrolment;
        let shares_its_tasks = |own: &AgentLocation| {
            node.status
                .agent_location
                .as_ref()
                .is_some_and(|held| (&held.boot, &held.data_dir) == (&own.boot, &own.data_dir))
        };
        let is_deposed = agent_location.as_ref().is_some_and(|own| !shares_its_tasks(own))
            && *provenance != Provenance::Speaking
            && self.is_of_this_cluster(state)
            && (is_alive || self.has_lost_name(state, node));
        self.refusal(if is_deposed { Reason::Deposed } else { Reason::Conflict }, predicate)
    }

    fn refusal(&self, reason: Reason, predicate: &str) -> Status {
        Status::about(reason, Kind::Node, self.name, predicate)
    }
}

fn in_use(node: &Node) -> String {
    format!(
        "is in use by {}; choose another --name, or stop that agent",
        node.describe_other_agent()
    )
}

fn unfinished_on(state: &State, name: &str) -> impl Iterator<Item = Allocation> + use<> {
    let own = Filter::all(Kind::Allocation).with(Allocation::NODE_FIELD, name);
    let all: Vec<_> = state.select(&own).cloned().collect();
    all.into_iter()
        .filter_map(|entry| entry.decoded::<Allocation>())
        .filter(|one| !one.status.phase.is_finished())
}

/// What a silent node may be doing that no other machine may do beside it.
fn irreplaceable_on(state: &State, node: &Node) -> Option<String> {
    let must_run_once = |allocation: &Allocation| {
        let says_so = |spec: JobSpec| spec.group(&allocation.spec.group).map(Group::never_runs_twice);
        // The job as it is now comes first, so that changing it helps.
        let now = state
            .object::<Job>(&allocation.job_key())
            .and_then(|job| says_so(job.spec));
        let then = || says_so(state.object::<JobVersion>(&allocation.version_key())?.spec.template);
        !allocation.is_written_off() && (!allocation.spec.volumes.is_empty() || now.or_else(then).unwrap_or_default())
    };
    let name = &node.metadata.name;
    let work = unfinished_on(state, name)
        .find(must_run_once)
        .map(|one| format!("run {}", one.metadata.key()));
    let volumes = Filter::all(Kind::Volume).with(Volume::NODES_FIELD, name);
    work.or_else(|| {
        state
            .select(&volumes)
            .next()
            .map(|volume| format!("hold the volume {}", volume.key))
    })
}
