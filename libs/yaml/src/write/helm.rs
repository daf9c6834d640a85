//! Text as Helm spells it. What `toYaml` gives often ends up in a checksum, so every quote and line break counts.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::block;
use crate::scalar;

/// A string is folded at the first space beyond this column.
const WIDTH: usize = 80;
/// A longer key is marked with `?`, as is one with a line break.
const LONGEST_KEY: usize = 128;

pub(super) fn needs_explicit_key(key: &str) -> bool {
    key.len() > LONGEST_KEY || key.contains(['\n', '\r'])
}

pub(super) fn key(out: &mut String, key: &str) {
    inline(out, key, None);
}

pub(super) fn text(out: &mut String, text: &str, indent: usize) {
    let indent = indent.max(2);
    if text.contains('\n') && !has_special(text) && !text.ends_with(' ') && !text.contains(" \n") {
        let indentation = if text.starts_with([' ', '\n']) { "2" } else { "" };
        block::write(out, &[indentation, block::chomping(text)].concat(), text, indent);
    } else {
        inline(out, text, Some(indent));
    }
}

fn has_special(text: &str) -> bool {
    text.chars()
        .any(|character| character != '\n' && needs_escape(character))
}

/// A key has no `indent`, as it stays on one line.
fn inline(out: &mut String, text: &str, indent: Option<usize>) {
    if has_special(text) || text.contains('\n') || looks_typed(text) {
        // After a byte order mark at the start, Helm escapes everything.
        let escapes_all = text.starts_with('\u{feff}');
        fold(
            out,
            &text
                .chars()
                .map(|character| escape(character, escapes_all))
                .collect::<String>(),
            "\"",
            indent,
        );
    } else if looks_like_syntax(text) {
        fold(out, &text.replace('\'', "''"), "'", indent);
    } else {
        fold(out, text, "", indent);
    }
}

fn fold(out: &mut String, text: &str, quote: &str, indent: Option<usize>) {
    *out += quote;
    let mut column = out.chars().rev().take_while(|character| *character != '\n').count();
    for (at, character) in text.char_indices() {
        let is_gap = character == ' ' && at > 0 && at + 1 < text.len() && !text[..at].ends_with(' ');
        let is_wide = is_gap && text[at + 1..].starts_with(' ');
        let may_break = is_gap && column > WIDTH && (!is_wide || quote == "\"");
        if may_break && let Some(indent) = indent {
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
    static BASE_60: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"^[-+]?\d[\d_]*(:[0-5]?\d)+(\.[\d_]*)?$").ok());
    scalar::in_yaml_1_1(text).is_some()
        || scalar::is_not_finite(text)
        || is_time(text)
        || BASE_60.as_ref().is_some_and(|number| number.is_match(text))
}

fn is_time(text: &str) -> bool {
    const CLOCK: &str = r"([01]?\d|2[0-3]):[0-5]?\d:[0-5]?\d([.,]\d+)?";
    static TIME: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(&format!(
            r"^(\d{{4}})-(\d\d?)-(\d\d?)( +{CLOCK}|[Tt]{CLOCK}(Z|[-+]\d\d:\d\d))?$"
        ))
        .ok()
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
