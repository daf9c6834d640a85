//! Go's own functions, and the common ones of Sprig, with the same names and order of arguments.
//!
//! No message may quote a value. A function whose result can be far larger than its arguments checks the size first.

mod collections;
mod encoding;
mod logic;
mod numbers;
mod text;

use crate::Value;
use crate::arguments::Function;

pub(crate) fn find(name: &str) -> Option<Function> {
    [
        logic::find,
        text::find,
        collections::find,
        numbers::find,
        encoding::find,
    ]
    .iter()
    .find_map(|find| find(name))
}

pub(crate) fn makes_text(name: &str) -> bool {
    text::find(name).or(encoding::find(name)).is_some()
}

/// Whether it only picks or groups values, so that their size does not count.
pub(crate) fn is_shallow(name: &str) -> bool {
    matches!(
        name,
        "index"
            | "get"
            | "hasKey"
            | "len"
            | "not"
            | "empty"
            | "default"
            | "coalesce"
            | "ternary"
            | "required"
            | "kindIs"
            | "kindOf"
            | "list"
            | "first"
            | "last"
            | "set"
            | "unset"
            | "AsMap"
    )
}

/// The arguments whose whole content it may read.
pub(crate) fn read_by<'a>(name: &str, arguments: &'a [Value]) -> &'a [Value] {
    match name {
        "index" | "get" | "hasKey" | "set" | "unset" => arguments.get(1..).unwrap_or_default(),
        _ if is_shallow(name) => &[],
        _ => arguments,
    }
}
