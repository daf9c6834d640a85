//! Which folders of finished allocations go, and which images: those that are old, or more when space is short.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use orch_api::{Phase, Time, Uid};

use super::disk::{Disk, Disks};
use crate::clock::is_clock_step;
use crate::report::Report;
use crate::table::{AllocationTable, Row};
use crate::version::{Version, VersionKey};

pub const SWEEP_INTERVAL: Duration = Duration::from_secs(30);
/// The rollout that stopped an instance may be undone, and the registry may be away by then.
const REVERTIBLE_FOR: Duration = Duration::from_secs(3600);
const LONGEST_KEPT: Duration = Duration::from_secs(72 * 3600);
/// Even on a full disk, there is time to read why an allocation failed.
const SHORTEST_KEPT: Duration = Duration::from_secs(300);

/// For the finished allocations that the cluster still has.
#[derive(Default)]
pub struct FolderSweep {
    swept: HashSet<Uid>,
    booted_at: Option<Time>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Finished {
    ended_at: Time,
    pub allocation: Uid,
}

impl FolderSweep {
    /// Oldest first. Remove their folders up to the first that has no reason to go.
    pub fn candidates(&mut self, table: &AllocationTable, booted_at: Time) -> Vec<Finished> {
        // Just after the clock was set, the allocations may have yet to date their ends anew.
        if self
            .booted_at
            .replace(booted_at)
            .is_some_and(|earlier| is_clock_step(earlier, booted_at))
        {
            return Vec::new();
        }
        let finished = |row: Row| {
            let status = row.status.filter(|status| status.phase.is_finished())?;
            let ended_at = status
                .tasks
                .iter()
                .filter_map(|task| task.finished_at)
                .max()
                .unwrap_or_default();
            Some(Finished {
                ended_at,
                allocation: row.assignment.uid,
            })
        };
        let mut finished: Vec<_> = table.rows().filter_map(finished).collect();
        self.swept = finished
            .iter()
            .map(|one| one.allocation)
            .filter(|uid| self.swept.contains(uid))
            .collect();
        finished.retain(|one| !self.swept.contains(&one.allocation));
        finished.sort_unstable();
        finished
    }

    pub fn removed(&mut self, allocation: Uid) {
        self.swept.insert(allocation);
    }
}

impl Finished {
    /// Why its folder goes now, if it does.
    pub fn reason_to_remove(&self, disk: Disk, now: Time) -> Option<&'static str> {
        let age = now.since(self.ended_at);
        if age >= LONGEST_KEPT {
            Some("nothing of it has run for three days")
        } else {
            (disk.is_short() && age >= SHORTEST_KEPT).then_some("the node is short of disk space")
        }
    }
}

/// The images that the agent pulled go, but for these.
pub struct ImageSweep {
    /// Those of the allocations that have not finished, and of the versions that are about to replace them.
    pub wanted: Vec<String>,
    /// An image that was used within this time stays too.
    pub unused_for: Duration,
}

impl ImageSweep {
    /// `keep_for` is the agent's `--keep-images`, and `version` gives the job versions that are at hand.
    pub fn plan(
        table: &AllocationTable,
        version: impl Fn(&VersionKey) -> Option<Arc<Version>>,
        disks: &Disks,
        keep_for: Duration,
        now: Time,
    ) -> Self {
        let is_short = disks.drivers.iter().any(|one| one.disk.is_short());
        let is_pressed = disks.drivers.iter().any(|one| one.disk.is_pressed());
        let revertible_for = if is_pressed { Duration::ZERO } else { REVERTIBLE_FOR };
        let may_run = |status: &Report| match status.phase {
            Phase::Stopped => status
                .tasks
                .iter()
                .filter_map(|task| task.finished_at)
                .any(|at| now.since(at) < revertible_for),
            phase => !phase.is_finished(),
        };
        let mut images = BTreeSet::new();
        for Row { assignment, status } in table.rows().filter(|row| row.status.is_none_or(may_run)) {
            let spec = &assignment.spec;
            let running = status.iter().flat_map(|status| &status.images);
            images.extend(spec.images.iter().chain(&spec.next_images).chain(running).cloned());
            for key in [assignment.version_key()]
                .into_iter()
                .chain(assignment.next_version_key())
            {
                let Some(version) = version(&key) else { continue };
                let tasks = version
                    .spec
                    .group(&spec.group)
                    .into_iter()
                    .flat_map(|group| &group.tasks);
                let with_images = tasks.filter(|task| task.driver().runs_images());
                images.extend(with_images.map(|task| task.image.clone()));
            }
        }
        let unused_for = if is_short {
            keep_for.min(SWEEP_INTERVAL)
        } else {
            keep_for
        };
        Self {
            wanted: images.into_iter().collect(),
            unused_for,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_goes_by_age_or_under_pressure() {
        let disk = |free: u64, all: u64| Disk::with([free << 30, all << 30], [0, 0], None);
        #[rustfmt::skip]
        let cases = [
            ("nearly three days old", 72 * 60 - 1, disk(25, 50),    false),
            ("three days old",        72 * 60,     disk(25, 50),    true),
            ("a tenth is free",       5,           disk(5, 50),     false),
            ("less than a tenth",     5,           disk(4, 50),     true),
            ("but it has just ended", 4,           disk(0, 50),     false),
            ("a large disk",          5,           disk(10, 9000),  false),
            ("not measured",          5,           Disk::default(), false),
            ("few inodes",            5, Disk::with([25, 50], [4, 100], None), true),
        ];
        for (case, minutes, disk, goes) in cases {
            let finished = Finished {
                ended_at: Time::default(),
                allocation: Uid::default(),
            };
            let now = Time::default() + Duration::from_secs(minutes * 60);
            assert_eq!(finished.reason_to_remove(disk, now).is_some(), goes, "{case}");
        }
    }
}
