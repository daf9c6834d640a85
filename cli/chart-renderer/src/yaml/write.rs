//! `toYaml`. Its text often ends up in a config map or a checksum, so order, quotes and line breaks are Helm's.

use std::sync::LazyLock;

use orch_go_template::Value;
use regex_lite::Regex;

use super::order;
use crate::Json;

/// A string is folded at the first space beyond this column.
const WIDTH: usize = 80;
/// A longer key is marked with `?`, as is one with a line break.
const LONGEST_KEY: usize = 128;

/// None if a number is not finite. As in Helm, the value goes through JSON, where a whole float loses its point.
pub(crate) fn write(value: &Value) -> Result<Option<String>, String> {
    let Some(json) = value.to_json()? else { return Ok(None) };
    // Helm reads that JSON as YAML, and so drops the whole text for some of these, and breaks lines at the others.
    let is_odd = |character| matches!(character, '\x7f'..='\u{9f}' | '\u{fffe}' | '\u{ffff}');
    if json.contains(is_odd)
        || json.replace("\\\\", "").split("\\u202").skip(1).any(|rest| rest.starts_with(['8', '9']))
    {
        return Err("U+007F to U+009F, U+2028, U+2029, U+FFFE and U+FFFF are not supported in YAML".into());
    }
    let mut out = String::new();
    node(&mut out, &serde_json::from_str(&json).map_err(|error| error.to_string())?, 0);
    Ok(Some(out.strip_suffix('\n').unwrap_or(&out).into()))
}

fn node(out: &mut String, value: &Json, indent: usize) {
    let start = |out: &mut String| {
        if out.ends_with('\n') {
            *out += &" ".repeat(indent);
        }
    };
    match value {
        Json::Array(items) if !items.is_empty() => {
            for item in items {
                start(out);
                *out += "- ";
                node(out, item, indent + 2);
            }
        }
        Json::Object(entries) if !entries.is_empty() => {
            for (key, value) in order::sorted(entries.iter().collect()) {
                start(out);
                if key.len() > LONGEST_KEY || key.contains(['\n', '\r']) {
                    *out += "? ";
                    node(out, &key.as_str().into(), indent + 2);
                    start(out);
                    *out += ": ";
                    node(out, value, indent + 2);
                    continue;
                }
                string(out, key, None);
                let is_list = value.as_array().is_some_and(|items| !items.is_empty());
                let is_map = value.as_object().is_some_and(|entries| !entries.is_empty());
                *out += if is_list || is_map { ":\n" } else { ": " };
                node(out, value, if is_list { indent } else { indent + 2 });
            }
        }
        Json::String(text) => string(out, text, Some(indent.max(2))),
        Json::Number(number) if number.as_f64() == Some(0.0) => out.push('0'),
        other => *out += &super::scalar_text(other),
    }
    if !out.ends_with('\n') {
        out.push('\n');
    }
}

/// A key has no `indent`, as it stays on one line.
fn string(out: &mut String, text: &str, indent: Option<usize>) {
    let is_special = text.chars().any(|character| character != '\n' && needs_escape(character));
    let is_block = text.contains('\n') && !is_special && !text.ends_with(' ') && !text.contains(" \n");
    if let Some(indent) = indent.filter(|_| is_block) {
        block(out, text, indent);
    } else if is_special || text.contains('\n') || looks_typed(text) {
        // After a byte order mark at the start, Helm escapes everything.
        let escapes_all = text.starts_with('\u{feff}');
        fold(out, &text.chars().map(|character| escape(character, escapes_all)).collect::<String>(), "\"", indent);
    } else if looks_like_syntax(text) {
        fold(out, &text.replace('\'', "''"), "'", indent);
    } else {
        fold(out, text, "", indent);
    }
}

fn block(out: &mut String, text: &str, indent: usize) {
    *out += if text.starts_with([' ', '\n']) { "|2" } else { "|" };
    *out += match text.strip_suffix('\n') {
        None => "-\n",
        Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+\n",
        Some(_) => "\n",
    };
    for line in text.split_inclusive('\n') {
        *out += &" ".repeat(if line == "\n" { 0 } else { indent });
        *out += line;
    }
}

fn fold(out: &mut String, text: &str, quote: &str, indent: Option<usize>) {
    *out += quote;
    let mut column = out.chars().rev().take_while(|character| *character != '\n').count();
    for (at, character) in text.char_indices() {
        let is_gap = character == ' ' && at > 0 && at + 1 < text.len() && !text[..at].ends_with(' ');
        let is_wide = is_gap && text[at + 1..].starts_with(' ');
        if let Some(indent) = indent.filter(|_| is_gap && column > WIDTH && (!is_wide || quote == "\"")) {
            *out += &format!("\n{}{}", " ".repeat(indent), if is_wide { "\\" } else { "" });
            column = indent + usize::from(is_wide);
        } else {
            out.push(character);
            column += 1;
        }
    }
    *out += quote;
}

fn needs_escape(character: char) -> bool {
    character.is_control() || matches!(character, '\u{feff}' | '\u{fffe}'..)
}

fn escape(character: char, is_forced: bool) -> String {
    match ("\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\".find(character), u32::from(character)) {
        (Some(index), _) => format!("\\{}", char::from(b"0abtnvfre\"\\"[index])),
        _ if !is_forced && !needs_escape(character) => character.into(),
        (_, 0xa0) => "\\_".into(),
        (_, code @ ..0x100) => format!("\\x{code:02X}"),
        (_, code @ ..0x10000) => format!("\\u{code:04X}"),
        (_, code) => format!("\\U{code:08X}"),
    }
}

fn looks_typed(text: &str) -> bool {
    const OTHERS: &str = r"^([-+]?\d[\d_]*(:[0-5]?\d)+(\.[\d_]*)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$";
    static TYPED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(OTHERS).ok());
    super::resolve(text).is_some() || is_time(text) || TYPED.as_ref().is_some_and(|typed| typed.is_match(text))
}

fn is_time(text: &str) -> bool {
    const CLOCK: &str = r"([01]?\d|2[0-3]):[0-5]?\d:[0-5]?\d([.,]\d+)?";
    static TIME: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(&format!(r"^(\d{{4}})-(\d\d?)-(\d\d?)( +{CLOCK}|[Tt]{CLOCK}(Z|[-+]\d\d:\d\d))?$")).ok()
    });
    let date = || {
        let found = TIME.as_ref()?.captures(text)?;
        jiff::civil::Date::new(found[1].parse().ok()?, found[2].parse().ok()?, found[3].parse().ok()?).ok()
    };
    date().is_some()
}

fn looks_like_syntax(text: &str) -> bool {
    text.starts_with(|first| " #,[]{}&*!|>'\"%@`".contains(first))
        || text.ends_with([' ', ':'])
        || matches!(text, "-" | "?")
        || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
        || text.contains(": ")
        || text.contains(" #")
}
