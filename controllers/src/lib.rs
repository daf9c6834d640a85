//! The controllers. `decide` holds what each one decides, `engine` the loop that they share, and `executor` all
//! the I/O. The simulator drives the same [`Engine`] with a virtual clock and network.

mod decide;
mod engine;
mod executor;

pub use engine::{Clock, Engine, Lane, Next};
pub use executor::{Credentials, Health, run};
