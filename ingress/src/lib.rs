//! `orch ingress`: a proxy that takes the world's requests to the instances of routed services.
//!
//! `control` follows the API and builds a `table`. Everything that a request touches reads only that table, so the
//! proxy needs no API to go on.

mod control;
mod downstream;
mod error;
mod exchange;
mod listeners;
mod options;
mod proxy;
mod reporting;
mod running;
mod table;
mod upstream;

pub use error::IngressError;
pub use listeners::{Listeners, Purpose};
pub use options::Options;
pub use running::{Ingress, run};
