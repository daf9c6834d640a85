//! Picks the allocation that has filled a disk. Being large is not enough: it must have taken the room that is missing.

use std::collections::HashMap;
use std::time::Duration;

use orch_api::{Bytes, Time, Uid};

use super::disk::{Disk, Supply};

/// Between two walks over every allocation's files.
const MEASURING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub bytes: u64,
    pub inodes: u64,
}

pub type Sizes = HashMap<Uid, Size>;

/// Of each allocation's files on one disk.
#[derive(Clone, Copy)]
pub enum Measurement {
    /// All of them, to compare with later.
    Baseline { at: Time },
    /// All of them or, with `since`, those that were written since then.
    Growth { since: Option<Time> },
}

pub struct Eviction {
    pub allocation: Uid,
    pub cause: String,
}

/// For each reading of a disk, make the measurements that [`Self::next`] asks for until it asks for none.
#[derive(Default)]
pub struct DiskGuard {
    /// By device.
    baselines: HashMap<u64, Baseline>,
}

/// How things stood when the disk last had its reserve.
struct Baseline {
    at: Time,
    disk: Disk,
    /// Measured only once the disk is short. Without them, the files that were written since `at` count as growth.
    sizes: Option<Sizes>,
    /// Monotonic.
    judged_at: Option<Duration>,
}

impl DiskGuard {
    /// `at` is from just before the disk was read, and `now` is monotonic.
    pub fn next(&mut self, disk: Disk, at: Time, now: Duration) -> Option<Measurement> {
        match self.baselines.get(&disk.device) {
            _ if !disk.is_short() => {
                self.baselines.insert(
                    disk.device,
                    Baseline {
                        at,
                        disk,
                        sizes: None,
                        judged_at: None,
                    },
                );
                None
            }
            Some(known) if disk.is_pressed() => {
                let is_due = known.judged_at.is_none_or(|at| now >= at + MEASURING_INTERVAL);
                is_due.then_some(Measurement::Growth {
                    since: known.sizes.is_none().then_some(known.at),
                })
            }
            Some(known) if known.sizes.is_some() => None,
            _ => Some(Measurement::Baseline { at }),
        }
    }

    pub fn measured(&mut self, disk: Disk, measurement: Measurement, sizes: Sizes, now: Duration) -> Option<Eviction> {
        if let Measurement::Baseline { at } = measurement {
            self.baselines.insert(
                disk.device,
                Baseline {
                    at,
                    disk,
                    sizes: Some(sizes),
                    judged_at: None,
                },
            );
            return None;
        }
        let baseline = self.baselines.get_mut(&disk.device)?;
        baseline.judged_at = Some(now);
        let by_bytes = culprit(baseline, &sizes, baseline.disk.bytes, disk.bytes, |size| size.bytes);
        let by_inodes = culprit(baseline, &sizes, baseline.disk.inodes, disk.inodes, |size| size.inodes);
        let (allocation, growth) = match (by_bytes, by_inodes) {
            (Some((allocation, bytes)), _) => (allocation, Bytes(bytes).approximate()),
            (None, Some((allocation, inodes))) => (allocation, format!("{inodes} files")),
            (None, None) => return None,
        };
        let cause = format!("it filled its node's disk with {growth}, so its files and logs are removed");
        Some(Eviction { allocation, cause })
    }
}

/// The allocation that has grown most, if that is by a third of the room that has gone, and its growth.
fn culprit(
    baseline: &Baseline,
    sizes: &Sizes,
    then: Supply,
    now: Supply,
    unit: fn(&Size) -> u64,
) -> Option<(Uid, u64)> {
    if now.free >= now.reserve {
        return None;
    }
    let earlier = |uid| baseline.sizes.as_ref().and_then(|sizes| sizes.get(uid)).map_or(0, unit);
    let (growth, uid) = sizes
        .iter()
        .map(|(uid, size)| (unit(size).saturating_sub(earlier(uid)), *uid))
        .max()?;
    let is_to_blame = growth >= (then.free.saturating_sub(now.free) / 3).max(now.reserve / 2).max(1);
    is_to_blame.then_some((uid, growth))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_has_taken_the_missing_room_is_to_blame() {
        let disk = |free| Disk::with([free, 1000], [0, 0], None);
        let [small, large] = [1, 2].map(Uid::from_random_bits);
        for (case, free_then, earlier, now, blamed) in [
            ("it wrote all of it", 900, None, [5, 880], Some(large)),
            ("something else did", 900, None, [5, 200], None),
            ("it was large before", 90, Some([5, 800]), [5, 810], None),
            ("the smaller one grew", 90, Some([5, 800]), [70, 810], Some(small)),
            ("the disk was full all along", 10, Some([5, 800]), [6, 800], None),
        ] {
            let sizes = |bytes: [u64; 2]| {
                Sizes::from_iter(
                    [small, large]
                        .into_iter()
                        .zip(bytes.map(|bytes| Size { bytes, inodes: 0 })),
                )
            };
            let mut guard = DiskGuard::default();
            let first = guard.next(disk(free_then), Time::default(), Duration::ZERO);
            assert_eq!(first.is_some(), earlier.is_some(), "{case}");
            if let Some((measurement, earlier)) = first.zip(earlier) {
                guard.measured(disk(free_then), measurement, sizes(earlier), Duration::ZERO);
            }
            let growth = guard.next(disk(10), Time::default(), Duration::ZERO).unwrap();
            let eviction = guard.measured(disk(10), growth, sizes(now), Duration::ZERO);
            assert_eq!(eviction.map(|eviction| eviction.allocation), blamed, "{case}");
            assert!(
                guard.next(disk(10), Time::default(), Duration::from_secs(9)).is_none(),
                "{case}"
            );
        }
    }
}
