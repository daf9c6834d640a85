//! The agent: runs the allocations of one node, and keeps them running whatever happens to the control plane.
//!
//! - `cluster` talks to the API: enrolment, heartbeats, the feed, reports and log calls.
//! - `allocation` runs each allocation as a task of its own, and never waits for the API to keep one going.
//! - `ledger` is where those two meet: what the cluster has said, and what is true here.
//! - `state` is what survives a restart, and `drivers` runs processes and containers.
//! - `resumption` takes up what an earlier run left, and through the `roll` also what it has no record of.
//! - `templates` and `artifacts` put a task's inputs into its folder, through `confined`. `discovery` serves DNS.
//! - `volumes` hosts CSI plugins, and makes the calls that mount and unmount volumes. `local` keeps local volumes.
//! - `sweep` clears away what finished allocations leave, and `inspect` shows the node to someone on it.

mod addresses;
mod agent;
mod allocation;
mod artifacts;
mod causes;
mod cluster;
mod confined;
mod discovery;
mod drivers;
mod error;
mod folders;
mod host;
mod inspect;
mod ledger;
mod local;
mod logins;
mod machine;
mod options;
mod resumption;
mod roll;
mod shutdown;
mod state;
mod sweep;
mod templates;
mod tenancy;
mod versions;
mod vitals;
mod volumes;
mod watching;

pub use agent::run;
pub use discovery::DnsOptions;
pub use drivers::OpenError;
pub use error::AgentError;
pub use host::{HostOptions, Subnet};
pub use inspect::{InspectError, Inspection, inspect};
pub use options::{Options, Reserve};
pub use orch_supervisor::Lifetime;
