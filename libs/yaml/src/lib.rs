//! The one YAML reader and the one YAML writer. No I/O.
//!
//! granit-parser does the parsing. `read` makes of its events a tree that knows its lines, in a [`Dialect`]. `write`
//! lays a tree out in a [`Style`]; no crate's writer would do, as `toYaml` must match Helm's to the byte.

mod escape;
pub mod limits;
mod read;
pub mod scalar;
#[cfg(test)]
mod tests;
mod write;

pub use escape::is_printable;
pub use read::{Cause, Content, Dialect, Entry, Error, Node, Tag, document, documents, first_document, from_str};
pub use write::{Style, Value, to_json, to_yaml, write};
