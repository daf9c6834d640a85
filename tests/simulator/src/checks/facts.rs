//! What several checks need to remember, and what they all are given.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use orch_agent_core::Assignment;
use orch_api::{Allocation, Group, JobSpec, Liveness, Node, NodeName, Object, ObjectKey, StopReason, Text, Uid};

use crate::clock::{TICK, seconds};
use crate::control_plane::{ObjectChange, TTL};
use crate::host::Instance;
use crate::violation::Verdict;
use crate::workload::{Happening, Run, Slot, as_written};
use crate::world::World;

/// Longer than a generated task that keeps failing takes from one failure to the next.
const RECENTLY: Duration = seconds(30);

/// One or a few invariants. Each method is called in the order of what it is told.
pub(super) trait Check {
    /// A machine has done something.
    fn happened(&mut self, _happening: &Happening, _scene: &Scene) -> Verdict {
        Ok(())
    }

    /// An object was written, but for a renewal or a restore.
    fn written(&mut self, _change: &ObjectChange, _scene: &Scene) -> Verdict {
        Ok(())
    }

    /// An earlier snapshot, or the store as it was, has been restored.
    fn restored(&mut self, _scene: &Scene) {}

    /// Called twice a second, and after anything has happened.
    fn look(&mut self, _instances: &[Instance], _scene: &Scene) -> Verdict {
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub(super) world: &'a World,
    pub(super) facts: &'a Facts,
    pub(super) now: Duration,
}

impl<'a> Scene<'a> {
    /// The processes of all machines.
    pub(super) fn living(self) -> impl Iterator<Item = &'a Rc<Run>> {
        self.world
            .machines
            .iter()
            .flat_map(|machine| machine.host.kernel.living())
            .map(|process| &process.run)
    }

    /// Whether the job, as written, has had an allocation on one of these.
    pub(super) fn was_on(self, job: &ObjectKey, nodes: &BTreeSet<NodeName>) -> bool {
        nodes
            .iter()
            .any(|node| self.facts.placed.contains(&(job.clone(), node.clone())))
    }

    pub(super) fn may_be_preempted(self, job: &ObjectKey) -> bool {
        let priorities = &self.facts.priorities;
        priorities.values().max() > priorities.get(job)
    }

    /// Whether an instance of the job has been asked to leave its node.
    pub(super) fn has_moves(self, job: &ObjectKey) -> bool {
        self.world.causes.evicted.contains(job) || self.was_on(job, &self.world.causes.drained)
    }

    pub(super) fn node(self, name: &NodeName) -> Option<&'a Node> {
        self.world.plane.store.get(&ObjectKey::global(name))
    }

    pub(super) fn has_recent_trouble(self) -> bool {
        self.facts.troubled_at.values().any(|at| self.now < *at + RECENTLY)
    }

    /// Timers from before a step of the clock follow the new one once a controller or an agent has restarted.
    pub(super) fn may_have_lost_time(self) -> bool {
        let causes = &self.world.causes;
        causes.has_clock_stepped
            && (!causes.control_plane_faults_end.is_zero()
                || !causes.controllers_away.is_empty()
                || self.world.plane.processes.len() > 1)
    }
}

/// Which job, by its uid, and which generation of it.
#[derive(Clone, PartialEq)]
pub(super) struct VersionId {
    pub(super) job: Uid,
    pub(super) generation: u64,
}

pub(super) struct StoredVersion {
    pub(super) id: VersionId,
    pub(super) spec: JobSpec,
    pub(super) at: Duration,
}

/// Time without a heartbeat, counting only that in which some server could have taken one.
#[derive(Default)]
pub(super) struct Silence {
    present: Duration,
    /// Since the cluster last marked the node as heard.
    pub(super) longest: Duration,
}

pub(super) fn is_believed_silent(node: &Node) -> bool {
    matches!(node.liveness(), Liveness::Held | Liveness::Expired) && !node.is_unconfirmed()
}

/// Jobs are named as written.
#[derive(Default)]
pub(super) struct Facts {
    /// When a task of each job last crashed, failed to start or failed a check for a fault of its own.
    pub(super) troubled_at: BTreeMap<ObjectKey, Duration>,
    /// The allocations of those tasks.
    pub(super) troubled: BTreeSet<Uid>,
    /// Every one that there has been, by namespace and name.
    pub(super) versions: BTreeMap<ObjectKey, StoredVersion>,
    /// When each allocation was first stored.
    placed_at: BTreeMap<Uid, Duration>,
    /// Those of which a task could not start for a fault of their node.
    pub(super) stranded: BTreeSet<Uid>,
    /// Those that may run though the operator has said, or a snapshot suggests, that they do not.
    pub(super) presumed_off: BTreeSet<Uid>,
    /// The allocations that were stopped for a higher priority, and when that last befell each job.
    pub(super) preempted: BTreeSet<Uid>,
    pub(super) preempted_at: BTreeMap<ObjectKey, Duration>,
    pub(super) silences: BTreeMap<NodeName, Silence>,
    orphans: BTreeSet<Uid>,
    placed: BTreeSet<(ObjectKey, NodeName)>,
    priorities: BTreeMap<ObjectKey, u8>,
}

