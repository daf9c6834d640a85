//! YAML as Helm reads and writes it, which is version 1.1: a bare `yes` is true, and `0644` is octal.

mod order;
mod read;
mod write;

pub(crate) use read::{read, read_first};
pub(crate) use write::write;

use crate::{ChartError, Json, Table};

pub(crate) fn read_table(file: &str, bytes: &[u8]) -> Result<Table, ChartError> {
    let text = str::from_utf8(bytes).map_err(|_| ChartError::file(file, "is not UTF-8"))?;
    let mut table = Table::new();
    for document in read(text).map_err(|error| ChartError::file(file, error))? {
        match document {
            Json::Null => {}
            Json::Object(more) => crate::values::merge(&mut table, more),
            _ => return Err(ChartError::file(file, "must be a map")),
        }
    }
    Ok(table)
}

pub(crate) fn scalar_text(scalar: &Json) -> String {
    match (scalar, scalar.as_f64()) {
        (Json::String(text), _) => text.clone(),
        (_, Some(number)) if scalar.is_f64() => orch_go_template::float_text(number),
        _ => scalar.to_string(),
    }
}

/// What a word without quotes stands for, if not for itself.
fn resolve(word: &str) -> Option<Json> {
    match word {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Some(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Some(false.into()),
        "" | "~" | "null" | "Null" | "NULL" => Some(Json::Null),
        _ if word.starts_with("._") => None,
        _ if word.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => {
            number(&word.replace('_', ""))
        }
        _ => None,
    }
}

fn number(word: &str) -> Option<Json> {
    let size = word.strip_prefix(['+', '-']).unwrap_or(word).to_ascii_lowercase();
    let bases = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)];
    let (digits, base) = bases.iter().find_map(|(prefix, base)| Some((size.strip_prefix(prefix)?, *base)))?;
    let size =
        u64::from_str_radix(if size == "0" { "0" } else { digits }, base).ok().filter(|_| !digits.starts_with('+'));
    let whole = match word.starts_with('-') {
        true => size.and_then(|size| 0_i64.checked_sub_unsigned(size)).map(Json::from),
        false => size.map(Json::from),
    };
    whole.or_else(|| word.parse().ok().and_then(serde_json::Number::from_f64).map(Json::Number))
}
