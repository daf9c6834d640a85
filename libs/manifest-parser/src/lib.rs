//! Reads manifests as people write them. No I/O.
//!
//! Bytes become text (`text`), text a tree that knows its lines (`orch_yaml`), the tree JSON as the kind's schema
//! directs (`convert`), and JSON a validated object (`manifest`).

mod convert;
mod editor;
pub mod limits;
mod manifest;
mod problem;
mod schema;
mod suggest;
#[cfg(test)]
mod tests;
mod text;
mod unknown;

pub use editor::editor_schema;
pub use manifest::{Manifest, check_distinct, read, read_partial};
pub use problem::{Problem, Problems};
pub use schema::{Shape, shape};
pub use suggest::closest;
pub use text::decode_text;
