//! The API server: the only part of orch that touches the store.
//!
//! A request goes from the `listener` through the `router` and its route's `layers` to one of the `handlers`, which
//! reads with the `reader` and writes with the `writer`. `routes` lists what is served, and `wiring` makes the parts.

mod audit;
mod built_ins;
mod cache;
mod calls;
mod compaction;
mod error;
mod handlers;
mod handshakes;
mod heartbeats;
mod ingress;
mod issuer;
mod keyring;
mod layers;
mod limits;
mod listener;
mod membership;
mod metrics;
mod options;
mod peers;
mod place;
mod plain_console;
mod pod;
mod probe;
mod reader;
mod readiness;
mod request;
mod response;
mod root_key_commands;
mod router;
mod routes;
mod running;
mod service;
mod sign_on;
mod snapshots;
mod spdy;
mod start;
mod trust;
mod wiring;
mod writer;

pub use error::StartError;
pub use options::Options;
pub use place::Place;
pub use root_key_commands::{NewKeys, Pruned, add_keys, admin_kubeconfig, create_root_key, prune_keys};
pub use routes::Route;
pub use running::Running;
pub use start::start;
