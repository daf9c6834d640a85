//! Files of `NAME=value` lines, in two dialects: what people save, and what templates render.

mod rendered;
mod saved;

use std::collections::BTreeMap;

pub use rendered::parse_rendered;
pub use saved::parse_saved;

pub type Variables = BTreeMap<String, String>;

#[derive(Debug, PartialEq)]
pub struct Mistake {
    /// Counting from 1.
    pub line: usize,
    /// Fixed words, since the file may be secret.
    pub cause: &'static str,
}

fn is_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    !name.is_empty() && name.chars().all(is_allowed)
}
