//! What a word without quotes stands for, if not for itself. YAML's two versions disagree.

use serde_json::{Number, Value};

pub(crate) fn is_null(word: &str) -> bool {
    matches!(word, "" | "~" | "null" | "Null" | "NULL")
}

/// Whether some reader takes it for a boolean or for null.
pub(crate) fn may_be_keyword(word: &str) -> bool {
    ["y", "n", "yes", "no", "on", "off", "true", "false", "null"]
        .iter()
        .any(|it| it.eq_ignore_ascii_case(word))
}

/// Infinity and NaN, which JSON cannot hold.
pub fn is_not_finite(word: &str) -> bool {
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
    matches!(unsigned, ".inf" | ".Inf" | ".INF") || matches!(word, ".nan" | ".NaN" | ".NAN")
}

/// As Helm and kubectl have it: `yes` is true, `0644` is octal, and `1_000` is a number.
pub fn in_yaml_1_1(word: &str) -> Option<Value> {
    match word {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false.into()),
        _ if word.starts_with("._") => None,
        _ if starts_like_number(word) => number(&word.replace('_', "")),
        _ => keyword(word),
    }
}

/// Here `yes`, `0644` and `1_000` are text.
pub fn in_yaml_1_2(word: &str) -> Option<Value> {
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
    if unsigned.len() > 1 && unsigned.starts_with('0') && unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        None
    } else if starts_like_number(word) {
        number(word)
    } else {
        keyword(word)
    }
}

fn keyword(word: &str) -> Option<Value> {
    match word {
        "true" | "True" | "TRUE" => Some(true.into()),
        "false" | "False" | "FALSE" => Some(false.into()),
        _ if is_null(word) => Some(Value::Null),
        _ => None,
    }
}

fn starts_like_number(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first))
}

fn number(word: &str) -> Option<Value> {
    integer(word).or_else(|| Number::from_f64(word.parse().ok()?).map(Value::Number))
}

fn integer(word: &str) -> Option<Value> {
    const BASES: [(&str, u32); 5] = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)];
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word).to_ascii_lowercase();
    if unsigned == "0" {
        return Some(0.into());
    }
    let (digits, base) = BASES
        .iter()
        .find_map(|(prefix, base)| Some((unsigned.strip_prefix(prefix)?, *base)))?;
    // Rust would take a second sign.
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, base).ok()?;
    if word.starts_with('-') {
        0_i64.checked_sub_unsigned(magnitude).map(Value::from)
    } else {
        Some(magnitude.into())
    }
}
