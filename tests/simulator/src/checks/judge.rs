//! Shows every check what has happened since it last looked.

use std::collections::BTreeSet;
use std::time::Duration;

use orch_api::{Job, JobType, Kind, Object, ObjectKey, Wait, WaitReason};

use super::addresses::Addresses;
use super::certificates::Certificates;
use super::changes::Changes;
use super::cluster::Cluster;
use super::credentials::Credentials;
use super::data::Data;
use super::exclusive::Exclusive;
use super::facts::{Check, Facts, Scene};
use super::finished::Finished;
use super::order::Order;
use super::proxies::{Proxies, check_settled_proxies};
use super::readiness::Readiness;
use super::settled::{JobJudge, check_cluster, check_network};
use super::situations;
use super::stops::Stops;
use super::traffic::{SPREADING, Traffic};
use super::trials::Trials;
use super::undisturbed::Undisturbed;
use crate::control_plane::ObjectChange;
use crate::host::Instance;
use crate::situation::{Coverage, Situation};
use crate::violation::{Invariant, Verdict, Violation};
use crate::workload::as_written;
use crate::world::World;

#[derive(Default)]
struct Checks {
    undisturbed: Undisturbed,
    stops: Stops,
    data: Data,
    exclusive: Exclusive,
    changes: Changes,
    finished: Finished,
    order: Order,
    readiness: Readiness,
    cluster: Cluster,
    addresses: Addresses,
    traffic: Traffic,
    proxies: Proxies,
    trials: Trials,
    certificates: Certificates,
    credentials: Credentials,
}

impl Checks {
    fn each(&mut self, ask: impl FnMut(&mut dyn Check) -> Verdict) -> Verdict {
        let Self {
            undisturbed,
            stops,
            data,
            exclusive,
            changes,
            finished,
            order,
            readiness,
            cluster,
            addresses,
            traffic,
            proxies,
            trials,
            certificates,
            credentials,
        } = self;
        let all: [&mut dyn Check; 15] = [
            exclusive,
            data,
            undisturbed,
            stops,
            changes,
            finished,
            order,
            readiness,
            cluster,
            addresses,
            traffic,
            proxies,
            trials,
            certificates,
            credentials,
        ];
        all.into_iter().try_for_each(ask)
    }
}

#[derive(Default)]
pub(crate) struct Judge {
    pub(crate) coverage: Coverage,
    /// Of anything but the members' own records.
    pub(crate) last_write_at: Duration,
    facts: Facts,
    checks: Checks,
    commits: usize,
    /// The jobs that have lacked room, data or a node since the last fault.
    obstructed: BTreeSet<ObjectKey>,
}

fn instances(world: &World) -> Vec<Instance<'_>> {
    world
        .machines
        .iter()
        .flat_map(|machine| machine.host.kernel.instances(world.now()))
        .collect()
}

impl Judge {
    /// Call this after each tick.
    pub(crate) fn watch(&mut self, world: &mut World) -> Verdict {
        let happenings = std::mem::take(&mut world.environment.happenings);
        let world = &*world;
        let now = world.now();
        let store = &world.plane.store;
        self.facts.count_silence(world);
        for index in std::mem::replace(&mut self.commits, store.log.len())..store.log.len() {
            if store.restores.contains(&index) {
                self.facts.excuse_orphans(world, store.has_lost_writes);
                let scene = Scene {
                    world,
                    facts: &self.facts,
                    now,
                };
                self.checks.each(|check| {
                    check.restored(&scene);
                    Ok(())
                })?;
            } else if !store.log[index].is_renewal() {
                store.log[index]
                    .changes
                    .iter()
                    .try_for_each(|change| self.written(change, world))?;
            }
        }
        let is_due = now.subsec_millis().is_multiple_of(500);
        if is_due && !world.causes.harmed.is_empty() {
            self.facts.excuse_orphans(world, false);
        }
        for happening in &happenings {
            self.facts.happened(happening, now);
            let scene = Scene {
                world,
                facts: &self.facts,
                now,
            };
            situations::note_happening(happening, &scene, &mut self.coverage);
            self.checks.each(|check| check.happened(happening, &scene))?;
        }
        if is_due || !happenings.is_empty() {
            let instances = instances(world);
            if instances
                .iter()
                .any(|one| one.serves && one.version.spec.r#type == JobType::Service)
            {
                self.coverage.reach(Situation::ServiceServes);
            }
            self.checks.each(|check| {
                check.look(
                    &instances,
                    &Scene {
                        world,
                        facts: &self.facts,
                        now,
                    },
                )
            })?;
            self.coverage.join(&self.checks.traffic.coverage);
            self.coverage.join(&self.checks.proxies.coverage);
            self.coverage.join(&self.checks.trials.coverage);
            self.coverage.join(&self.checks.certificates.coverage);
            self.coverage.join(&self.checks.credentials.coverage);
            if self.checks.changes.was_at_limit {
                self.coverage.reach(Situation::PaceIsAtItsLimit);
            }
        }
        Ok(())
    }

    fn written(&mut self, change: &ObjectChange, world: &World) -> Verdict {
        let now = world.now();
        self.facts.written(change, now);
        situations::note_write(change, &mut self.coverage);
        // The records of processes that have gone are collected when it suits.
        if !(change.is_deleted && matches!(change.object.kind(), Kind::Member | Kind::HeartbeatSummary)) {
            self.last_write_at = now;
        }
        if let Object::Job(job) = &*change.object {
            let mut waits = job.status.groups.iter().flat_map(|group| &group.waits);
            let is_obstacle = |wait: &Wait| {
                matches!(wait.reason, WaitReason::Blocked | WaitReason::Disconnected)
                    || wait.message.contains("the volume")
                    || wait.message.contains("minAvailable")
            };
            if now >= world.causes.faults_end && job.status.observed_generation > 0 && waits.any(is_obstacle) {
                self.obstructed.insert(as_written(&job.metadata.key()));
            }
        }
        self.checks.each(|check| {
            check.written(
                change,
                &Scene {
                    world,
                    facts: &self.facts,
                    now,
                },
            )
        })
    }

    /// Whether some task has had trouble of its own within this time, so that the cluster has things to write.
    pub(crate) fn has_trouble_since(&self, time: Duration) -> bool {
        self.facts.troubled_at.values().any(|at| *at >= time)
    }

    /// What keeps the cluster from being settled, if anything does.
    pub(crate) fn check_settled(&self, world: &World) -> Verdict {
        let scene = &Scene {
            world,
            facts: &self.facts,
            now: world.now(),
        };
        let jobs = JobJudge {
            scene,
            instances: &instances(world),
            changes: &self.checks.changes,
            finished: &self.checks.finished,
            obstructed: &self.obstructed,
        };
        world.plane.store.all::<Job>().try_for_each(|job| jobs.check(job))?;
        check_cluster(scene).map_err(|message| Violation {
            invariant: Invariant::EveryWaitEnds,
            message,
        })?;
        if scene.now < self.last_write_at + SPREADING {
            return Ok(());
        }
        check_settled_proxies(scene)?;
        check_network(jobs.instances, &self.checks.traffic, scene)
    }
}
