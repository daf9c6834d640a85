//! The server's side of workload identity. The tests stand in for the scheduler and the agents.

mod api;
mod keys;
mod stage;
mod tokens;
mod vault;
