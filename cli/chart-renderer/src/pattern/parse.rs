//! Reads [Go's syntax](https://pkg.go.dev/regexp/syntax) into a tree.

use std::rc::Rc;

use orch_go_template::Budget;

use super::PatternError::{self, Malformed, TooLarge};
use super::classes::Class;
use super::program::{Node, Place, Tree};

/// Go allows ten times as much, but has no fixed stack.
const DEEPEST: usize = 100;
/// Also of repetitions within one another, multiplied.
const MOST_COPIES: usize = 1000;
/// What a byte of the pattern may come to in the tree.
const BYTE: usize = 128;
/// What it costs to look up a name in Unicode's tables.
const LOOKUP: usize = 4096;

type Parsed<T> = Result<T, PatternError>;

#[derive(Clone, Copy, Default)]
struct Flags {
    folds: bool,
    has_lines: bool,
    dot_is_any: bool,
    is_lazy: bool,
}

struct Parser<'a> {
    rest: &'a str,
    flags: Flags,
    names: Vec<String>,
    budget: &'a mut Budget,
}

/// With the names of its groups.
pub(super) fn parse(text: &str, budget: &mut Budget) -> Parsed<(Tree, Vec<String>)> {
    budget.spend(text.len().saturating_mul(BYTE)).map_err(TooLarge)?;
    let mut parser = Parser {
        rest: text,
        flags: Flags::default(),
        names: vec![String::new()],
        budget,
    };
    let tree = parser.choice(0)?;
    if !parser.rest.is_empty() {
        return Err(Malformed("a ) too many"));
    }
    Ok((Tree::new(Node::Group(0, tree.into())), parser.names))
}

fn within_depth(depth: usize) -> Parsed<()> {
    if depth > DEEPEST {
        Err(TooLarge(format!(
            "a pattern nested over {DEEPEST} deep is not supported"
        )))
    } else {
        Ok(())
    }
}

impl<'a> Parser<'a> {
    fn accept(&mut self, wanted: &str) -> bool {
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        self.rest
            .chars()
            .next()
            .inspect(|next| self.rest = &self.rest[next.len_utf8()..])
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        self.rest
            .split_once(end)
            .inspect(|(_, rest)| self.rest = rest)
            .map(|(taken, _)| taken)
    }

    /// Up to a `)`, or the end.
    fn choice(&mut self, depth: usize) -> Parsed<Tree> {
        within_depth(depth)?;
        let mut choices = vec![self.sequence(depth)?];
        while self.accept("|") {
            choices.push(self.sequence(depth)?);
        }
        Ok(Tree::new(Node::Choice(choices)))
    }

