//! Where an instance can go.

pub(crate) mod blocked;
pub(crate) mod capability;
pub(crate) mod demand;
pub(crate) mod duplicates;
pub(crate) mod explain;
pub(crate) mod filters;
pub(crate) mod picker;
pub(crate) mod placeholder;
pub(crate) mod preempt;
