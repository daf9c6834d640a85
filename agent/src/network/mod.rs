//! The node's part in the service network.
//!
//! - `handle` is what the rest of the agent uses. It passes changes to `worker`, a thread that keeps the router true
//!   to `knowledge`: what the cluster has said, and the node's `guest`s. `projection` turns that into rules and names.
//! - `follow` hears from the API, and claims the node's subnet. `probes` speaks with the other nodes.
//! - `resolver_files` tells tasks where to resolve names, and `sockets` sees whether they listen.
//!
//! There is a router only while the node has an allocation with an address, or its tasks may reach a service.

mod admission;
mod follow;
mod guest;
mod handle;
mod ingress;
mod journal;
mod knowledge;
mod lease;
mod probes;
mod projection;
mod resolver_files;
mod setup;
mod sockets;
mod status;
mod worker;

pub(crate) use self::admission::Refusal;
pub(crate) use self::follow::follow;
pub(crate) use self::guest::{Guest, PublishedPort};
pub(crate) use self::handle::Network;
pub(crate) use self::probes::{answer_probes, drain, failing_tunnels};
pub(crate) use self::resolver_files::ResolverFiles;
pub(crate) use self::setup::Setup;
pub(crate) use self::sockets::{await_listening, await_no_client};
