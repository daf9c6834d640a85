//! The steps for one group.

pub(crate) mod budget;
pub(crate) mod drift;
pub(crate) mod fill;
pub(crate) mod in_place;
pub(crate) mod placer;
pub(crate) mod placers;
pub(crate) mod reconciler;
pub(crate) mod replace;
pub(crate) mod summary;
