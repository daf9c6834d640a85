//! What is kept beside the objects, in step with them, so that no request has to search for it.

pub(crate) mod data_keys;
pub(crate) mod grants;
pub(crate) mod names;
