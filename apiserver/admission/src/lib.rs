//! Admission: which store transaction some writes become, or why they are refused.
//! There is no I/O here, so the simulator runs the same rules as a real server.

mod admit;
mod built_in;
mod context;
mod credentials;
mod disposition;
mod finalizers;
mod kinds;
mod object;
mod revocation;
mod version_gate;
mod write;

#[cfg(test)]
mod tests;

pub use admit::{admit, admit_with};
pub use built_in::missing_built_ins;
pub use context::Context;
pub use version_gate::{check_version, is_transient};
