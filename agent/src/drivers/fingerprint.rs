//! What the drivers tell the cluster about this machine.

use std::path::PathBuf;

use orch_api::DriverName;

/// Whether the machine has what a driver needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Presence {
    /// It may yet answer.
    #[default]
    Unknown,
    Present,
    Absent,
}

/// For the Node's status.
#[derive(Default)]
pub(crate) struct Fingerprint {
    pub drivers: Vec<&'static str>,
    pub isolation: &'static str,
    pub features: Vec<&'static str>,
    /// What keeps the node off the service network, or keeps processes off it.
    pub network_obstacle: String,
}

/// Where a driver keeps images and the like, outside the data folder.
pub(crate) struct Storage {
    pub driver: DriverName,
    /// The driver's name in a sentence.
    pub title: &'static str,
    pub folder: PathBuf,
}
