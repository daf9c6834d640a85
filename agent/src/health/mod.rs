//! Watches over the node itself: its disks, its memory, its clock and its drivers.

mod disks;
mod eviction;
mod monitor;
mod shared;

pub(crate) use self::disks::DiskReader;
pub(crate) use self::eviction::Evictor;
pub(crate) use self::monitor::monitor;
pub(crate) use self::shared::SharedHealth;
