//! The invariants. The user's are judged from what the machines did, and the control plane's from each commit.

mod addresses;
mod certificates;
mod changes;
mod cluster;
mod credentials;
mod data;
mod exclusive;
mod facts;
mod finished;
mod judge;
mod order;
mod proxies;
mod readiness;
mod settled;
mod situations;
mod stops;
mod traffic;
mod trials;
mod undisturbed;

pub(crate) use self::judge::Judge;
