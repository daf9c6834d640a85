//! Names the characters that look right on screen and are wrong in YAML. Word processors and web pages put them in.

use super::error::Error;

const CURLY_QUOTES: [char; 6] = ['“', '”', '„', '‘', '’', '‚'];

pub(super) const FOREIGN_COMMENT: &str = "a comment must start with #";

pub(super) fn is_foreign_comment(text: &str) -> bool {
    ["//", "/*"]
        .iter()
        .any(|opening| text.trim_start().starts_with(opening))
}

fn is_odd_space(character: char) -> bool {
    matches!(
        character,
        '\u{a0}' | '\u{2000}'..='\u{200b}' | '\u{202f}' | '\u{2060}' | '\u{3000}' | '\u{feff}'
    )
}

fn odd_space(character: char) -> String {
    let name = match character {
        '\u{a0}' | '\u{202f}' => "a non-breaking space",
        '\u{200b}' | '\u{2060}' | '\u{feff}' => "an invisible character",
        _ => "a typographic space",
    };
    format!(
        "holds {name} (U+{:04X}), which YAML takes for text; retype it with plain spaces",
        u32::from(character)
    )
}

fn curly_quote(character: char) -> String {
    format!("holds the curly (smart) quote {character}, which YAML does not take for a quote; use \" or '")
}

/// Finds what would parse, but not as its author meant. Text within straight quotes may hold anything.
pub(super) fn in_plain_text(text: &str) -> Option<String> {
    if text.is_ascii() {
        return None;
    }
    let first = text.chars().next()?;
    // Where a plain space would have been syntax. Between two words, the character may be meant.
    let after_syntax = text
        .split(": ")
        .flat_map(|part| part.split(':').skip(1))
        .chain(text.strip_prefix('-'));
    let mut edges = after_syntax
        .filter_map(|rest| rest.chars().next())
        .chain([first])
        .chain(text.chars().next_back());
    if let Some(space) = edges.find(|character| is_odd_space(*character)) {
        Some(odd_space(space))
    } else if CURLY_QUOTES.contains(&first) {
        Some(curly_quote(first))
    } else if text.starts_with("– ") || text.starts_with("— ") {
        Some(format!("holds the dash {first} where a list needs a plain -"))
    } else {
        None
    }
}

/// The likely cause of a syntax error. The parser may place it one line early or late, and a stray first
/// line later still.
pub(super) fn near_syntax_error(text: &str, line: usize) -> Option<Error> {
    let is_json = text.trim_start().starts_with(['{', '[']);
    let is_blank = |line: &&str| line.trim().is_empty() || line.starts_with('#');
    let first = text.lines().take_while(is_blank).count() + 1;
    [line, line.saturating_sub(1), line + 1, first]
        .into_iter()
        .find_map(|number| {
            let content = text.lines().nth(number.checked_sub(1)?)?;
            let indentation = &content[..content.len() - content.trim_start_matches([' ', '\t', '-']).len()];
            let code = content.split('#').next().unwrap_or_default();
            let unquoted = || code.split(['"', '\'']).step_by(2).flat_map(str::chars);
            let cause = if indentation.contains('\t') && !is_json {
                "is indented with a tab; YAML allows only spaces there".into()
            } else if content.starts_with("```") {
                "is a Markdown code fence; remove it".into()
            } else if is_foreign_comment(content) {
                FOREIGN_COMMENT.into()
            } else if let Some(space) = unquoted().find(|character| is_odd_space(*character)) {
                odd_space(space)
            } else {
                curly_quote(unquoted().find(|character| CURLY_QUOTES.contains(character))?)
            };
            Some(Error::at(number, cause))
        })
}
