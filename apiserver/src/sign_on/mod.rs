//! Sign-on through OpenID Connect providers.
//!
//! `remote` speaks to a provider, and `provider` keeps what was learned of one. `providers` follows the stored objects,
//! and judges a bearer token by `claims`. `flow` signs people in, and `report` writes each provider's status.

mod claims;
mod flow;
mod provider;
mod providers;
mod remote;
mod report;

pub(crate) use self::flow::{Flow, Program};
pub(crate) use self::providers::Providers;
pub(crate) use self::report::keep_reporting;
