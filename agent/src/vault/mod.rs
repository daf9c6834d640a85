//! Logs tasks in at Vault, and keeps what they hold from there until their allocation ends.
//!
//! - `wallets` has a `renewer` for each such task, which outlives the task's restarts and is resumed from the `store`.
//! - A renewer does what its wallet in `orch-agent-core` decides, through `errands` and `transport`.
//! - `settings` follows the cluster's Vault object.

mod errands;
mod renewer;
mod settings;
mod store;
mod transport;
mod wallets;

pub(crate) use self::renewer::{Access, Holder};
pub(crate) use self::wallets::Wallets;
