//! One machine, its faults and its clock.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use orch_agent_core::vault::Wallet;
use orch_agent_core::{Assignment, Now, StopPolicy, TaskId};
use orch_api::{DriverName, NodeName, Resources, Task, Uid};

use super::data_folder::DataFolder;
use super::kernel::Kernel;
use super::network::Guest;
use crate::clock::{NEVER, WallClock, seconds};
use crate::workload::Contents;

/// Each lasts until the given time.
#[derive(Default)]
pub(crate) struct HostFaults {
    pub(crate) off: Duration,
    /// Its tasks run on.
    pub(crate) agent_down: Duration,
    /// Nothing that it sends arrives.
    pub(crate) mute: Duration,
    /// Nothing reaches it.
    pub(crate) deaf: Duration,
    /// Only its heartbeats are lost.
    pub(crate) no_heartbeats: Duration,
    pub(crate) full_disk: Duration,
    /// Its containers run on.
    pub(crate) docker_away: Duration,
}

/// The machine, and the flags of its agent.
#[derive(Clone)]
pub(crate) struct HostPlan {
    pub(crate) node: NodeName,
    pub(crate) capacity: Resources,
    pub(crate) zone: &'static str,
    pub(crate) has_gpu: bool,
    pub(crate) is_rootless: bool,
    /// Its agent is of the last release.
    pub(crate) is_older: bool,
}

pub(crate) struct Host {
    pub(crate) number: usize,
    pub(crate) plan: HostPlan,
    pub(crate) faults: HostFaults,
    pub(crate) clock: WallClock,
    pub(crate) boot: u32,
    pub(crate) kernel: Kernel,
    pub(crate) folder: DataFolder,
    /// Stands for its host volumes and host paths.
    pub(crate) host_folder: Contents,
    /// The agent's list of tasks outside its data folder.
    pub(crate) inventory: BTreeMap<Uid, (Assignment, HashMap<TaskId, StopPolicy>)>,
    pub(crate) guests: BTreeMap<Uid, Guest>,
    /// By allocation and task. They too are outside the data folder.
    pub(crate) wallets: BTreeMap<(Uid, usize), Wallet>,
    booted_at: Duration,
}

impl Host {
    pub(crate) fn new(number: usize, plan: HostPlan, folder: DataFolder) -> Self {
        Self {
            number,
            plan,
            faults: HostFaults::default(),
            clock: WallClock::default(),
            boot: 0,
            kernel: Kernel::default(),
            folder,
            host_folder: Contents::default(),
            inventory: BTreeMap::new(),
            guests: BTreeMap::new(),
            wallets: BTreeMap::new(),
            booted_at: Duration::ZERO,
        }
    }

    pub(crate) fn lose_power(&mut self, until: Duration) {
        self.faults.off = until;
        self.booted_at = until;
        self.boot += 1;
        self.kernel = Kernel::default();
        self.inventory.clear();
        self.guests.clear();
        self.wallets.clear();
        self.folder.lose_memory();
    }

    pub(crate) fn is_dead(&self) -> bool {
        self.faults.off == NEVER
    }

    pub(crate) fn boot_id(&self) -> String {
        format!("boot-{}-{}", self.number, self.boot)
    }

    pub(crate) fn read_clocks(&self, now: Duration) -> Now {
        Now {
            wall: self.clock.at(now),
            booted_at: self.clock.at(self.booted_at) - seconds(20),
            monotonic: now,
        }
    }

    pub(crate) fn is_driver_away(&self, task: &Task, now: Duration) -> bool {
        now < self.faults.docker_away && task.driver() == DriverName::Docker
    }
}
