//! Reads manifests as people write them, and writes YAML that reads back the same. No I/O.
//!
//! Bytes become text (`encoding`), text a tree that knows its lines (`parse`), the tree JSON as the kind's schema
//! directs (`convert`), and JSON a validated object (`manifest`).

mod convert;
mod editor;
mod encoding;
mod hints;
pub mod limits;
mod manifest;
mod parse;
mod problem;
mod schema;
mod suggest;
#[cfg(test)]
mod tests;
mod tree;
mod unknown;
mod write;

pub use editor::editor_schema;
pub use encoding::decode as decode_text;
pub use manifest::{Manifest, check_distinct, read, read_partial};
pub use problem::{Problem, Problems};
pub use schema::{Shape, shape};
pub use suggest::closest;
pub use write::{to_json, to_yaml};
