//! One simulated cluster, which moves act on and checks look at.

use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::time::Duration;

use orch_api::wire::{Action, Preconditions, Write};
use orch_api::{Bytes, ControllerName, Cpu, Identity, JobSpec, Kind, ObjectKey, Release, Resources, Status, V0_1};
use serde_json::Value;

use crate::agent::{Machine, answer_drains, answer_releases, copy_local_volumes};
use crate::causes::Causes;
use crate::clock::TICK;
use crate::control_plane::{ControlPlane, Layout};
use crate::environment::Environment;
use crate::feature::{Dice, Feature, Features};
use crate::history::{History, Move};
use crate::host::{DataFolder, Host, HostPlan};
use crate::ingress::{Ingress, run_errands};
use crate::story::Detail;
use crate::violation::Verdict;
use crate::workload::Setting;

/// A job's manifest, as its operator now has it.
pub(crate) struct File {
    pub(crate) spec: JobSpec,
    /// What it has said before, the latest last.
    pub(crate) earlier: Vec<JobSpec>,
}

type FollowUp = Box<dyn FnOnce(&mut World) -> Verdict>;

pub(crate) struct World {
    pub(crate) features: Features,
    pub(crate) environment: Environment,
    pub(crate) plane: ControlPlane,
    pub(crate) machines: Vec<Machine>,
    pub(crate) ingress: Ingress,
    pub(crate) causes: Causes,
    pub(crate) files: BTreeMap<ObjectKey, File>,
    /// Those that it was built with, and so can be revoked.
    pub(crate) controllers: Vec<ControllerName>,
    serial: u32,
    follow_ups: Vec<(Duration, FollowUp)>,
}

impl World {
    pub(crate) fn new(history: &History, detail: Detail) -> Self {
        let mut environment = Environment::new(history.noise, detail);
        let dice = Dice {
            seed: history.seed,
            features: &history.features,
        };
        let servers = if history.has(Feature::SeveralServers) {
            dice.part(0).plain().usize(2..=3)
        } else {
            1
        };
        // In half of the upgrades only the agents are left.
        let are_servers_older = history.has(Feature::OlderRelease) && dice.part(1).plain().bool();
        let controllers = Vec::from_iter(
            ControllerName::ALL
                .iter()
                .copied()
                .filter(|name| has_work_for(*name, history)),
        );
        let layout = Layout {
            servers,
            version: if are_servers_older {
                V0_1.clone()
            } else {
                Release::current()
            },
            controllers: controllers.clone(),
            is_split: history.has(Feature::SplitControllers),
        };
        let mut world = Self {
            features: history.features.clone(),
            plane: ControlPlane::new(layout, &mut environment),
            environment,
            machines: Vec::new(),
            ingress: if history.has(Feature::Ingress) {
                Ingress::new(servers, &mut dice.part(3).plain())
            } else {
                Ingress::default()
            },
            causes: Causes::default(),
            files: BTreeMap::new(),
            controllers,
            serial: 1,
            follow_ups: Vec::new(),
        };
        for number in 0..history.machines {
            let cpu = if history.has(Feature::SmallNodes) {
                dice.part(10 + number as u64).plain().u64(3..=6) * 250
            } else {
                4000
            };
            let plan = HostPlan {
                node: format!("node{number}").as_str().into(),
                capacity: Resources {
                    cpu: Cpu(cpu),
                    memory: Bytes::mebibytes(4096),
                },
                zone: ["a", "b"][number % 2],
                has_gpu: history.has(Feature::Placement) && number == 2,
                is_rootless: history.has(Feature::RootlessAgent) && number == 1,
                is_older: history.has(Feature::OlderRelease) && number != 3,
            };
            world.add_machine(plan, DataFolder::default());
        }
        world
    }

    pub(crate) fn now(&self) -> Duration {
        self.environment.now
    }

    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// None if there is no such secret or config map.
    pub(crate) fn setting_of(&self, kind: Kind, key: &ObjectKey) -> Option<Setting> {
        self.plane.store.input(kind, key).map(|(value, _)| Setting::of(&value))
    }

    /// Returns its number.
    pub(crate) fn add_machine(&mut self, plan: HostPlan, mut folder: DataFolder) -> usize {
        let number = self.machines.len();
        folder.state.file = self.environment.new_uid();
        self.machines.push(Machine::new(Host::new(number, plan, folder)));
        number
    }

    /// For a release or a setting that differs from all before it.
    pub(crate) fn next_serial(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    pub(crate) fn tell(&mut self, line: Arguments) {
        self.environment.tell(Detail::Steps, line);
    }

    pub(crate) fn later(&mut self, at: Duration, follow_up: impl FnOnce(&mut Self) -> Verdict + 'static) {
        self.follow_ups.push((at, Box::new(follow_up)));
    }

    /// Whether a move is still to be finished, or a fault still lasts.
    pub(crate) fn is_stormy(&self) -> bool {
        !self.follow_ups.is_empty() || self.now() < self.causes.faults_end
    }

    /// As the administrator.
    pub(crate) fn write(&mut self, write: Write) -> Result<(), Status> {
        self.plane.write(&Identity::Admin, write, &mut self.environment)
    }

    /// Returns whether it was taken.
    pub(crate) fn patch(&mut self, kind: Kind, key: &ObjectKey, patch: Value) -> bool {
        self.write(Write::new(Action::Patch, kind, key.clone(), &patch)).is_ok()
    }

    /// Returns whether it was taken.
    pub(crate) fn delete(&mut self, resource: Kind, key: &ObjectKey) -> bool {
        self.write(Write {
            action: Action::Delete,
            resource,
            key: key.clone(),
            body: None,
            preconditions: Preconditions::default(),
        })
        .is_ok()
    }

    pub(crate) fn tick(&mut self) -> Verdict {
        self.environment.now += TICK;
        let now = self.now();
        while let Some(position) = self.follow_ups.iter().position(|(at, _)| *at <= now) {
            self.follow_ups.remove(position).1(self)?;
        }
        self.plane.step(&mut self.environment)?;
        for machine in &mut self.machines {
            machine.step(&mut self.plane, &mut self.environment);
        }
        let hosts = self.machines.iter().map(|machine| &machine.host);
        self.ingress.step(&mut self.plane, hosts, &mut self.environment);
        run_errands(&mut self.ingress, &mut self.plane, &mut self.environment);
        answer_releases(&mut self.machines, &self.ingress, &self.plane, now);
        answer_drains(&mut self.machines, now);
        if now.subsec_nanos() == 0 {
            copy_local_volumes(&mut self.machines, &mut self.environment);
        }
        Ok(())
    }
}

/// Most of a history's time goes into renewing leases, so it has no controller that would only do that.
fn has_work_for(name: ControllerName, history: &History) -> bool {
    match name {
        ControllerName::CsiAttach | ControllerName::CsiDetach => history.has(Feature::CsiVolumes),
        ControllerName::Periodic => history.has(Feature::Periodic),
        ControllerName::Certificates => history.has(Feature::Ingress),
        ControllerName::Drain => history.steps.iter().any(|step| step.what == Move::Drain),
        _ => true,
    }
}
