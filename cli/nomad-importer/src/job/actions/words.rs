//! The words of an action.

use super::KEYWORDS;

/// In an outline, stands for whatever an action prints.
pub(in crate::job) const PRINTED: &str = "\0";

/// A template's text without its actions.
pub(in crate::job) fn outline(mut rest: &str, left: &str, right: &str) -> String {
    let mut result = String::new();
    while let Some((before, after)) = rest.split_once(left) {
        let (words, after) = words(after, right);
        let first = words
            .iter()
            .find(|word| !matches!(word.trim(), "" | "-"))
            .copied()
            .unwrap_or_default();
        let is_silent = KEYWORDS.contains(&first) || first.starts_with("/*") || words.contains(&"=");
        result.extend([before, if is_silent { "" } else { PRINTED }]);
        rest = after;
    }
    result + rest
}

pub(super) fn unquoted(word: &str) -> Option<String> {
    let raw = word.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
    raw.map(String::from).or_else(|| serde_json::from_str(word).ok())
}

/// Splits an action, with its closing delimiter, into words, strings, spaces and signs. Also gives what follows it.
pub(super) fn words<'t>(mut rest: &'t str, right: &str) -> (Vec<&'t str>, &'t str) {
    let is_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.' | '$');
    let mut words = Vec::new();
    while let Some(first) = rest.chars().next() {
        let is_end = rest.starts_with(right);
        let mut is_escaped = true;
        let length = match first {
            _ if is_end => Some(right.len()),
            '"' | '`' | '\'' => rest
                .find(|c| {
                    let was_escaped = std::mem::replace(&mut is_escaped, false);
                    is_escaped = !was_escaped && c == '\\' && first != '`';
                    !was_escaped && c == first
                })
                .map(|end| end + 1),
            '/' if rest.starts_with("/*") => rest.find("*/").map(|end| end + 2),
            _ if is_word(first) => rest.find(|c| !is_word(c)),
            _ if first.is_whitespace() => rest.find(|c: char| !c.is_whitespace()),
            _ => Some(first.len_utf8()),
        };
        let (word, after) = rest.split_at(length.unwrap_or(rest.len()));
        words.push(word);
        rest = after;
        if is_end {
            break;
        }
    }
    (words, rest)
}
