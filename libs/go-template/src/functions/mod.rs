//! Go's own functions, and the common ones of Sprig, with the same names and order of arguments.
//!
//! No message may quote a value. A function whose result can be far larger than its arguments checks the size first.

mod collections;
mod encoding;
mod logic;
mod numbers;
mod text;

use crate::{LONGEST_TEXT, Value};

type Outcome = Result<Value, String>;
pub(crate) type Function = fn(&[Value]) -> Outcome;

pub(crate) fn find(name: &str) -> Option<Function> {
    [logic::find, text::find, collections::find, numbers::find, encoding::find].iter().find_map(|find| find(name))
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

pub(crate) fn within_limit(length: usize) -> Result<(), String> {
    if length > LONGEST_TEXT { Err(format!("the result is longer than {}Mi", LONGEST_TEXT >> 20)) } else { Ok(()) }
}

fn exactly<const COUNT: usize>(arguments: &[Value]) -> Result<&[Value; COUNT], String> {
    arguments.try_into().map_err(|_| format!("takes {COUNT} arguments, not {}", arguments.len()))
}

fn one(arguments: &[Value]) -> Result<&Value, String> {
    exactly(arguments).map(|[only]| only)
}

fn first_and_rest(arguments: &[Value]) -> Result<(&Value, &[Value]), String> {
    arguments.split_first().ok_or_else(|| "needs an argument".into())
}

fn texts<const COUNT: usize>(arguments: &[Value]) -> Result<[&str; COUNT], String> {
    let mut texts = [""; COUNT];
    for (text, argument) in texts.iter_mut().zip(exactly::<COUNT>(arguments)?) {
        *text = argument.text()?;
    }
    Ok(texts)
}
