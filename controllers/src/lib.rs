//! The controllers. Each layer uses only those above it:
//!
//! | Module | Is |
//! |---|---|
//! | `cache`, `queue`, `clock` | The copy of the cluster, a controller's work queue, and time |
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
mod executor;
mod queue;
#[cfg(test)]
mod testing;

pub use clock::Clock;
pub use engine::{Engine, Next, RequestKind};
pub use executor::{Credentials, Health, run};
