//! Time, as the controllers are given it.

use std::time::Duration;

use orch_api::Time;

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// For what is stored. It may differ between hosts.
    pub wall: Time,
    /// For what is measured.
    pub monotonic: Duration,
}

/// The unbroken stretch in which the control plane provably worked, and this process's copy kept up with it.
/// The proof is a steady series of lease renewals that went through the store and came back.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HealthyWindow {
    pub(crate) since: Duration,
    pub(crate) until: Duration,
}
