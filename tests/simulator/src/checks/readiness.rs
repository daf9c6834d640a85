//! `Ready` is true: it may lag behind the machines, but only by as long as a report takes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use orch_api::{Allocation, ConditionType, Job, Liveness, Node, ObjectKey, Release, Uid};

use super::facts::{Check, Scene};
use crate::clock::seconds;
use crate::host::Instance;
use crate::violation::{Invariant, Verdict};
use crate::workload::{Happening, Run};

/// Covers a check's interval and its timeout.
const REPORTING: Duration = seconds(4);
/// Covers a node's TTL, and a change of leader.
const RECOVERING: Duration = seconds(15);

struct Crashes {
    last: Rc<Run>,
    at: Duration,
    in_a_row: u32,
}

#[derive(Default)]
pub(super) struct Readiness {
    /// Since when each job has said so, and been short of instances that serve.
    false_since: BTreeMap<ObjectKey, Duration>,
    crashes: BTreeMap<Uid, Crashes>,
}

fn says_ready(job: &Job) -> bool {
    !job.spec.r#type.is_batch()
        && !job.spec.stopped
        && job.is_observed()
        && job.status.conditions.is_true(ConditionType::Ready)
}

impl Check for Readiness {
    fn happened(&mut self, happening: &Happening, scene: &Scene) -> Verdict {
        if let Happening::Crashed(run) = happening
            && run.is_main()
        {
            let is_close = |earlier: &&Crashes| {
                earlier.last.task == run.task
                    && scene.now < earlier.at + seconds(6)
                    && scene.now - run.started_at <= earlier.at - earlier.last.started_at + seconds(1)
            };
            let earlier = self
                .crashes
                .get(&run.allocation())
                .filter(is_close)
                .map_or(0, |earlier| earlier.in_a_row);
            self.crashes.insert(
                run.allocation(),
                Crashes {
                    last: run.clone(),
                    at: scene.now,
                    in_a_row: earlier + 1,
                },
            );
        }
        Ok(())
    }

    fn look(&mut self, instances: &[Instance], scene: &Scene) -> Verdict {
        let causes = &scene.world.causes;
        let store = &scene.world.plane.store;
        if !causes.blind_until.is_zero() && scene.now < causes.blind_until + RECOVERING {
            self.false_since.clear();
            return Ok(());
        }
        // The work of an agent that has stopped cleanly is taken to be as it was, for as long as it may stay away.
        let is_on_leave = |node: &Node| node.status.agent_stopped && node.liveness() == Liveness::Heard;
        let on_leave = BTreeSet::from_iter(store.all::<Node>().filter(|node| is_on_leave(node)).map(Node::name));
        let mut false_since = BTreeMap::new();
        for job in store
            .all::<Job>()
            .filter(|job| says_ready(job) && !scene.was_on(&job.metadata.key(), &on_leave))
        {
            let key = job.metadata.key();
            for group in &job.status.groups {
                let own = instances.iter().filter(|one| one.serves).map(|one| &one.main.run.slot);
                let serving =
                    BTreeSet::from_iter(own.filter(|slot| slot.job == key && slot.group == group.name)).len() as u32;
                let desired = if job.spec.r#type.is_per_node() {
                    group.desired
                } else {
                    job.spec.group(&group.name).map_or(0, |group| group.count)
                };
                if serving < desired {
                    let since = self.false_since.get(&key).copied().unwrap_or(scene.now);
                    false_since.insert(key.clone(), since);
                    Invariant::ReadyIsTrue.require(scene.now < since + REPORTING, || {
                        format!("{key} is Ready, and {} serves with {serving} of {desired}", group.name)
                    })?;
                }
            }
        }
        self.false_since = false_since;

        for Crashes { last, at, in_a_row } in self.crashes.values().filter(|crashes| crashes.in_a_row > 1) {
            let key = &last.slot.job;
            // A turn or a restart forgives what went before it.
            let is_fresh = (*at + seconds(1)..*at + seconds(3)).contains(&scene.now)
                && causes.edited_at(key) + seconds(2) < last.started_at
                && !causes.singled_out.contains(&last.allocation());
            let is_wanted = store
                .get::<Allocation>(&last.workload.assignment.key)
                .is_some_and(|one| one.is_wanted() && one.spec.restart_grant == 0);
            // A job on every node does not wait for one that is closed.
            let is_left = last.workload.job_type().is_per_node()
                && (causes.has_cordoned || causes.drained.contains(&last.node))
                && !scene.living().any(|other| other.is_beside(last));
            let is_hidden = is_fresh
                && is_wanted
                && !is_left
                && !on_leave.contains(&last.node)
                && !last.is_under_older_agent
                && store.get::<Job>(key).is_some_and(says_ready);
            let can_say = *store.state.cluster_version() == Release::current();
            Invariant::ReadyIsTrue.require(!(is_hidden && can_say), || {
                format!("{key} is Ready, and {last} has crashed {in_a_row} times in a row")
            })?;
        }
        Ok(())
    }
}
