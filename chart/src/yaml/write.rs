//! `toYaml`. Its text often ends up in a config map or a checksum, so order, quotes and line breaks are Helm's.

use std::cmp::Ordering;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::Json;

/// A string is folded at the first space beyond this column.
const WIDTH: usize = 80;

pub(crate) fn write(value: &Json) -> String {
    let mut out = String::new();
    node(&mut out, value, 0);
    out.strip_suffix('\n').unwrap_or(&out).into()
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
            let mut entries: Vec<_> = entries.iter().collect();
            entries.sort_by(|(left, _), (right, _)| natural_order(left, right));
            for (key, value) in entries {
                start(out);
                string(out, key, None);
                let is_list = value.as_array().is_some_and(|items| !items.is_empty());
                let is_map = value.as_object().is_some_and(|entries| !entries.is_empty());
                *out += if is_list || is_map { ":\n" } else { ": " };
                node(out, value, if is_list { indent } else { indent + 2 });
            }
        }
        Json::String(text) => string(out, text, Some(indent.max(2))),
        other => *out += &super::scalar_text(other),
    }
    if !out.ends_with('\n') {
        out.push('\n');
    }
}

/// Signs come before numbers, which go by size, and letters come last.
fn natural_order(left: &str, right: &str) -> Ordering {
    fn parts(key: &str) -> Vec<(u8, u128, usize)> {
        let characters: Vec<_> = key.chars().collect();
        let runs = characters.chunk_by(|one, next| one.is_ascii_digit() && next.is_ascii_digit());
        let part = |run: &[char]| match run.iter().collect::<String>().parse() {
            Ok(number) => (1, number, run.len()),
            Err(_) => (if run[0].is_alphabetic() { 2 } else { 0 }, u32::from(run[0]).into(), run.len()),
        };
        runs.map(part).collect()
    }
    parts(left).cmp(&parts(right))
}

/// A key has no `indent`, as it stays on one line.
fn string(out: &mut String, text: &str, indent: Option<usize>) {
    let is_special = text.chars().any(|character| character != '\n' && needs_escape(character));
    let is_block = text.contains('\n') && !is_special && !text.ends_with(' ') && !text.contains(" \n");
    if let Some(indent) = indent.filter(|_| is_block) {
        block(out, text, indent);
    } else if is_special || text.contains('\n') || looks_typed(text) {
        fold(out, &text.chars().map(escape).collect::<String>(), "\"", indent);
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
    character.is_control() || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}'..)
}

fn escape(character: char) -> String {
    match ("\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\".find(character), u32::from(character)) {
        (Some(index), _) => format!("\\{}", char::from(b"0abtnvfre\"\\"[index])),
        _ if !needs_escape(character) => character.into(),
        (_, code @ ..0x100) => format!("\\x{code:02X}"),
        (_, code @ ..0x10000) => format!("\\u{code:04X}"),
        (_, code) => format!("\\U{code:08X}"),
    }
}

fn looks_typed(text: &str) -> bool {
    const DATE: &str = r"\d{4}-\d\d?-\d\d?( \d\d?:\d\d?:\d\d?(\.\d+)?|[Tt]\d\d?:\d\d?:\d\d?(\.\d+)?(Z|[-+]\d\d:\d\d))?";
    const OTHERS: &str = r"[-+]?\d[\d_]*(:[0-5]?\d)+(\.[\d_]*)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)";
    static TYPED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(&format!("^({DATE}|{OTHERS})$")).ok());
    super::resolve(text).is_some() || TYPED.as_ref().is_some_and(|typed| typed.is_match(text))
}

fn looks_like_syntax(text: &str) -> bool {
    text.starts_with(|first| " #,[]{}&*!|>'\"%@`".contains(first))
        || text.ends_with([' ', ':'])
        || matches!(text, "-" | "?")
        || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
        || text.contains(": ")
        || text.contains(" #")
}
