//! One run of an agent, from its start until it is killed.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_agent_core::node::{Amount, Disk, Disks, HealthMonitor, InventoryEntry, Leftovers, Readings, Startup};
use orch_agent_core::{AllocationLabels, Erasure, Event, Runner, Version, is_clock_step};
use orch_api::{NodeProblem, ProblemReason, Time, Uid};

use super::connection::Connection;
use super::enrolment::drop_records_left_behind;
use super::executor::{Executor, erase_secrets};
use super::services::{Services, Surroundings};
use super::wallets;
use crate::clock::{NEVER, seconds};
use crate::control_plane::{ControlPlane, Link};
use crate::environment::Environment;
use crate::host::Host;
use crate::situation::Situation;

pub(super) struct Agent {
    pub(super) services: Services,
    pub(super) connection: Connection,
    executors: BTreeMap<Uid, Executor>,
    monitor: HealthMonitor,
    reads_health_at: Duration,
    docker_answered_at: Duration,
    /// As the clock last had it.
    booted_at: Time,
    wakes_at: Duration,
}

impl Agent {
    pub(super) fn start(link: Link, host: &mut Host, environment: &mut Environment) -> Self {
        drop_records_left_behind(host);
        host.folder.network = host.folder.network.read(&host.plan.node);
        let mut services = Services::new(host);
        let now = host.read_clocks(environment.now);
        let startup = Startup {
            machine: &services.machine,
            table: &mut services.table,
            labels: &|_, attempt| {
                let assignment = &host.kernel.processes[&attempt.id].run.workload.assignment;
                AllocationLabels {
                    cluster_id: assignment.cluster_id,
                    namespace: assignment.key.namespace.to_string(),
                    allocation: assignment.key.name.to_string(),
                    job: assignment.spec.job.to_string(),
                    group: assignment.spec.group.to_string(),
                }
            },
            runtime_id: &|_| None,
        };
        let resumption = startup.resume(leftovers(host), now);
        if host.kernel.living().next().is_some() {
            environment.reach(Situation::AgentAdoptsTasks);
        }
        host.kernel.processes.retain(|id, _| !resumption.spent.contains(id));
        host.inventory
            .retain(|uid, _| resumption.gone.iter().all(|gone| gone.uid != *uid));
        let erasure = Erasure::on(&services.machine, BTreeMap::new());
        let around = &mut Surroundings {
            services: &mut services,
            host,
            environment,
        };
        for allocation in resumption.unknown_folders {
            erase_secrets(allocation, &erasure, around);
        }
        let runners = resumption.runners.into_iter().map(Executor::running);
        Self {
            connection: Connection::new(link, around),
            executors: runners
                .chain(resumption.recoveries.into_iter().map(Executor::recovering))
                .collect(),
            monitor: HealthMonitor::default(),
            reads_health_at: Duration::ZERO,
            docker_answered_at: now.monotonic,
            booted_at: now.booted_at,
            wakes_at: Duration::ZERO,
            services,
        }
    }

    pub(super) fn wake(&mut self, allocation: Uid) {
        if let Some(executor) = self.executors.get_mut(&allocation) {
            executor.must_reconcile = true;
            self.wakes_at = Duration::ZERO;
        }
    }

    pub(super) fn wake_all(&mut self) {
        self.services.table.wake_all();
    }

    pub(super) fn post(&mut self, allocation: Uid, event: Event) {
        self.wake(allocation);
        if let Some(executor) = self.executors.get_mut(&allocation) {
            executor.post(event);
        }
    }

    pub(super) fn step(&mut self, plane: &mut ControlPlane, host: &mut Host, environment: &mut Environment) {
        let now = environment.now;
        if self.services.writer.flush(host, now) {
            for executor in self.executors.values_mut().filter(|executor| executor.awaits_save()) {
                executor.must_reconcile = true;
                self.wakes_at = now;
            }
        }
        if now >= self.reads_health_at {
            self.read_health(host, now);
        }
        let around = &mut Surroundings {
            services: &mut self.services,
            host,
            environment,
        };
        let mut news = self.connection.step(plane, around);
        news.is_any |= wallets::step(plane, around);
        for arrival in news.arrivals {
            let (uid, executor) = Executor::running(Runner::admit(self.services.machine.clone(), arrival));
            self.executors.insert(uid, executor);
        }
        if news.is_any {
            self.wakes_at = now;
        }
        self.pass_on_effects(now);
        while self.wakes_at <= now {
            let plugins = self.services.plugins.len();
            let around = &mut Surroundings {
                services: &mut self.services,
                host,
                environment,
            };
            for executor in self.executors.values_mut() {
                executor.work(around);
            }
            self.executors.retain(|_, executor| !executor.is_retired());
            let soonest = self.executors.values().map(Executor::wakes_at).min().unwrap_or(NEVER);
            self.wakes_at = soonest.max(now + Duration::from_nanos(1));
            if plugins != self.services.plugins.len() {
                self.connection.note_news(now);
            }
            self.pass_on_effects(now);
        }
    }

    fn pass_on_effects(&mut self, now: Duration) {
        let effects = self.services.table.take_effects();
        for allocation in effects.woken {
            self.wake(allocation);
        }
        if effects.has_news {
            self.connection.note_news(now);
        }
    }

    fn read_health(&mut self, host: &Host, now: Duration) {
        self.reads_health_at = now + seconds(2);
        let docker_was_away = self.docker_answered_at + seconds(2) < now || host.faults.docker_away + seconds(2) > now;
        if now >= host.faults.docker_away {
            self.docker_answered_at = now;
        }
        let is_docker_lost = now >= self.docker_answered_at + seconds(10);
        let free = if now < host.faults.full_disk { 0 } else { 50 << 30 };
        let readings = Readings {
            disks: Disks {
                own: Disk::new(0, Amount { free, total: 100 << 30 }, Amount::default(), None),
                drivers: Vec::new(),
            },
            cannot_store_state: self.services.writer.is_failing,
            memory: None,
            driver_problems: Vec::from_iter(is_docker_lost.then(|| {
                NodeProblem::new(ProblemReason::DockerUnresponsive, "Docker does not answer").of_driver("docker")
            })),
        };
        let problems = self.monitor.assess(readings, now);
        let booted_at = host.read_clocks(now).booted_at;
        let has_changed = problems != self.services.health.problems;
        self.services.health.problems = problems;
        if has_changed || docker_was_away || is_clock_step(std::mem::replace(&mut self.booted_at, booted_at), booted_at)
        {
            self.wake_all();
        }
        // What failed for lack of room or of a plugin is tried again.
        if has_changed || !host.folder.mounts.is_empty() || !host.folder.local_volumes.is_empty() {
            self.connection.note_news(now);
        }
    }
}

/// Each record goes through its stored form, which leaves some things out.
fn leftovers(host: &Host) -> Leftovers {
    let mut leftovers = Leftovers {
        attempts: host
            .kernel
            .processes
            .values()
            .map(|process| process.attempt.clone())
            .collect(),
        inventory: host
            .inventory
            .values()
            .cloned()
            .map(|(assignment, stops)| InventoryEntry { assignment, stops })
            .collect(),
        folders: host.folder.allocations.keys().copied().collect(),
        ..Leftovers::default()
    };
    for (record, version) in host.folder.state.records.values() {
        let stored = serde_json::to_vec(record).and_then(|json| serde_json::from_slice(&json));
        leftovers
            .records
            .push(stored.expect("a record reads as it was written"));
        leftovers.versions.extend(version.as_ref().map(|version| Version {
            key: version.key.clone(),
            spec: version.spec.clone(),
        }));
    }
    leftovers
}
