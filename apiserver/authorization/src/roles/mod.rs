//! The roles that every cluster has.

pub(crate) mod built_in;
pub(crate) mod held;
pub(crate) mod upkeep;
pub(crate) mod users;
