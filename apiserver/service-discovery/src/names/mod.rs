//! The names that all namespaces share, and who has each.

pub(crate) mod claim;
pub(crate) mod index;
pub(crate) mod name;
pub(crate) mod record;
pub(crate) mod shared;
pub(crate) mod taking;
