//! The characters that YAML or a terminal would not take as text.

/// Whether the character may stand as it is, within one line.
pub fn is_printable(character: char) -> bool {
    !character.is_control()
        && !matches!(
            character,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

/// The characters in `by_letter` are written as in `\n`, and the other unprintable ones by their number.
pub(crate) fn double_quoted(out: &mut String, text: &str, by_letter: &[char]) {
    out.push('"');
    for character in text.chars() {
        if matches!(character, '"' | '\\') || by_letter.contains(&character) {
            out.extend(character.escape_default());
        } else if is_printable(character) {
            out.push(character);
        } else {
            push_by_number(out, character);
        }
    }
    out.push('"');
}

/// Escapes the unprintable characters that JSON allows raw within a string.
pub(crate) fn within_json(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    for character in json.chars() {
        if character > ' ' && !is_printable(character) {
            push_by_number(&mut out, character);
        } else {
            out.push(character);
        }
    }
    out
}

fn push_by_number(out: &mut String, character: char) {
    out.push_str(&format!("\\u{:04x}", u32::from(character)));
}
