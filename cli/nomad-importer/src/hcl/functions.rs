//! The functions that job files commonly call. One whose result can dwarf its arguments checks the size first.

use std::collections::{BTreeSet, HashSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

use crate::value::{flag, list, map, number, numeric, text, weight};
use crate::{FILE_BYTES, Options};

type Outcome = Result<Value, String>;

/// The longest text that a pattern is searched for in. A search can take the square of its length.
const LONGEST_SEARCHED: usize = 1024;

/// For the functions that cost far more than their arguments and results weigh.
pub(super) fn surcharge(name: &str, arguments: &[Value]) -> usize {
    const SLOW_START: usize = 128 << 10;
    match name {
        "file" | "fileexists" => SLOW_START,
        "regex_replace" => {
            let length = arguments.first().and_then(Value::as_str).map_or(0, str::len);
            SLOW_START + 8 * length.min(LONGEST_SEARCHED).pow(2)
        }
        _ => 0,
    }
}

pub(super) fn call(name: &str, arguments: &[Value], options: &Options) -> Outcome {
    let at = |index: usize| {
        arguments
            .get(index)
            .ok_or_else(|| format!("needs argument {}", index + 1))
    };
    let word = |index| text(at(index)?);
    let items = |index| list(at(index)?);
    let count = |index| number(at(index)?).map(|number| number as usize);
    let numbers = || arguments.iter().map(number).collect::<Result<Vec<_>, _>>();
    let absent = |what: &str| format!("found no {what}");
    Ok(match name {
        "file" => {
            let path = word(0)?;
            (options.read_file)(&path)
                .map_err(|error| format!("cannot read {path}: {error}"))?
                .into()
        }
        "fileexists" => (options.read_file)(&word(0)?).is_ok().into(),
        "basename" => word(0)?.rsplit('/').next().into(),
        "dirname" => word(0)?.rsplit_once('/').map_or(".", |(folder, _)| folder).into(),
        "uuidv4" => "00000000-0000-4000-8000-000000000000".into(),

        "upper" => word(0)?.to_uppercase().into(),
        "lower" => word(0)?.to_lowercase().into(),
        "title" => {
            let whole = word(0)?;
            let words = whole.split_inclusive(|c: char| !c.is_alphanumeric());
            let letters = words.flat_map(|it| {
                it.chars()
                    .take(1)
                    .flat_map(char::to_uppercase)
                    .chain(it.chars().skip(1))
            });
            letters.collect::<String>().into()
        }
        "trimspace" => word(0)?.trim().into(),
        "chomp" => word(0)?.trim_end_matches(['\r', '\n']).into(),
        "trim" => {
            let unwanted: BTreeSet<_> = word(1)?.chars().collect();
            word(0)?.trim_matches(|c| unwanted.contains(&c)).into()
        }
        "trimprefix" => word(0)?.strip_prefix(&word(1)?).map_or(word(0)?, String::from).into(),
        "trimsuffix" => word(0)?.strip_suffix(&word(1)?).map_or(word(0)?, String::from).into(),
        "strlen" => word(0)?.chars().count().into(),
        "substr" => {
            let whole = word(0)?;
            let offset = number(at(1)?)?;
            let start = if offset < 0.0 {
                whole.chars().count() as f64 + offset
            } else {
                offset
            };
            let length = if number(at(2)?)? < 0.0 { usize::MAX } else { count(2)? };
            whole
                .chars()
                .skip(start as usize)
                .take(length)
                .collect::<String>()
                .into()
        }
        "replace" => replace(&word(0)?, &word(1)?, &word(2)?)?,
        "indent" => replace(&word(1)?, "\n", &format!("\n{}", " ".repeat(count(0)?.min(1000))))?,
        "regex_replace" => {
            let pattern = regex_lite::RegexBuilder::new(&word(1)?).size_limit(16 << 10).build();
            let whole = word(0)?;
            let new = word(2)?;
            fits(
                whole.len() * (FILE_BYTES / LONGEST_SEARCHED),
                new.len().div_ceil(256).max(1),
            )?;
            pattern
                .map_err(|error| error.to_string())?
                .replace_all(&whole, new)
                .into()
        }
        "split" => {
            let separator = word(0)?;
            let whole = word(1)?;
            fits(whole.matches(&separator).count(), 8)?;
            whole.split(&separator).collect()
        }
        "join" => {
            let lists = arguments.iter().skip(1).map(list).collect::<Result<Vec<_>, _>>()?;
            let words = lists.into_iter().flatten().map(text).collect::<Result<Vec<_>, _>>()?;
            fits(words.len(), word(0)?.len())?;
            words.join(&word(0)?).into()
        }
        "format" => format(&word(0)?, &arguments[1..])?,
        "formatlist" => {
            let rows = arguments
                .iter()
                .filter_map(Value::as_array)
                .map(Vec::len)
                .min()
                .unwrap_or(1);
            // A list gives each row one element, and anything else is copied into every row.
            let share = |one: &Value| if one.is_array() { 16 } else { weight(one, 0) };
            fits(rows, arguments.iter().map(share).fold(0, usize::saturating_add))?;
            let row = |index| {
                arguments
                    .iter()
                    .skip(1)
                    .map(move |one| one.get(index).unwrap_or(one).clone())
            };
            (0..rows)
                .map(|index| format(&word(0)?, &row(index).collect::<Vec<_>>()))
                .collect::<Outcome>()?
        }

        "length" => at(0)?
            .as_object()
            .map_or_else(|| items(0).map(<[_]>::len), |map| Ok(map.len()))?
            .into(),
        "concat" => arguments
            .iter()
            .map(list)
            .collect::<Result<Vec<_>, _>>()?
            .concat()
            .into(),
        "contains" => items(0)?.contains(at(1)?).into(),
        "element" => {
            let index = count(1)?
                .checked_rem(items(0)?.len())
                .ok_or_else(|| absent("element"))?;
            items(0)?[index].clone()
        }
        "slice" => items(0)?
            .get(count(1)?..count(2)?)
            .ok_or_else(|| absent("such part"))?
            .into(),
        "reverse" => items(0)?.iter().rev().cloned().collect(),
        "compact" => items(0)?
            .iter()
            .filter(|item| !item.is_null() && *item != "")
            .cloned()
            .collect(),
        "distinct" | "toset" => {
            let mut seen = HashSet::new();
            items(0)?
                .iter()
                .filter(|item| seen.insert(item.to_string()))
                .cloned()
                .collect()
        }
        "sort" => {
            let mut words = items(0)?.iter().map(text).collect::<Result<Vec<_>, _>>()?;
            words.sort();
            words.into()
        }
        "flatten" => flatten(at(0)?).into(),
        "coalesce" => arguments
            .iter()
            .find(|one| !one.is_null())
            .ok_or_else(|| absent("value"))?
            .clone(),
        "coalescelist" => arguments
            .iter()
            .find(|one| one.get(0).is_some())
            .ok_or_else(|| absent("list"))?
            .clone(),
        "range" => {
            let (start, end, step) = match numbers()?[..] {
                [end] => (0.0, end, 1.0),
                [start, end] => (start, end, if end < start { -1.0 } else { 1.0 }),
                [start, end, step] => (start, end, step),
                _ => return Err("takes 1 to 3 numbers".into()),
            };
            let length = ((end - start) / step).ceil() as usize;
            fits(length, 1024)?;
            (0..length)
                .map(|index| numeric(start + step * index as f64))
                .collect::<Outcome>()?
        }
        "keys" => map(at(0)?)?.keys().cloned().collect(),
        "values" => map(at(0)?)?.values().cloned().collect(),
        "lookup" => map(at(0)?)?
            .get(&word(1)?)
            .or(arguments.get(2))
            .ok_or_else(|| absent("such key"))?
            .clone(),
        "merge" => {
            let maps = arguments
                .iter()
                .filter(|one| !one.is_null())
                .map(map)
                .collect::<Result<Vec<_>, _>>()?;
            maps.into_iter().flat_map(Map::clone).collect()
        }
        "zipmap" => items(0)?
            .iter()
            .zip(items(1)?)
            .map(|(key, it)| Ok((text(key)?, it.clone())))
            .collect::<Outcome>()?,

        "abs" => numeric(number(at(0)?)?.abs())?,
        "ceil" => numeric(number(at(0)?)?.ceil())?,
        "floor" => numeric(number(at(0)?)?.floor())?,
        "pow" => numeric(number(at(0)?)?.powf(number(at(1)?)?))?,
        "min" => numeric(numbers()?.into_iter().fold(f64::INFINITY, f64::min))?,
        "max" => numeric(numbers()?.into_iter().fold(f64::NEG_INFINITY, f64::max))?,
        "parseint" => {
            let base = Some(count(1)?)
                .filter(|base| (2..=36).contains(base))
                .ok_or("the base must be 2 to 36")?;
            i64::from_str_radix(&word(0)?, base as u32)
                .map_err(|error| error.to_string())?
                .into()
        }

        "tostring" => word(0)?.into(),
        "tonumber" => numeric(number(at(0)?)?)?,
        "tobool" => flag(at(0)?)?.into(),
        "tolist" | "tomap" => at(0)?.clone(),
        "jsonencode" => at(0)?.to_string().into(),
        "jsondecode" => serde_json::from_str(&word(0)?).map_err(|error| error.to_string())?,
        "yamlencode" => (yaml(at(0)?) + "\n").into(),
        "base64encode" => BASE64_STANDARD.encode(word(0)?).into(),
        "base64decode" => {
            let bytes = BASE64_STANDARD.decode(word(0)?).map_err(|error| error.to_string())?;
            String::from_utf8(bytes).map_err(|error| error.to_string())?.into()
        }
        _ => return Err("this function is not supported; write its result, or pass that with --var".into()),
    })
}

fn fits(count: usize, each: usize) -> Result<(), String> {
    if count.saturating_mul(each) > FILE_BYTES {
        Err("the result could be too large".into())
    } else {
        Ok(())
    }
}

fn replace(whole: &str, old: &str, new: &str) -> Outcome {
    fits(whole.matches(old).count(), new.len()).map(|()| whole.replace(old, new).into())
}

/// Every text is in quotes, since many readers take a bare `on` or `no` for a boolean.
fn yaml(value: &Value) -> String {
    let indented = |value: &Value| yaml(value).replace('\n', "\n  ");
    let entry = |(key, value): (&String, &Value)| {
        let (gap, rest) = match value {
            Value::Object(map) if !map.is_empty() => ("\n  ", indented(value)),
            Value::Array(items) if !items.is_empty() => ("\n", yaml(value)),
            _ => (" ", value.to_string()),
        };
        format!("{}:{gap}{rest}", Value::from(key.as_str()))
    };
    let lines: Vec<_> = match value {
        Value::Object(map) => map.iter().map(entry).collect(),
        Value::Array(items) => items.iter().map(|item| format!("- {}", indented(item))).collect(),
        _ => Vec::new(),
    };
    if lines.is_empty() {
        value.to_string()
    } else {
        lines.join("\n")
    }
}

fn flatten(value: &Value) -> Vec<Value> {
    value
        .as_array()
        .map_or_else(|| vec![value.clone()], |items| items.iter().flat_map(flatten).collect())
}

fn format(pattern: &str, arguments: &[Value]) -> Outcome {
    let mut result = String::new();
    let mut rest = pattern;
    let mut arguments = arguments.iter();
    while let Some((before, after)) = rest.split_once('%') {
        let (shape, after) = after.split_at(
            after
                .find(|c| !matches!(c, '0'..='9' | '.' | '-'))
                .unwrap_or(after.len()),
        );
        let (width, precision) = shape.split_once('.').unwrap_or((shape, "6"));
        let size = |digits: &str| usize::from(digits.trim_start_matches('-').parse::<u8>().unwrap_or(0));
        let mut next = || arguments.next().ok_or("needs more arguments");
        let piece = match after.chars().next() {
            Some('%') => "%".into(),
            Some('s' | 'd' | 't') => text(next()?)?,
            Some('v') => next().map(|value| text(value).unwrap_or_else(|_| value.to_string()))?,
            Some('q') => Value::from(text(next()?)?).to_string(),
            Some('f') => format!("{:.*}", size(precision), number(next()?)?),
            Some('x') => format!("{:x}", number(next()?)? as i64),
            _ => return Err("knows only %s, %d, %t, %v, %q, %f and %x".into()),
        };
        let padding = if width.starts_with('0') { "0" } else { " " }.repeat(size(width).saturating_sub(piece.len()));
        result.extend(if width.starts_with('-') {
            [before, &piece, &padding]
        } else {
            [before, &padding, &piece]
        });
        fits(result.len(), 1)?;
        rest = &after[1..];
    }
    Ok((result + rest).into())
}
