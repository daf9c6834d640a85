//! The process that does for a router what the kernel cannot. It outlives the agent, and ends with the router.
//!
//! It also keeps the namespaces alive. A mount would do that too, but an agent that is started again in a mount
//! namespace of its own would not see it.

mod client;
mod ports;
mod protocol;
mod server;
mod wireguard;

pub use self::client::Keeper;
pub use self::protocol::{PublishedPort, Request};
pub use self::server::serve;
