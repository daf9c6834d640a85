use std::time::Duration;

/// For each artifact.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub size: u64,
    pub unpacked_size: u64,
    pub entries: usize,
    pub time: Duration,
    pub silence: Duration,
}

pub(super) const LIMITS: Limits = Limits {
    size: 4 << 30,
    unpacked_size: 16 << 30,
    entries: 100_000,
    time: Duration::from_secs(30 * 60),
    silence: Duration::from_secs(30),
};
