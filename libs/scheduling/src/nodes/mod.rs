//! The state of every node, kept current one change at a time.

pub(crate) mod capacity;
pub(crate) mod fit;
pub(crate) mod folders;
pub(crate) mod job_index;
pub(crate) mod obstacle;
pub(crate) mod partition;
pub(crate) mod state;
pub(crate) mod table;
pub(crate) mod untracked;
pub(crate) mod volumes;
