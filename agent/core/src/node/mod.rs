//! Decisions for the node as a whole.

mod attributes;
mod disk;
mod eviction;
mod health;
mod identity;
mod labels;
mod startup;
mod status;
mod sweep;
mod tenancy;

pub use self::attributes::attributes_of;
pub use self::disk::{Amount, Disk, Disks, DriverDisk};
pub use self::eviction::{DiskGuard, Eviction, Measurement, Size, Sizes};
pub use self::health::{HealthMonitor, NodeHealth, Readings};
pub use self::identity::FolderIdentity;
pub use self::labels::LabelsAndTaints;
pub use self::startup::{InventoryEntry, LateAttempts, Leftovers, Resumption, Startup};
pub use self::status::{NodeFacts, status_patch};
pub use self::sweep::{Finished, FolderSweep, ImageSweep, SWEEP_INTERVAL};
pub use self::tenancy::{Admission, Tenancy, TenancyRule};
