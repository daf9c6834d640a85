//! Reads the format of a `printf`. As in Go, a fault in it is told in the output.

use super::{Printed, Verb, plain};
use crate::Value;
use crate::budget::within_limit;

/// Widths and precisions beyond this are refused.
const WIDEST: usize = 10_000;

struct Reader<'a> {
    rest: &'a str,
    arguments: &'a [Value],
    next: usize,
    output: Vec<u8>,
    /// Whether a verb has named its argument, as `%[1]d` does. Then others may go unused.
    is_reordered: bool,
    has_bad_index: bool,
    /// Past the last `]`, there is no need to search for one.
    may_close: bool,
}

pub(crate) fn printf(format: &str, arguments: &[Value]) -> Printed {
    let (output, is_reordered, has_bad_index) = Default::default();
    let mut reader = Reader {
        rest: format,
        arguments,
        next: 0,
        output,
        is_reordered,
        has_bad_index,
        may_close: true,
    };
    while let Some((text, rest)) = reader.rest.split_once('%') {
        reader.output.extend(text.bytes());
        reader.rest = rest;
        reader.verb()?;
        within_limit(reader.output.len())?;
    }
    reader.output.extend(reader.rest.bytes());
    if !reader.is_reordered
        && let Some(extra @ [_, ..]) = arguments.get(reader.next..)
    {
        let typed = |value: &Value| match value {
            Value::Nil => plain(value),
            _ => Ok([value.type_name().as_bytes(), b"=", &plain(value)?].concat()),
        };
        let extra = extra.iter().map(typed).collect::<Result<Vec<_>, _>>()?.join(&b", "[..]);
        reader.output.extend([b"%!(EXTRA ", &extra[..], b")"].concat());
    }
    Ok(reader.output)
}

impl Reader<'_> {
    fn verb(&mut self) -> Result<(), String> {
        let flags = self.take(|next| "+-# 0".contains(next));
        let [plus, minus, sharp, space, zero] = ['+', '-', '#', ' ', '0'].map(|flag| flags.contains(flag));
        let mut verb = Verb {
            plus,
            minus,
            sharp,
            space,
            zero,
            ..Verb::default()
        };
        self.has_bad_index = false;
        let mut follows_index = self.index();
        if self.accept('*') {
            let width = self.size_from_argument("%!(BADWIDTH)", -1_000_000).unwrap_or(0);
            (verb.width, verb.minus, follows_index) = (width.unsigned_abs() as usize, minus || width < 0, false);
        } else if let Some(width) = self.number() {
            verb.width = width;
            self.has_bad_index |= follows_index;
        }
        if self.rest.len() > 1 && self.accept('.') {
            self.has_bad_index |= follows_index;
            follows_index = self.index();
            if self.accept('*') {
                verb.precision = self
                    .size_from_argument("%!(BADPREC)", 0)
                    .map(|precision| precision as usize);
                follows_index = false;
            } else {
                verb.precision = self.number().or(Some(0));
            }
        }
        if verb.width.max(verb.precision.unwrap_or(0)) > WIDEST {
            return Err(format!("a width or precision over {WIDEST} is not supported"));
        }
        if !follows_index {
            self.index();
        }
        let letter = self.rest.chars().next().filter(|letter| self.accept(*letter));
        let printed = match (letter, self.arguments.get(self.next)) {
            (None, _) => "%!(NOVERB)".into(),
            (Some('%'), _) => "%".into(),
            (Some(letter), _) if self.has_bad_index => format!("%!{letter}(BADINDEX)").into(),
            (Some(letter), None) => format!("%!{letter}(MISSING)").into(),
            (Some(letter), Some(value)) => {
                self.next += 1;
                if matches!(letter, 'v' | 'w') {
                    verb = Verb {
                        is_source: sharp,
                        sharp: false,
                        plus: false,
                        ..verb
                    };
                }
                Verb { letter, ..verb }.apply(value)?
            }
        };
        self.output.extend(printed);
        Ok(())
    }

    fn take(&mut self, is_wanted: fn(char) -> bool) -> &str {
        let taken;
        (taken, self.rest) = self
            .rest
            .split_at(self.rest.find(|next| !is_wanted(next)).unwrap_or(self.rest.len()));
        taken
    }

    fn accept(&mut self, wanted: char) -> bool {
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Option<usize> {
        let digits = self.take(|next| next.is_ascii_digit());
        (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
    }

    fn size_from_argument(&mut self, complaint: &str, least: i128) -> Option<i128> {
        let argument = self.arguments.get(self.next).inspect(|_| self.next += 1);
        let size = argument
            .and_then(Value::whole)
            .filter(|size| (least..=1_000_000).contains(size));
        self.output.extend(if size.is_none() { complaint } else { "" }.bytes());
        size
    }

    /// Whether a number in brackets came next, even if no argument has it.
    fn index(&mut self) -> bool {
        if !self.accept('[') {
            return false;
        }
        self.is_reordered = true;
        let closed = if self.may_close && self.rest.len() > 1 {
            self.rest.split_once(']')
        } else {
            None
        };
        self.may_close = closed.is_some();
        let (digits, rest) = closed.unwrap_or(("", self.rest));
        self.rest = rest;
        let number = if digits.starts_with('+') {
            None
        } else {
            digits.parse::<usize>().ok()
        };
        match number.filter(|number| (1..=self.arguments.len()).contains(number)) {
            Some(number) => self.next = number - 1,
            None => self.has_bad_index = true,
        }
        number.is_some()
    }
}
