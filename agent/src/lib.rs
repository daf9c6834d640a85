//! The agent: runs the allocations of one node, and keeps them running whatever happens to the control plane.
//!
//! Its decisions are in `orch-agent-core`, and this crate does what they say. From the top down:
//!
//! - `agent` starts and stops it. `data_folder` opens what earlier runs left, and `wiring` gives each part what it uses.
//! - `cluster` talks to the API: enrolment, heartbeats, the feed, reports and calls. `allocation` runs each allocation
//!   as a task of its own, and never waits for the API to keep one going.
//! - `templates` and `artifacts` put a task's inputs into its folder, through `confined`. `volumes` hosts CSI plugins
//!   and mounts their volumes, and `local` keeps local ones. `network` joins the service network, and `discovery`
//!   serves `--dns-listen`. `health` watches over the node,
//!   `sweep` clears away what finished allocations leave, and `inspect` shows the node to someone on it.
//! - `table` is where those parts meet: what the cluster has said, and what is true here. `session` is their way to
//!   the API.
//! - `state` is what survives a restart, and `inventory` what survives the loss of the data folder. `drivers` runs tasks.

mod addresses;
mod agent;
mod allocation;
mod artifacts;
mod attributes;
mod causes;
mod clock;
mod cluster;
mod confined;
mod data_folder;
mod discovery;
mod drivers;
mod error;
mod folders;
mod hash;
mod health;
mod host;
mod identity;
mod inspect;
mod inventory;
mod local;
mod logins;
mod machine;
mod mailbox;
mod network;
mod options;
mod requests;
mod session;
mod shutdown;
mod spawner;
mod state;
mod sweep;
mod table;
mod templates;
mod tenancy;
mod vault;
mod versions;
mod volumes;
mod watching;
mod wiring;

pub use agent::run;
pub use discovery::DnsOptions;
pub use drivers::OpenError;
pub use error::AgentError;
pub use host::{HostOptions, Subnet};
pub use inspect::{InspectError, Inspection, inspect};
pub use options::{Options, Reserve};
pub use orch_network::keeper::serve as keep_network;
pub use orch_supervisor::Lifetime;
