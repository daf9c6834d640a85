//! The real core of the agent, in a shell that works on a modelled host and control plane.
//!
//! Like the real shell, this carries out what the core decides. `executor` is the loop around each runner.

mod connection;
mod csi;
mod enrolment;
mod executor;
mod inputs;
mod local_volumes;
mod machine;
mod network;
mod operations;
mod release;
mod running;
mod services;
mod session;
mod sources;
mod starting;
mod traffic;
mod wallets;

pub(crate) use self::machine::{Machine, answer_drains, answer_releases, copy_local_volumes};
