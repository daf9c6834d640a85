//! Which instances a group has, and in which slots.

pub(crate) mod assign;
pub(crate) mod classify;
pub(crate) mod finished;
pub(crate) mod instance;
pub(crate) mod scale_down;
pub(crate) mod slot;
