//! Sets of characters, and those that have names.

use std::cmp::Ordering;

use orch_go_template::Budget;
use regex_syntax::hir::{self, ClassUnicode, ClassUnicodeRange, HirKind};

/// What a range costs to keep and sort.
const RANGE: usize = 16;

/// Each as pairs of a first and a last character.
const POSIX: &[(&str, &str)] = &[
    ("alnum", "09AZaz"),
    ("alpha", "AZaz"),
    ("ascii", "\0\x7f"),
    ("blank", "\t\t  "),
    ("cntrl", "\0\x1f\x7f\x7f"),
    ("digit", "09"),
    ("graph", "!~"),
    ("lower", "az"),
    ("print", " ~"),
    ("punct", "!/:@[`{~"),
    ("space", "\t\r  "),
    ("upper", "AZ"),
    ("word", "09AZ__az"),
    ("xdigit", "09AFaf"),
];

/// Other names of four letters are abbreviations, which Go does not know.
const SHORT_SCRIPTS: [&str; 9] = ["ahom", "cham", "kawi", "lisu", "miao", "modi", "newa", "thai", "toto"];

pub(crate) struct Class(ClassUnicode);

impl Class {
    /// Surrogates, which a pattern may name, are in no text.
    pub(super) fn range(first: u32, last: u32) -> Self {
        let first = char::from_u32(first).unwrap_or('\u{e000}');
        let last = char::from_u32(last).unwrap_or('\u{d7ff}');
        Self(ClassUnicode::new(
            (first <= last).then(|| ClassUnicodeRange::new(first, last)),
        ))
    }

    pub(super) fn union(parts: &[Self]) -> Self {
        Self(ClassUnicode::new(parts.iter().flat_map(|part| part.0.iter().copied())))
    }

    fn of_pairs(pairs: &str) -> Self {
        let ranges = pairs
            .as_bytes()
            .chunks_exact(2)
            .map(|pair| ClassUnicodeRange::new(pair[0].into(), pair[1].into()));
        Self(ClassUnicode::new(ranges))
    }

    pub(super) fn posix(name: &str) -> Option<Self> {
        POSIX
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, pairs)| Self::of_pairs(pairs))
    }

    /// `\d`, `\s` and `\w`, which hold only ASCII.
    pub(super) fn perl(letter: char) -> Option<Self> {
        match letter {
            'd' => Self::posix("digit"),
            's' => Some(Self::of_pairs("\t\n\x0c\r  ")),
            'w' => Self::posix("word"),
            _ => None,
        }
    }

    /// A general category or a script.
    pub(crate) fn unicode(written: &str) -> Option<Self> {
        let name = written.replace(['_', '-', ' '], "").to_ascii_lowercase();
        if !name.bytes().all(|byte| byte.is_ascii_lowercase()) || name.starts_with("is") {
            return None;
        } else if matches!(&*name, "cs" | "surrogate") {
            return Some(Self::union(&[]));
        }
        let find = |property| match regex_syntax::parse(&format!("\\p{{{property}={name}}}"))
            .ok()?
            .into_kind()
        {
            HirKind::Class(hir::Class::Unicode(class)) => Some(Self(class)),
            HirKind::Literal(only) => str::from_utf8(&only.0)
                .ok()?
                .chars()
                .next()
                .map(|c| Self::range(c.into(), c.into())),
            _ => None,
        };
        // Helm's Go finds no script whose name has several words.
        let may_be_script = name.len() == written.len() && (name.len() != 4 || SHORT_SCRIPTS.contains(&&*name));
        find("gc").or_else(|| if may_be_script { find("sc") } else { None })
    }

    /// Adds the other cases first, so that a negated class has none of them.
    pub(super) fn adjusted(mut self, folds: bool, is_negated: bool, budget: &mut Budget) -> Result<Self, String> {
        budget.spend(RANGE * self.0.ranges().len())?;
        if folds {
            // Each character is looked up by itself.
            budget.spend(self.0.iter().map(|range| range.len()).sum::<usize>() * 2)?;
            self.0.try_case_fold_simple().map_err(|error| error.to_string())?;
        }
        if is_negated {
            self.0.negate();
        }
        Ok(self)
    }

    /// The first and the last character of each.
    pub(super) fn ranges(&self) -> impl Iterator<Item = (char, char)> {
        self.0.iter().map(|range| (range.start(), range.end()))
    }

    pub(crate) fn contains(&self, character: char) -> bool {
        let place = |range: &ClassUnicodeRange| match range.start().cmp(&character) {
            Ordering::Less if range.end() >= character => Ordering::Equal,
            order => order,
        };
        self.0.ranges().binary_search_by(place).is_ok()
    }
}
