//! A node's part of the service network, in the kernel and in one small process. Linux only, and it needs root.
//!
//! Each agent has a [`Router`]: a network namespace that holds a link to each allocation, the tunnel to other nodes,
//! and the rules. So several agents can share a machine, and the machine's firewall cannot disturb traffic between
//! allocations. Its [`Uplink`] joins it to the machine. The [`keeper`] process answers DNS, holds published ports, and
//! stands in for a kernel that has no WireGuard. None of these needs the agent.
//!
//! What they are to hold is decided elsewhere, and all calls but those of [`dns`] block.

mod conntrack;
pub mod dns;
mod error;
mod firewall;
mod forwarding;
pub mod keeper;
mod key;
mod links;
mod machine;
mod namespace;
mod netlink;
mod router;
mod tunnel;
mod uplink;

pub use conntrack::{Flow, Flows};
pub use error::{NetworkError, Step};
pub use firewall::{Element, Frontend, Owner};
pub use key::PrivateKey;
pub use machine::{missing_right, route_in_the_way, tunnel_mtu};
pub use namespace::Namespace;
pub use router::{Plan, Router};
pub use uplink::{PROBE_PORT, Slot, Tenant, Uplink};
