//! The controllers. Each layer uses only those above it:
//!
//! | Module | Is |
//! |---|---|
//! | `cache`, `queue`, `clock`, `errand` | The copy of the cluster, a controller's work queue, time, and what is done outside the store |
//! | `controller` | The `Controller` trait, with what it is given and what it returns |
//! | `controllers` | One module for each controller, and the registry that names them |
//! | `engine` | The loop that they share, as a state machine: leases, batches and retries |
//! | `executor` | All the I/O |
//!
//! The simulator drives the same [`Engine`] with a virtual clock and network.

mod cache;
mod clock;
mod controller;
mod controllers;
mod engine;
mod errand;
mod executor;
mod queue;
#[cfg(test)]
mod testing;

pub use clock::Clock;
pub use engine::{Engine, ErrandId, Next, RequestKind};
pub use errand::{Errand, ErrandOutcome, acme};
pub use executor::{Credentials, Health, run};
