//! How full a file system is.

use orch_api::{Bytes, DriverName};

/// A large disk is not short of space merely because it is mostly full.
const PLENTY_BYTES: u64 = 10 << 30;

/// The file systems that the node writes to. Several may be one.
#[derive(Clone, Default)]
pub struct Disks {
    /// That of the data folder.
    pub own: Disk,
    pub drivers: Vec<DriverDisk>,
}

/// Where a driver keeps images and the like.
#[derive(Clone)]
pub struct DriverDisk {
    pub driver: DriverName,
    /// The driver's name in a sentence.
    pub title: &'static str,
    pub disk: Disk,
}

/// One that was not measured has room.
#[derive(Clone, Copy, Default)]
pub struct Disk {
    pub device: u64,
    pub(super) bytes: Supply,
    pub(super) inodes: Supply,
}

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub free: u64,
    pub total: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Supply {
    pub free: u64,
    /// Below this, what nothing needs is cleared away.
    pub plenty: u64,
    /// Below this, the node is sick.
    pub reserve: u64,
}

impl Disk {
    /// A file system without a limit on inodes has 0 of them.
    pub fn new(device: u64, bytes: Amount, inodes: Amount, reserve: Option<Bytes>) -> Self {
        let reserve = reserve.map_or((bytes.total / 20).min(1 << 30), |reserve| reserve.0);
        let plenty = PLENTY_BYTES.min(bytes.total / 10).max(reserve.saturating_mul(2));
        let reserved_inodes = if reserve == 0 {
            0
        } else {
            (inodes.total / 100).min(10_000)
        };
        Self {
            device,
            bytes: Supply {
                free: bytes.free,
                plenty,
                reserve,
            },
            inodes: Supply {
                free: inodes.free,
                plenty: inodes.total / 20,
                reserve: reserved_inodes,
            },
        }
    }

    /// Each pair is what is free, and all that there is.
    #[cfg(test)]
    pub(super) fn with(bytes: [u64; 2], inodes: [u64; 2], reserve: Option<Bytes>) -> Self {
        let amount = |[free, total]: [u64; 2]| Amount { free, total };
        Self::new(0, amount(bytes), amount(inodes), reserve)
    }

    pub(super) fn is_short(&self) -> bool {
        [self.bytes, self.inodes]
            .iter()
            .any(|supply| supply.free < supply.plenty)
    }

    pub(super) fn is_pressed(&self) -> bool {
        self.pressure("", false).is_some()
    }

    /// It takes a quarter more to end than to begin, so that a node does not open and close with each file.
    pub(super) fn pressure(&self, name: &str, had_it: bool) -> Option<String> {
        let lacks = |Supply { free, reserve, .. }| {
            free < if had_it {
                reserve.saturating_add(reserve / 4)
            } else {
                reserve
            }
        };
        if lacks(self.bytes) {
            Some(format!(
                "{name} has less than its reserve of {} free",
                Bytes(self.bytes.reserve).approximate()
            ))
        } else {
            lacks(self.inodes).then(|| format!("{name} is running out of inodes"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pressure_begins_below_the_reserve_and_ends_above_it() {
        #[rustfmt::skip]
        let cases = [
            ("a twentieth is free",  [50, 1000],      [0, 0],     None,    false, false),
            ("less",                 [49, 1000],      [0, 0],     None,    false, true),
            ("not yet enough again", [62, 1000],      [0, 0],     None,    true,  true),
            ("enough again",         [63, 1000],      [0, 0],     None,    true,  false),
            ("a large disk",         [1024, 900_000], [0, 0],     None,    false, false),
            ("few inodes",           [900, 1000],     [9, 1000],  None,    false, true),
            ("no reserve",           [0, 1000],       [0, 1000],  Some(0), false, false),
        ];
        for (case, mebibytes, inodes, reserve, had_it, has_it) in cases {
            let disk = Disk::with(mebibytes.map(|amount| amount << 20), inodes, reserve.map(Bytes));
            assert_eq!(disk.pressure("it", had_it).is_some(), has_it, "{case}");
        }
    }
}
