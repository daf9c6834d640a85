//! What one task holds from Vault, and when each of those things is renewed, replaced and revoked.
//!
//! A [`Wallet`] names the next [`Errand`], is told how it went, and says what the task may be given. Times count from
//! the machine's boot, so they hold across a restart of the agent, whatever the wall clock does.

mod errand;
mod offer;
mod setback;
mod term;
#[cfg(test)]
mod tests;
mod wallet;

pub use self::errand::{Errand, Failure, Fault, Grant, Life, Query, Success};
pub use self::offer::{Credential, Offer, Serial};
pub use self::wallet::{Step, Wallet};
