//! The invariants. The user's are judged from what the machines did, and the control plane's from each commit.

mod addresses;
mod changes;
mod cluster;
mod data;
mod exclusive;
mod facts;
mod finished;
mod judge;
mod order;
mod readiness;
mod settled;
mod situations;
mod stops;
mod traffic;
mod undisturbed;

pub(crate) use self::judge::Judge;
