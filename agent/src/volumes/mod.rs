//! CSI on this node: its plugins, its mounts, and the calls that controllers ask it to make.
//!
//! - `plugins` probes the tasks that are plugins, and `mounts` remembers, on disk, what may be mounted.
//! - `follow` keeps the `listing` up to date, and gives each volume a `worker`. That clears stale mounts, and makes the
//!   volume's call through `calls`.

mod calls;
mod follow;
mod listing;
mod mounts;
mod node;
mod plugins;
mod worker;

pub(crate) use self::follow::follow;
pub(crate) use self::listing::VolumeListing;
pub(crate) use self::node::Volumes;
pub(crate) use self::plugins::HostedPlugin;
