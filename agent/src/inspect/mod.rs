//! `orch agent ps` and `orch agent logs`, which need neither the API nor a running agent.

mod commands;
mod error;
mod source;

pub use self::commands::{Inspection, inspect};
pub use self::error::InspectError;
pub(crate) use self::source::serve;
