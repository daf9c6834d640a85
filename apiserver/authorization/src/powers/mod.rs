//! The rights that work takes in order to reach beyond its namespace.

pub(crate) mod checks;
pub(crate) mod needs;
pub(crate) mod refusal;
pub(crate) mod user;
