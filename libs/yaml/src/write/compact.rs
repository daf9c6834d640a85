//! Text as a person would write it, with few quotes, and short lists and maps within brackets.

use super::block;
use super::value::Value;
use crate::escape::{self, is_printable};
use crate::scalar;

pub(super) const WIDTH: usize = 110;
/// Levels of brackets within the outermost.
const DEEPEST_FLOW: usize = 2;

/// Within brackets, more characters are syntax.
#[derive(Clone, Copy, PartialEq)]
enum Context {
    Block,
    Flow,
}

pub(super) fn key(out: &mut String, key: &str) {
    out.push_str(&inline(key, Context::Block));
}

pub(super) fn text(out: &mut String, text: &str, indent: usize) {
    if !fits_block(text) {
        return out.push_str(&inline(text, Context::Block));
    }
    let indentation = if text.trim_start_matches('\n').starts_with([' ', '\t']) {
        "2"
    } else {
        ""
    };
    block::write(out, &[block::chomping(text), indentation].concat(), text, indent);
}

/// The value on one line, unless that would be hard to read.
pub(super) fn flow(value: &Value, depth: usize) -> Option<String> {
    match value {
        Value::Bare(word) => Some(word.clone()),
        Value::Text(text) if fits_block(text) => None,
        Value::Text(text) => Some(inline(text, Context::Flow)),
        Value::List(_) | Value::Map(_) if depth > DEEPEST_FLOW => None,
        Value::List(items) if matches!(items[..], [Value::Map(_), _, ..]) => None,
        Value::List(items) => {
            let items: Vec<_> = items.iter().map(|item| flow(item, depth + 1)).collect::<Option<_>>()?;
            Some(format!("[{}]", items.join(", ")))
        }
        Value::Map(entries) => {
            let mut parts = Vec::new();
            for (key, value) in entries {
                parts.push(format!("{}: {}", inline(key, Context::Flow), flow(value, depth + 1)?));
            }
            Some(format!("{{{}}}", parts.join(", ")))
        }
    }
}

fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.trim().is_empty()
        && text
            .chars()
            .all(|character| is_printable(character) || matches!(character, '\n' | '\t'))
}

fn inline(text: &str, context: Context) -> String {
    if is_quantity(text) || is_safe_unquoted(text, context) {
        return text.into();
    }
    if text.contains(['"', '\\']) && !text.contains('\'') && text.chars().all(is_printable) {
        return format!("'{text}'");
    }
    let mut quoted = String::new();
    escape::double_quoted(&mut quoted, text, &['\n', '\r', '\t']);
    quoted
}

fn is_quantity(text: &str) -> bool {
    ["m", "Mi"].iter().any(|unit| {
        text.strip_suffix(unit)
            .is_some_and(|count| count.parse::<u64>().is_ok())
    })
}

fn is_safe_unquoted(text: &str, context: Context) -> bool {
    let is_safe = |character: char| {
        character.is_ascii_alphanumeric()
            || "-_./=@+".contains(character)
            || (context == Context::Block && " :${}()`,*|&?".contains(character))
    };
    let starts_well = text.starts_with(|first: char| first.is_ascii_alphabetic() || "/$_".contains(first))
        || (text.trim_start_matches('-').starts_with(char::is_alphabetic) && !text.starts_with("---"));
    starts_well
        && !scalar::may_be_keyword(text)
        && text.chars().all(is_safe)
        && !text.contains(": ")
        && !text.ends_with([' ', ':'])
}
