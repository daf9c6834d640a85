//! The loop that all controllers share, as a state machine: updates and answers go in, requests come out.

mod batch;
mod election;
mod errands;
mod last_error;
mod manager;
mod request;
mod retry;
mod runner;
mod worker;

pub use errands::ErrandId;
pub use manager::Engine;
pub use request::{Next, RequestKind};
