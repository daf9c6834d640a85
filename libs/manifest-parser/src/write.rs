//! Writes JSON, and YAML that means the same under YAML 1.1, which kubectl reads, and YAML 1.2.

use serde_json::Value;

/// One document in block style, ending in a newline.
pub fn to_yaml(value: &Value) -> String {
    let mut out = String::new();
    write_value(&mut out, value, 0);
    out
}

/// Indented JSON, ending in a newline.
pub fn to_json(value: &Value) -> String {
    escape_json(&format!("{value:#}\n"))
}

/// Escapes the characters that JSON allows raw within a string, but that YAML or a terminal would not take as text.
pub(crate) fn escape_json(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    for character in json.chars() {
        if character > ' ' && needs_escape(character) {
            out.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            out.push(character);
        }
    }
    out
}

/// Starts at the cursor, and indents further lines by `indent`.
fn write_value(out: &mut String, value: &Value, indent: usize) {
    let start_line = |out: &mut String| {
        if out.ends_with('\n') {
            out.extend(std::iter::repeat_n(' ', indent));
        }
    };
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            for (key, value) in entries {
                start_line(out);
                write_inline(out, key);
                let (separator, indent) = match value {
                    Value::Object(entries) if !entries.is_empty() => (":\n", indent + 2),
                    Value::Array(items) if !items.is_empty() => (":\n", indent),
                    _ => (": ", indent + 2),
                };
                out.push_str(separator);
                write_value(out, value, indent);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for item in items {
                start_line(out);
                out.push_str("- ");
                write_value(out, item, indent + 2);
            }
        }
        Value::String(text) if indent > 0 && fits_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                if !line.is_empty() {
                    start_line(out);
                }
                out.extend([line, "\n"]);
            }
        }
        Value::String(text) => {
            write_inline(out, text);
            out.push('\n');
        }
        other => out.push_str(&format!("{other}\n")),
    }
}

fn write_inline(out: &mut String, text: &str) {
    if is_safe_unquoted(text) {
        return out.push_str(text);
    }
    out.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => out.extend(['\\', character]),
            '\n' => out.push_str("\\n"),
            '\t' => out.push_str("\\t"),
            _ if needs_escape(character) => out.push_str(&format!("\\u{:04x}", u32::from(character))),
            _ => out.push(character),
        }
    }
    out.push('"');
}

fn needs_escape(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && !text.lines().any(|line| line.ends_with(' '))
        && text.chars().all(|character| character == '\n' || !needs_escape(character))
}

/// Errs towards quotes: only what no reader could take for a number, a date, a boolean or syntax goes without.
fn is_safe_unquoted(text: &str) -> bool {
    const WORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_word = text.trim_start_matches('-').starts_with(|first: char| first.is_ascii_alphabetic() || first == '/');
    // Such as 128Mi. An `e` may be an exponent, and a leading zero may start 0x1f.
    let has_unit = text.starts_with(|first| matches!(first, '1'..='9'))
        && text.contains(|letter: char| letter.is_ascii_alphabetic() && !matches!(letter, 'e' | 'E'));
    (is_word || has_unit)
        && !text.starts_with("---")
        && !text.ends_with(' ')
        && text.chars().all(|character| character.is_ascii_alphanumeric() || " -_./=,;()".contains(character))
        && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}
