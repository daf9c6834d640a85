//! `snakecase`, `kebabcase` and `camelcase`. They make names of objects, so their oddities are Helm's.

use std::sync::LazyLock;

use orch_go_template::letters::{lower, upper};

use super::call::{Outcome, Table, texts};
use crate::pattern::Class;

pub(super) const FUNCTIONS: Table = &[
    ("snakecase", |arguments, _| {
        texts(arguments).and_then(|[text]| joined(text, '_'))
    }),
    ("kebabcase", |arguments, _| {
        texts(arguments).and_then(|[text]| joined(text, '-'))
    }),
    ("camelcase", |arguments, _| {
        texts(arguments).map(|[text]| camel(text).into())
    }),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Gap,
    Punctuation,
    Capital,
    Letter,
    Number,
    Other,
}

fn kind(character: char) -> Kind {
    static CLASSES: LazyLock<[(Option<Class>, Kind); 4]> = LazyLock::new(|| {
        [
            ("P", Kind::Punctuation),
            ("Lu", Kind::Capital),
            ("L", Kind::Letter),
            ("N", Kind::Number),
        ]
        .map(|(name, kind)| (Class::unicode(name), kind))
    });
    match character {
        _ if matches!(character, '-' | '_') || character.is_whitespace() => Kind::Gap,
        // Ideographs.
        '\u{3400}'..='\u{4d85}' | '\u{4e00}'..='\u{9fcc}' | '\u{20000}'..='\u{2b81d}' => Kind::Other,
        _ => {
            let found = CLASSES
                .iter()
                .find(|(class, _)| class.as_ref().is_some_and(|class| class.contains(character)));
            found.map_or(Kind::Other, |(_, kind)| *kind)
        }
    }
}

/// Each has the kind of its first character. `HTTPServer` has two.
fn words(text: &str) -> Vec<(Kind, &str)> {
    let mut words = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let run = |from: usize, goes_on: &dyn Fn(char) -> bool| {
            rest[from..]
                .find(|next| !goes_on(next))
                .map_or(rest.len(), |length| from + length)
        };
        let mut end = match kind(first) {
            Kind::Punctuation => run(0, &|next| kind(next) == Kind::Punctuation || matches!(next, '-' | '_')),
            own => run(0, &|next| kind(next) == own),
        };
        if kind(first) == Kind::Capital && rest[end..].starts_with(|next| kind(next) == Kind::Letter) {
            let last = rest.floor_char_boundary(end - 1);
            end = if last > 0 {
                last
            } else {
                run(end, &|next| kind(next) == Kind::Letter)
            };
        }
        words.push((kind(first), &rest[..end]));
        rest = &rest[end..];
    }
    words
}

/// A number goes with the small letters after it, or else with the word before it.
fn joined(text: &str, joiner: char) -> Outcome {
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err("the character U+FFFD is not supported here".into());
    }
    let words = words(text);
    let mut output = String::new();
    let mut previous = Kind::Gap;
    let mut is_in_number = false;
    for (index, &(kind, word)) in words.iter().enumerate() {
        let precedes_letters = words.get(index + 1).is_some_and(|(next, _)| *next == Kind::Letter);
        let is_apart = match (previous, kind) {
            (Kind::Gap | Kind::Punctuation, _) | (_, Kind::Gap | Kind::Punctuation) => false,
            (_, Kind::Letter | Kind::Number) if is_in_number => false,
            (_, Kind::Number) => precedes_letters,
            _ => true,
        };
        if is_apart {
            output.push(joiner);
        }
        output.extend(word.chars().map(|character| match kind {
            Kind::Gap => joiner,
            Kind::Capital => lower(character),
            _ => character,
        }));
        previous = kind;
        is_in_number = kind == Kind::Number || (is_in_number && kind == Kind::Letter);
    }
    Ok(output.into())
}

/// Of a gap between words only the last character goes. Capitals that follow a word's first become small.
fn camel(text: &str) -> String {
    let is_gap = |character| kind(character) == Kind::Gap;
    let body = text.trim_start_matches(is_gap);
    let mut output = String::from(&text[..text.len() - body.len()]);
    if body.is_empty() {
        output.extend(text.chars().next_back());
    }
    let mut starts_word = true;
    let mut is_in_capitals = false;
    let mut rest = body.chars().peekable();
    while let Some(character) = rest.next() {
        is_in_capitals = (starts_word || is_in_capitals) && kind(character) == Kind::Capital;
        output.extend(match character {
            _ if is_gap(character) => rest.peek().is_none_or(|next| is_gap(*next)).then_some(character),
            _ if starts_word => Some(upper(character)),
            _ => Some(if is_in_capitals { lower(character) } else { character }),
        });
        starts_word = is_gap(character);
    }
    output
}
