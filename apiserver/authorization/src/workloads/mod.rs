//! Tasks as callers: how long their identity lasts, and who may act through a job that has rights.

pub(crate) mod bindings;
pub(crate) mod lifetime;
pub(crate) mod stewards;
