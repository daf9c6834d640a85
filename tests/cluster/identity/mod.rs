//! A server knows its store, and one agent speaks for a node.

mod agents;
mod stores;
