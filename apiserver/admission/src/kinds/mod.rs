//! What is particular to a kind when it is written.

pub(crate) mod allocation;
pub(crate) mod dependencies;
pub(crate) mod disks;
pub(crate) mod dispatch;
pub(crate) mod endpoints;
pub(crate) mod events;
pub(crate) mod finished;
pub(crate) mod folders;
pub(crate) mod identities;
pub(crate) mod identity_provider;
pub(crate) mod mistakes;
pub(crate) mod namespace;
pub(crate) mod node;
pub(crate) mod shared_names;
pub(crate) mod templates;
