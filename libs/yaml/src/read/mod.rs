//! From text to trees that know their lines, and from those to any type.

mod builder;
mod deserialize;
mod dialect;
mod error;
mod hints;
mod libyaml;
mod parse;
mod tree;

pub use deserialize::from_str;
pub use dialect::Dialect;
pub use error::{Cause, Error};
pub use parse::{document, documents, first_document};
pub use tree::{Content, Entry, Node, Tag};
