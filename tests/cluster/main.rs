//! Tests that drive the real `orch` and `orchctl` binaries. docs/testing.md says how to run and add them.

// The harness is test code too, though Clippy only knows that of functions marked as tests.
#![allow(clippy::unwrap_used)]

mod access;
mod api;
mod dev;
mod disconnects;
mod drills;
mod failover;
mod harness;
mod jobs;
mod logs;
mod restarts;
mod separate_processes;
mod watches;
