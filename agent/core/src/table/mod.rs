//! The allocation table: what the cluster has said about each allocation, beside what is true on this node.

mod allocations;
mod entry;
mod events;
mod reporting;
#[cfg(test)]
mod tests;
mod update;
mod views;

pub use self::allocations::AllocationTable;
pub use self::update::{Arrival, Change, Effects, Update};
pub use self::views::{ClusterView, DueReport, Row};
