//! Text that no reader could take for anything else.

use super::block;
use crate::escape::{self, is_printable};
use crate::scalar;

pub(super) fn text(out: &mut String, text: &str, indent: usize) {
    if indent > 0 && fits_block(text) {
        block::write(out, block::chomping(text), text, indent);
    } else {
        inline(out, text);
    }
}

pub(super) fn inline(out: &mut String, text: &str) {
    if is_safe_unquoted(text) {
        out.push_str(text);
    } else {
        escape::double_quoted(out, text, &['\n', '\t']);
    }
}

fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && !text.lines().any(|line| line.ends_with(' '))
        && text
            .chars()
            .all(|character| character == '\n' || is_printable(character))
}

/// Errs towards quotes: only what no reader could take for a number, a date, a boolean or syntax goes without.
fn is_safe_unquoted(text: &str) -> bool {
    let is_word = text
        .trim_start_matches('-')
        .starts_with(|first: char| first.is_ascii_alphabetic() || first == '/');
    // Such as 128Mi. An `e` may be an exponent, and a leading zero may start 0x1f.
    let has_unit = text.starts_with(|first| matches!(first, '1'..='9'))
        && text.contains(|letter: char| letter.is_ascii_alphabetic() && !matches!(letter, 'e' | 'E'));
    (is_word || has_unit)
        && !text.starts_with("---")
        && !text.ends_with(' ')
        && text
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || " -_./=,;()".contains(character))
        && !scalar::may_be_keyword(text)
}
