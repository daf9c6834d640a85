//! Printing, and functions on strings.

use super::{Function, Outcome, exactly, first_and_rest, one, texts, within_limit};
use crate::Value;
use crate::print::{plain, printf, quote};
use crate::value::OVERHEAD;

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "print" => print,
        "println" => |arguments| Ok((arguments.iter().map(plain).collect::<Vec<_>>().join(" ") + "\n").into()),
        "printf" => |arguments| {
            let (format, rest) = first_and_rest(arguments)?;
            printf(format.text()?, rest).map(Value::from)
        },
        "toString" => |arguments| Ok(plain(one(arguments)?).into()),
        "cat" => |arguments| join(arguments, " ", |text| text),
        "quote" => |arguments| join(arguments, " ", |text| quote(&text)),
        "squote" => |arguments| join(arguments, " ", |text| format!("'{text}'")),
        "join" => |arguments| {
            let [separator, list] = exactly(arguments)?;
            join(list.items().unwrap_or(std::slice::from_ref(list)), separator.text()?, |text| text)
        },
        "upper" | "toUpper" => |arguments| texts(arguments).map(|[text]| text.to_uppercase().into()),
        "lower" | "toLower" => |arguments| texts(arguments).map(|[text]| text.to_lowercase().into()),
        "title" => |arguments| texts(arguments).map(|[text]| title(text).into()),
        "trim" | "trimSpace" => |arguments| texts(arguments).map(|[text]| text.trim().into()),
        "trimAll" => |arguments| {
            let [unwanted, text] = texts(arguments)?;
            let unwanted: std::collections::BTreeSet<_> = unwanted.chars().collect();
            Ok(text.trim_matches(|c| unwanted.contains(&c)).into())
        },
        "trimPrefix" => |arguments| texts(arguments).map(|[part, text]| text.strip_prefix(part).unwrap_or(text).into()),
        "trimSuffix" => |arguments| texts(arguments).map(|[part, text]| text.strip_suffix(part).unwrap_or(text).into()),
        "contains" => |arguments| texts(arguments).map(|[part, text]| text.contains(part).into()),
        "hasPrefix" => |arguments| texts(arguments).map(|[part, text]| text.starts_with(part).into()),
        "hasSuffix" => |arguments| texts(arguments).map(|[part, text]| text.ends_with(part).into()),
        "replace" | "replaceAll" => |arguments| texts(arguments).and_then(|[old, new, text]| replace(text, old, new)),
        "indent" => |arguments| indent(arguments, ""),
        "nindent" => |arguments| indent(arguments, "\n"),
        "repeat" => |arguments| exactly(arguments).and_then(|[count, text]| Ok(repeat(count, text.text()?)?.into())),
        "trunc" => |arguments| {
            let [count, text] = exactly(arguments)?;
            let (count, bytes) = (count.integer()?, text.raw()?);
            let kept = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX).min(bytes.len());
            Ok(Value::bytes(if count < 0 { &bytes[bytes.len() - kept..] } else { &bytes[..kept] }))
        },
        "splitList" => |arguments| split(arguments).map(Value::list),
        "split" => |arguments| Ok(Value::map((0..).map(|index: usize| format!("_{index}")).zip(split(arguments)?))),
        _ => return None,
    })
}

/// A space goes between two values of which neither is a string.
fn print(arguments: &[Value]) -> Outcome {
    let (mut output, mut follows_string) = (String::new(), true);
    for value in arguments {
        let is_string = value.raw().is_ok();
        output.extend((!is_string && !follows_string).then_some(' '));
        output += &plain(value);
        follows_string = is_string;
    }
    Ok(output.into())
}

/// Leaves out nil.
fn join(values: &[Value], separator: &str, dress: fn(String) -> String) -> Outcome {
    within_limit(values.len().saturating_mul(separator.len()))?;
    let parts: Vec<_> = values.iter().filter(|value| **value != Value::Nil).map(plain).map(dress).collect();
    Ok(parts.join(separator).into())
}

fn title(text: &str) -> String {
    let words = text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
    words.flat_map(|word| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1))).collect()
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
    let parts = || text.split(separator).filter(|part| !(separator.is_empty() && part.is_empty()));
    within_limit(parts().count().saturating_mul(OVERHEAD))?;
    Ok(parts().map(Value::from).collect())
}
