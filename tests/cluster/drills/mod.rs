//! Outages, staged with the real binaries and default timings on hosts made of namespaces.
//!
//! `tests/run` picks drills by name: those in a module `brief` run by default, those in a module `full` take
//! their place under `--full`, and the rest always run.

mod dead_node;
mod deaf_leader;
mod history;
mod ingress;
mod installation;
mod lab;
mod leases;
mod linearizability;
mod outage;
mod restore;
mod rotation;
mod runbook;
mod self_hosted;
mod service_network;
mod stuck_volume;
