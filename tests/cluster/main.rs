//! Tests that drive the real `orch` and `orchctl` binaries.
//! docs/contributors/testing.md says how to run and add them.

// The harness is test code too, though Clippy only knows that of functions marked as tests.
#![allow(clippy::unwrap_used)]

mod access;
mod api;
mod benchmarks;
mod certificates;
mod changes;
mod charts;
mod commands;
mod console;
mod credentials;
mod dev;
mod disconnects;
mod drills;
mod drivers;
mod failover;
mod full_disk;
mod full_store;
mod harness;
mod homes;
mod identity;
mod ingress;
mod inputs;
mod jobs;
mod keyring;
mod kubernetes;
mod logs;
mod manual;
mod network;
mod oversized;
mod packaging;
mod port_forward;
mod readme;
mod restarts;
mod scheduling;
mod security;
mod separate_processes;
mod shared_etcd;
mod sharing;
mod sign_on;
mod snapshots;
mod stuck;
mod task_life;
mod teams;
mod upgrades;
mod vault;
mod volumes;
mod watches;
mod workload_identity;
