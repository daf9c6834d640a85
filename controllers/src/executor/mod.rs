//! Connects the engine to the API and to real clocks. It chooses nothing.

mod acme;
mod errands;
mod health;
mod log;
mod membership;
mod run;
mod shared;

pub use health::Health;
pub use run::{Credentials, run};
