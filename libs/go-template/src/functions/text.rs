//! Printing, and functions on strings.

use crate::arguments::{Function, Outcome, exactly, first_and_rest, one, texts};
use crate::budget::within_limit;
use crate::print::{plain, printf, quote};
use crate::value::OVERHEAD;
use crate::{Convert, Value, letters};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "print" => print,
        "println" => |arguments| {
            let parts = arguments.iter().map(plain).collect::<Result<Vec<_>, _>>()?;
            Ok(Value::bytes(&[parts.join(&b' '), vec![b'\n']].concat()))
        },
        "printf" => |arguments| {
            let (format, rest) = first_and_rest(arguments)?;
            Ok(Value::bytes(&printf(format.text()?, rest)?))
        },
        "toString" => |arguments| one(arguments)?.to_text(),
        "cat" => |arguments| join(arguments, b" ", plain),
        "quote" => |arguments| join(arguments, b" ", |value| Ok(quote(value.to_text()?.raw()?).into())),
        "squote" => |arguments| join(arguments, b" ", |value| Ok([b"'", &plain(value)?[..], b"'"].concat())),
        "join" => |arguments| {
            let [separator, list] = exactly(arguments)?;
            let items = if list.kind() == "slice" {
                list.items()?
            } else {
                std::slice::from_ref(list)
            };
            join(items, separator.raw()?, |value| Ok(value.to_text()?.raw()?.into()))
        },
        "upper" | "toUpper" => |arguments| texts(arguments).map(|[text]| mapped(text, letters::upper)),
        "lower" | "toLower" => |arguments| texts(arguments).map(|[text]| mapped(text, letters::lower)),
        "title" => |arguments| texts(arguments).map(|[text]| title(text)),
        "trim" | "trimSpace" => |arguments| texts(arguments).map(|[text]| text.trim().into()),
        "trimAll" => |arguments| {
            let [unwanted, text] = texts(arguments)?;
            let unwanted: std::collections::BTreeSet<_> = unwanted.chars().collect();
            Ok(text.trim_matches(|c| unwanted.contains(&c)).into())
        },
        // These take any bytes, as they often follow a `trunc` that has cut a character in two.
        "trimPrefix" => {
            |arguments| pair(arguments).map(|[part, all]| Value::bytes(all.strip_prefix(part).unwrap_or(all)))
        }
        "trimSuffix" => {
            |arguments| pair(arguments).map(|[part, all]| Value::bytes(all.strip_suffix(part).unwrap_or(all)))
        }
        "hasPrefix" => |arguments| pair(arguments).map(|[part, all]| all.starts_with(part).into()),
        "hasSuffix" => |arguments| pair(arguments).map(|[part, all]| all.ends_with(part).into()),
        "contains" => |arguments| texts(arguments).map(|[part, text]| text.contains(part).into()),
        "replace" | "replaceAll" => |arguments| texts(arguments).and_then(|[old, new, text]| replace(text, old, new)),
        "indent" => |arguments| indent(arguments, ""),
        "nindent" => |arguments| indent(arguments, "\n"),
        "repeat" => |arguments| exactly(arguments).and_then(|[count, text]| Ok(repeat(count, text.text()?)?.into())),
        "trunc" => |arguments| {
            let [count, text] = exactly(arguments)?;
            let count = count.integer()?;
            let bytes = text.raw()?;
            let kept = usize::try_from(count.unsigned_abs())
                .unwrap_or(usize::MAX)
                .min(bytes.len());
            Ok(Value::bytes(if count < 0 {
                &bytes[bytes.len() - kept..]
            } else {
                &bytes[..kept]
            }))
        },
        "splitList" => |arguments| split(arguments).map(Value::list),
        "split" => |arguments| {
            Ok(Value::map(
                (0..).map(|index: usize| format!("_{index}")).zip(split(arguments)?),
            ))
        },
        _ => return None,
    })
}

/// A space goes between two values of which neither is a string.
pub(super) fn print(arguments: &[Value]) -> Outcome {
    let mut output = Vec::new();
    let mut follows_string = true;
    for value in arguments {
        let is_string = value.raw().is_ok();
        output.extend((!is_string && !follows_string).then_some(b' '));
        output.extend(plain(value)?);
        follows_string = is_string;
    }
    Ok(Value::bytes(&output))
}

/// Leaves out nil.
fn join(values: &[Value], separator: &[u8], show: fn(&Value) -> Result<Vec<u8>, String>) -> Outcome {
    within_limit(values.len().saturating_mul(separator.len()))?;
    let parts = values
        .iter()
        .filter(|value| **value != Value::Nil)
        .map(show)
        .collect::<Result<Vec<_>, _>>()?;
    Ok(Value::bytes(&parts.join(separator)))
}

fn pair(arguments: &[Value]) -> Result<[&[u8]; 2], String> {
    exactly(arguments).and_then(|[one, other]| Ok([one.raw()?, other.raw()?]))
}

fn mapped(text: &str, change: impl FnMut(char) -> char) -> Value {
    text.chars().map(change).collect::<String>().into()
}

/// Beyond ASCII, only a space ends a word.
fn title(text: &str) -> Value {
    let mut starts_word = true;
    mapped(text, |c| {
        let ends_word = if c.is_ascii() {
            !c.is_ascii_alphanumeric() && c != '_'
        } else {
            c.is_whitespace()
        };
        if std::mem::replace(&mut starts_word, ends_word) {
            letters::title(c)
        } else {
            c
        }
    })
}

fn replace(text: &str, old: &str, new: &str) -> Outcome {
    within_limit(text.matches(old).count().saturating_mul(new.len()))?;
    Ok(text.replace(old, new).into())
}

fn repeat(count: &Value, text: &str) -> Result<String, String> {
    let count = usize::try_from(count.integer()?).map_err(|_| "the count is negative")?;
    within_limit(count.saturating_mul(text.len()))?;
    Ok(text.repeat(count))
}

fn indent(arguments: &[Value], lead: &str) -> Outcome {
    let [count, text] = exactly(arguments)?;
    let padding = repeat(count, " ")?;
    let rest = replace(text.text()?, "\n", &format!("\n{padding}"))?;
    Ok([lead, &padding, rest.text()?].concat().into())
}

fn split(arguments: &[Value]) -> Result<Vec<Value>, String> {
    let [separator, text] = texts(arguments)?;
    let parts = || {
        text.split(separator)
            .filter(|part| !(separator.is_empty() && part.is_empty()))
    };
    within_limit(parts().count().saturating_mul(OVERHEAD))?;
    Ok(parts().map(Value::from).collect())
}
