//! What surrounds a simulated cluster: time, chance and a cloud's disks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Arguments;
use std::time::Duration;

use orch_api::{Identity, Object, Process, Release, Time, Uid, V0_1};
use orch_client::Change;

use crate::store::Commit;

#[derive(Default)]
pub(crate) struct Cloud {
    /// For each disk, the nodes that it is attached to.
    pub(crate) disks: BTreeMap<String, BTreeSet<String>>,
    /// Until then, calls may fail before or after they do their work.
    pub(crate) flaky_until: Duration,
}

/// What happens besides the faults of the control plane.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scenario {
    /// Nothing, so no task may stop.
    Undisturbed,
    /// Rollouts, drains and preemption on healthy nodes, so every policy must hold.
    Operations,
    /// Those, along with failing nodes and tasks, and deletions.
    Chaos,
}

/// Time and chance.
pub(crate) struct Environment {
    pub(crate) now: Duration,
    pub(crate) random: fastrand::Rng,
    pub(crate) cloud: Cloud,
    pub(crate) tracing: bool,
}

impl Environment {
    pub(crate) fn wall(&self, skew: Duration) -> Time {
        Time::default() + self.now + skew
    }

    pub(crate) fn new_skew(&mut self) -> Duration {
        Duration::from_millis(self.random.u64(..60_000))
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
            version: orch_api::Release::current(),
            run: self.new_uid(),
        }
    }

    pub(crate) fn trace(&self, line: Arguments) {
        if self.tracing {
            println!("{:7.2} {line}", self.now.as_secs_f64());
        }
    }

    pub(crate) fn trace_commit(&self, caller: &Identity, commit: &Commit) {
        if !self.tracing {
            return;
        }
        for change in &commit.changes {
            let verb = if matches!(change, Change::Put(_)) {
                "puts"
            } else {
                "deletes"
            };
            let object = change.object();
            let name = &change.object().metadata().name;
            let details = match object {
                Object::HeartbeatSummary(summary) => format!("{:?}", summary.spec.nodes),
                Object::Node(node) => {
                    format!(
                        "{:?} {:?} awaiting={}",
                        node.liveness(),
                        node.status.phase,
                        node.status.awaiting_report
                    )
                }
                Object::Allocation(one) => {
                    format!(
                        "{} {:?}",
                        object.cells(Time::default()).join(" "),
                        one.replacement_state()
                    )
                }
                _ => object.cells(Time::default()).join(" "),
            };
            self.trace(format_args!("{caller} {verb} {:?} {name}: {details}", object.kind()));
        }
    }
}

/// That of a process which is upgraded at this time, or has been.
pub(crate) fn version_until(upgrade_at: Option<Duration>) -> Release {
    upgrade_at.map_or_else(Release::current, |_| V0_1.clone())
}
