//! Logs tasks in at Vault, and keeps what they hold from there until their allocation ends.
//!
//! - `wallets` has a `keeper` for each such task, which outlives the task's restarts and is resumed from the `store`.
//! - A keeper does what its wallet in `orch-agent-core` decides, through `errands` and `transport`.
//! - `settings` follows the cluster's Vault object.

mod errands;
mod keeper;
mod settings;
mod store;
mod transport;
mod wallets;

pub(crate) use self::keeper::{Access, Holder};
pub(crate) use self::wallets::Wallets;
