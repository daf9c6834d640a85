//! The ways to run a task, behind one interface.
//!
//! Each implements `driver::Driver` in a module of its own. The rest of the agent calls [`Drivers`], which picks one.

mod attempt;
mod docker;
mod driver;
mod error;
mod exec;
mod fingerprint;

mod images;
mod launch;
mod mounts;
mod process;
mod registry;
mod setup;
mod silence;
mod usage;
mod users;

use self::attempt::{AllocationLabels, allocation_of, task_id, task_of};
pub(crate) use self::attempt::{TaskHandle, Wake};
pub(crate) use self::error::DriverError;
pub(crate) use self::exec::{Exec, ExecOptions, Output, Terminal};
pub(crate) use self::fingerprint::Fingerprint;
pub(crate) use self::images::{Credentials, Listing};
pub(crate) use self::launch::{Launch, LaunchNetwork, Mount, MountSource, PortMap};
pub(crate) use self::registry::{Drivers, capabilities, sees_agent_mounts, task_handle};
pub use self::setup::OpenError;
pub(crate) use self::setup::Setup;
pub(crate) use self::usage::{Usage, node_memory, node_usage};
pub(crate) use self::users::{NUMBERS as ALLOCATION_NUMBERS, Owner, task_users};

/// In the order of the node's `status.drivers`. The first is the last to be asked about an attempt, and to release an
/// allocation.
const REGISTERED: &[driver::Registration] = &[process::REGISTRATION, docker::REGISTRATION];
