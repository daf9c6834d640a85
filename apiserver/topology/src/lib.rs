//! The service network as an API server sees it: which subnet each node gets, and what each is told. No I/O.
//!
//! Only subnets are stored. The rest follows from jobs, allocations and nodes, so the network adds no write to a
//! placement, and work on older agents is part of it as it is.

mod proxies;
mod records;
mod relation;
mod subnets;
#[cfg(test)]
mod tests;
mod topology;

pub use proxies::{enlist_proxy, proxies_on};
pub use records::{offer, peer};
pub use subnets::{check_range_change, claim_subnet};
pub use topology::Topology;
