//! Charts in Helm's format: reading, values, rendering, and the record of a release. Nothing here calls the API.
//!
//! Where Helm has a quirk that a chart can see, so has this, for a chart must yield the same objects with either.

mod chart;
mod documents;
mod error;
mod files;
mod functions;
mod hook;
mod pattern;
mod release;
mod render;
mod schema;
mod set;
#[cfg(test)]
mod tests;
mod values;
mod yaml;

pub use chart::Chart;
pub use documents::{Document, documents};
pub use error::ChartError;
pub use hook::{Deletion, Hook};
pub use release::{Release, Status};
pub use render::{Rendered, Target};
pub use set::Typing;
pub use values::Values;

type Json = serde_json::Value;
type Table = serde_json::Map<String, Json>;