    fn sequence(&mut self, depth: usize) -> Parsed<Tree> {
        let mut items = Vec::new();
        let mut follows_repetition = false;
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            let Some((least, most)) = self.counts() else {
                self.item(&mut items, depth)?;
                follows_repetition = false;
                continue;
            };
            let body = if follows_repetition { None } else { items.pop() };
            let body = body.ok_or(Malformed("a repetition of nothing"))?;
            let is_lazy = self.accept("?") != self.flags.is_lazy;
            let tree = Tree::new(Node::Repeat {
                least,
                most,
                is_lazy,
                body: body.into(),
            });
            if tree.copies > MOST_COPIES || most.is_some_and(|most| most < least) {
                return Err(Malformed("a count that is out of range"));
            }
            within_depth(tree.repetitions)?;
            items.push(tree);
            follows_repetition = true;
        }
        Ok(Tree::new(Node::Sequence(items)))
    }

    /// Of a repetition, if one comes next. Any other `{` stands for itself.
    fn counts(&mut self) -> Option<(usize, Option<usize>)> {
        let signs = [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))];
        if let Some((_, counts)) = signs.into_iter().find(|(sign, _)| self.accept(sign)) {
            return Some(counts);
        }
        fn number(text: &str) -> Option<(usize, &str)> {
            let (digits, rest) = text.split_at(text.find(|next: char| !next.is_ascii_digit())?);
            let is_plain = digits == "0" || !(digits.is_empty() || digits.starts_with('0'));
            is_plain.then(|| (digits.parse().unwrap_or(usize::MAX), rest))
        }
        let (least, rest) = number(self.rest.strip_prefix('{')?)?;
        let (most, rest) = match rest.strip_prefix(',') {
            Some(rest) => number(rest).map_or((None, rest), |(most, rest)| (Some(most), rest)),
            None => (Some(least), rest),
        };
        self.rest = rest.strip_prefix('}')?;
        Some((least, most))
    }

    /// Flags add none, and `\Q` many.
    fn item(&mut self, items: &mut Vec<Tree>, depth: usize) -> Parsed<()> {
        let Flags {
            has_lines, dot_is_any, ..
        } = self.flags;
        let places = [
            ("^", if has_lines { Place::LineStart } else { Place::Start }),
            ("$", if has_lines { Place::LineEnd } else { Place::End }),
            ("\\A", Place::Start),
            ("\\z", Place::End),
            ("\\b", Place::WordEdge),
            ("\\B", Place::NoWordEdge),
        ];
        let one_of = |class| Tree::new(Node::Class(Rc::new(class)));
        if let Some((_, place)) = places.into_iter().find(|(sign, _)| self.accept(sign)) {
            items.push(Tree::new(Node::Place(place)));
        } else if self.accept("(") {
            items.extend(self.group(depth)?);
        } else if self.accept("\\Q") {
            for character in self
                .until("\\E")
                .unwrap_or_else(|| std::mem::take(&mut self.rest))
                .chars()
            {
                items.push(one_of(self.range(character.into(), character.into())?));
            }
        } else if self.accept(".") {
            let left_out = if dot_is_any {
                Class::union(&[])
            } else {
                Class::range(10, 10)
            };
            items.push(one_of(self.adjusted(left_out, true)?));
        } else if self.accept("[") {
            items.push(one_of(self.brackets()?));
        } else if let Some(class) = self.named_class()? {
            items.push(one_of(class));
        } else {
            let code = self.character()?;
            items.push(one_of(self.range(code, code)?));
        }
        Ok(())
    }

    /// None for the likes of `(?i)`, whose flags last until the group around them ends.
    fn group(&mut self, depth: usize) -> Parsed<Option<Tree>> {
        let outer = self.flags;
        let index = self.names.len();
        if self.accept("?P<") || self.accept("?<") {
            let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let name = self
                .until(">")
                .filter(is_name)
                .ok_or(Malformed("a group with a malformed name"))?;
            self.names.push(name.into());
        } else if !self.accept("?") {
            self.names.push(String::new());
        } else if self.read_flags()? == ')' {
            return Ok(None);
        }
        let captures = self.names.len() > index;
        let body = self.choice(depth + 1)?;
        if !self.accept(")") {
            return Err(Malformed("a ( that is not closed"));
        }
        self.flags = outer;
        Ok(Some(if captures {
            Tree::new(Node::Group(index, body.into()))
        } else {
            body
        }))
    }

    /// Gives the `:` or `)` after them.
    fn read_flags(&mut self) -> Parsed<char> {
        let mut is_on = true;
        loop {
            match self.next() {
                Some('i') => self.flags.folds = is_on,
                Some('m') => self.flags.has_lines = is_on,
                Some('s') => self.flags.dot_is_any = is_on,
                Some('U') => self.flags.is_lazy = is_on,
                Some('-') if is_on && !self.rest.starts_with([':', ')']) => is_on = false,
                Some(end @ (':' | ')')) => return Ok(end),
                _ => return Err(Malformed("a kind of group or a flag that Go does not know")),
            }
        }
    }

    fn adjusted(&mut self, class: Class, is_negated: bool) -> Parsed<Class> {
        class
            .adjusted(self.flags.folds, is_negated, self.budget)
            .map_err(TooLarge)
    }

    fn range(&mut self, first: u32, last: u32) -> Parsed<Class> {
        if last < first {
            return Err(Malformed("a range that runs backwards"));
        }
        self.adjusted(Class::range(first, last), false)
    }

    /// They do not nest, and a `-` that cannot make a range stands for itself.
    fn brackets(&mut self) -> Parsed<Class> {
        let is_negated = self.accept("^");
        let mut parts = Vec::new();
        while parts.is_empty() || !self.accept("]") {
            if let Some(class) = self
                .posix_class()?
                .map_or_else(|| self.named_class(), |class| Ok(Some(class)))?
            {
                parts.push(class);
                continue;
            }
            let first = self.character()?;
            let last = if !self.rest.starts_with("-]") && self.accept("-") {
                self.character()?
            } else {
                first
            };
            parts.push(self.range(first, last)?);
        }
        Class::union(&parts)
            .adjusted(false, is_negated, self.budget)
            .map_err(TooLarge)
    }

    fn posix_class(&mut self) -> Parsed<Option<Class>> {
        let Some(inner) = self.rest.strip_prefix("[:") else {
            return Ok(None);
        };
        let Some((name, rest)) = inner.split_once(":]") else {
            return self.budget.spend(inner.len()).map(|()| None).map_err(TooLarge);
        };
        self.rest = rest;
        let class = Class::posix(name.strip_prefix('^').unwrap_or(name)).ok_or(Malformed("an unknown class"))?;
        self.adjusted(class, name.starts_with('^')).map(Some)
    }

    /// The likes of `\w` and `\p{Greek}`.
    fn named_class(&mut self) -> Parsed<Option<Class>> {
        let Some(letter) = self.rest.strip_prefix('\\').and_then(|rest| rest.chars().next()) else {
            return Ok(None);
        };
        if let Some(class) = Class::perl(letter.to_ascii_lowercase()) {
            self.rest = &self.rest[2..];
            return self.adjusted(class, letter.is_uppercase()).map(Some);
        } else if !self.accept("\\p") && !self.accept("\\P") {
            return Ok(None);
        }
        self.budget.spend(LOOKUP).map_err(TooLarge)?;
        let name = if self.accept("{") {
            self.until("}").map(String::from)
        } else {
            self.next().map(String::from)
        };
        let name = name.unwrap_or_default();
        let class = Class::unicode(name.strip_prefix('^').unwrap_or(&name)).ok_or(Malformed("an unknown class"))?;
        self.adjusted(class, letter.is_uppercase() != name.starts_with('^'))
            .map(Some)
    }

    fn character(&mut self) -> Parsed<u32> {
        match self.next().ok_or(Malformed("a [ that is not closed"))? {
            '\\' => self.escape().ok_or(Malformed("an escape that Go does not know")),
            other => Ok(other.into()),
        }
    }

    fn escape(&mut self) -> Option<u32> {
        let octal = self
            .rest
            .bytes()
            .take(3)
            .take_while(|byte| (b'0'..=b'7').contains(byte))
            .count();
        // A single other digit would refer to a group.
        let (digits, radix) = if octal > 1 || self.rest.starts_with('0') {
            (self.take(octal)?, 8)
        } else if self.accept("x") {
            (
                if self.accept("{") {
                    self.until("}")?
                } else {
                    self.take(2)?
                },
                16,
            )
        } else {
            let letter = self.next()?;
            let control = "afnrtv".find(letter).map(|index| b"\x07\x0c\n\r\t\x0b"[index].into());
            return control.or((letter.is_ascii() && !letter.is_ascii_alphanumeric()).then_some(letter.into()));
        };
        u32::from_str_radix(digits, radix)
            .ok()
            .filter(|code| *code <= char::MAX.into() && !digits.starts_with('+'))
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        self.rest
            .split_at_checked(length)
            .inspect(|(_, rest)| self.rest = rest)
            .map(|(taken, _)| taken)
    }
}
