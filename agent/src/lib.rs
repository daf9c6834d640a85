//! The agent: runs the allocations of one node, and keeps them running whatever happens to the control plane.
//!
//! - `cluster` talks to the API: enrolment, heartbeats, the feed, reports and log calls.
//! - `allocation` runs each allocation as a task of its own, and never waits for the API to keep one going.
//! - `ledger` is where those two meet: what the cluster has said, and what is true here.
//! - `state` is what survives a restart, and `drivers` runs processes and containers.

mod agent;
mod allocation;
mod cluster;
mod drivers;
mod error;
mod folders;
mod host;
mod ledger;
mod machine;
mod options;
mod state;
mod versions;

pub use agent::run;
pub use error::AgentError;
pub use host::{HostOptions, Subnet};
pub use options::Options;
pub use orch_supervisor::Lifetime;