impl Facts {
    pub(super) fn happened(&mut self, happening: &Happening, now: Duration) {
        let workload = match happening {
            Happening::Crashed(run) => &run.workload,
            Happening::FailedToStart { workload, .. } | Happening::IsSick(workload) => workload,
            _ => return,
        };
        self.troubled_at.insert(as_written(&Slot::of(workload).job), now);
        self.troubled.insert(workload.uid());
    }

    pub(super) fn written(&mut self, change: &ObjectChange, now: Duration) {
        match &*change.object {
            Object::Allocation(one) if change.before.is_none() => {
                self.placed
                    .insert((as_written(&one.job_key()), one.spec.node_name.clone()));
                self.placed_at.entry(one.metadata.uid).or_insert(now);
            }
            Object::Allocation(one)
                if one.spec.stop_reason == StopReason::Preempted && self.preempted.insert(one.metadata.uid) =>
            {
                self.preempted_at.insert(as_written(&one.job_key()), now);
            }
            Object::Allocation(one) if one.status.stranded => _ = self.stranded.insert(one.metadata.uid),
            Object::Node(node)
                if change.before().is_some_and(is_believed_silent) && node.liveness() == Liveness::Heard =>
            {
                self.silences
                    .entry(node.name())
                    .and_modify(|silence| silence.longest = silence.present);
            }
            Object::JobVersion(version) if !change.is_deleted => {
                let spec = &version.spec;
                self.priorities
                    .insert(as_written(&version.job_key()), spec.template.priority);
                let id = VersionId {
                    job: spec.job_uid,
                    generation: spec.version,
                };
                self.versions.insert(
                    version.metadata.key(),
                    StoredVersion {
                        id,
                        spec: spec.template.clone(),
                        at: now,
                    },
                );
            }
            _ => {}
        }
    }

    pub(super) fn count_silence(&mut self, world: &World) {
        let now = world.now();
        let is_listening = world.plane.is_listening(now);
        for (number, machine) in world.machines.iter().enumerate() {
            let node = &machine.host.plan.node;
            let silence = match self.silences.get_mut(node) {
                Some(silence) => silence,
                None => self.silences.entry(node.clone()).or_default(),
            };
            if machine.heard_at == now {
                silence.present = Duration::ZERO;
            } else if is_listening
                && world.machines[..number]
                    .iter()
                    .all(|earlier| earlier.host.plan.node != *node)
            {
                silence.present += TICK;
                silence.longest = silence.longest.max(silence.present);
            }
        }
    }

    /// To delete a node is to say that it is off, and one that is not heard cannot contradict that. Nor can a snapshot
    /// know of a node that joined later.
    pub(super) fn excuse_orphans(&mut self, world: &World, is_restored: bool) {
        let store = &world.plane.store;
        for machine in &world.machines {
            let name = &machine.host.plan.node;
            let node = store
                .get::<Node>(&ObjectKey::global(name))
                .map(|node| node.metadata.uid);
            let is_unheard = self.silences.get(name).is_some_and(|silence| silence.present > TTL / 2);
            let recorded = machine
                .host
                .folder
                .state
                .records
                .values()
                .map(|(record, _)| &record.assignment);
            let running = machine
                .host
                .kernel
                .living()
                .map(|process| &process.run.workload.assignment);
            for Assignment { key, uid, spec, .. } in recorded.chain(running) {
                let stored = store.get::<Allocation>(key);
                if Some(stored.map_or(spec.node_uid, |one| one.spec.node_uid)) != node {
                    let was_given_up =
                        self.orphans.insert(*uid) && stored.is_some_and(|one| one.status.given_up_at.is_some());
                    if is_restored || is_unheard || was_given_up {
                        self.presumed_off.insert(*uid);
                    }
                }
            }
        }
    }

    pub(super) fn placed_at(&self, run: &Run) -> Duration {
        self.placed_at.get(&run.allocation()).copied().unwrap_or_default()
    }

    pub(super) fn version_run_by(&self, run: &Run) -> Option<&StoredVersion> {
        self.versions.get(&run.workload.version.key.object)
    }

    pub(super) fn group_of(&self, allocation: &Allocation) -> Option<&Group> {
        self.versions
            .get(&allocation.version_key())?
            .spec
            .group(&allocation.spec.group)
    }

    /// The versions of one job, in no order, each with this group if it has one.
    pub(super) fn versions_of<'a>(
        &'a self,
        job: Uid,
        group: &'a Text,
    ) -> impl Iterator<Item = (&'a StoredVersion, Option<&'a Group>)> {
        self.versions
            .values()
            .filter(move |version| version.id.job == job)
            .map(|version| (version, version.spec.group(group)))
    }
}
