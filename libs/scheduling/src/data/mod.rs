//! Where a slot's data is.

pub(crate) mod locations;
pub(crate) mod records;
pub(crate) mod renaming;
pub(crate) mod upkeep;
