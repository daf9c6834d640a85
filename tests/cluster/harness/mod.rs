//! Starts clusters, watches their tasks, and cleans up after them.

mod cluster;
mod containers;
mod disasters;
mod etcd;
mod hosts;
mod http;
mod leftovers;
mod more_servers;
mod objects;
mod process;
mod process_table;
mod registry;
mod sandbox;
mod server;
mod site;
mod wait;
mod watch;
mod workload;
mod writer;

pub(crate) use cluster::{Cluster, Plan};
pub(crate) use hosts::{Host, Ports, Switch, Verdict, within_network};
pub(crate) use http::http_get;
pub(crate) use leftovers::cgroups_of;
pub(crate) use objects::{key, named, note, refusal};
pub(crate) use process::{Process, run};
pub(crate) use process_table::{is_alive, send_signal, with_variable};
pub(crate) use registry::Registry;
pub(crate) use rustix::process::Signal;
pub(crate) use sandbox::Sandbox;
pub(crate) use server::Server;
pub(crate) use site::{API_PORT, ETCD_CLIENT_PORT, ETCD_PEER_PORT, Site};
pub(crate) use wait::{PATIENCE, eventually, report, seconds, throughout, until};
pub(crate) use watch::{Seen, Watch};
pub(crate) use workload::Snapshot;
pub(crate) use writer::Writer;

pub(crate) const ORCH: &str = env!("CARGO_BIN_EXE_orch");
pub(crate) const ORCHCTL: &str = env!("CARGO_BIN_EXE_orchctl");
