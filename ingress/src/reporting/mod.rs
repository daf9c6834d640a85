//! What the proxy tells of its traffic.

pub(crate) mod access_log;
pub(crate) mod meter;
pub(crate) mod metrics;
pub(crate) mod probes;
