//! The ingress as an API server sees it: what its proxies are told, and what people are told of routes. No I/O.
//!
//! Nothing of it is stored. It follows from jobs, allocations, nodes, certificates and the Secrets that routes name.

mod overview;
mod problems;
mod records;
mod routing;
#[cfg(test)]
mod tests;
mod waits;

pub use overview::overview;
pub use routing::{FollowerId, Routing};
pub use waits::certificate_waits;
