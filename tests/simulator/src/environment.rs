//! What surrounds a simulated cluster: time, chance, a cloud, a registry and a Vault, and those who take note of what happens.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Arguments;
use std::time::Duration;

use orch_api::{Process, Release, Uid};

use crate::situation::{Coverage, Situation};
use crate::story::{Detail, Story};
use crate::vault::Vault;
use crate::workload::{Contents, Happening};

#[derive(Default)]
pub(crate) struct Disk {
    pub(crate) attached_to: BTreeSet<String>,
    pub(crate) contents: Contents,
}

/// It refuses nothing, so only orch keeps a disk from two writers.
#[derive(Default)]
pub(crate) struct Cloud {
    pub(crate) disks: BTreeMap<String, Disk>,
    /// Until then, calls may fail before or after they do their work.
    pub(crate) flaky_until: Duration,
    /// What every node sees in a shared host folder.
    pub(crate) file_server: Contents,
    /// How often the tags of all images have been pushed.
    pub(crate) pushes: u32,
}

pub(crate) struct Environment {
    pub(crate) now: Duration,
    /// For delays, ids and the order of things.
    pub(crate) random: fastrand::Rng,
    pub(crate) cloud: Cloud,
    pub(crate) vault: Vault,
    /// Since the checks last looked.
    pub(crate) happenings: Vec<Happening>,
    pub(crate) coverage: Coverage,
    pub(crate) story: Story,
    writes: u64,
}

impl Environment {
    pub(crate) fn new(seed: u64, detail: Detail) -> Self {
        Self {
            now: Duration::ZERO,
            random: fastrand::Rng::with_seed(seed),
            cloud: Cloud::default(),
            vault: Vault::default(),
            happenings: Vec::new(),
            coverage: Coverage::default(),
            story: Story {
                detail,
                ..Story::default()
            },
            writes: 0,
        }
    }

    /// A moment from now to `span` later.
    pub(crate) fn within(&mut self, span: Duration) -> Duration {
        self.now + span.mul_f64(self.random.f64())
    }

    pub(crate) fn new_uid(&mut self) -> Uid {
        Uid::from_random_bits(self.random.u128(..))
    }

    pub(crate) fn new_process(&mut self) -> Process {
        Process {
            host: "host".into(),
            pid: 0,
            version: Release::current(),
            run: self.new_uid(),
        }
    }

    /// The number of a new write to some data.
    pub(crate) fn new_write(&mut self) -> u64 {
        self.writes += 1;
        self.writes
    }

    pub(crate) fn reach(&mut self, situation: Situation) {
        self.coverage.reach(situation);
    }

    pub(crate) fn tell(&mut self, detail: Detail, line: Arguments) {
        self.story.tell(detail, self.now, line);
    }
}
