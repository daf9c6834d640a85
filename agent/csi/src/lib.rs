//! The Container Storage Interface, version 1: its messages, a client, and a small plugin that stores in folders.

mod client;
mod failure;
pub mod folders;
pub mod messages;

pub use client::{ControllerFacts, NodeFacts, Plugin};
pub use failure::CallError;
pub use tonic::Code;
