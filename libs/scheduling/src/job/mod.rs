//! The plan and the status of a whole job.

pub(crate) mod preview;
pub(crate) mod reconcile;
pub(crate) mod status;
