//! The actions of a template: Consul's keys become ConfigMaps, and Vault's secrets and Nomad's variables Secrets.
//! What a field means depends on what it is taken from, so the shape of the dot and of each variable is followed.

mod calls;
mod shapes;
mod words;

use std::collections::{BTreeMap, BTreeSet};

use self::shapes::{Shape, Term};
pub(super) use self::words::{PRINTED, outline};
use self::words::{unquoted, words};
use super::scope::Scope;
use crate::report::ConvertError;

const KEYWORDS: [&str; 9] = [
    "if", "else", "end", "range", "with", "define", "block", "break", "continue",
];
const DEEPEST: usize = 64;

type Words<'w> = std::iter::Peekable<std::iter::Copied<std::slice::Iter<'w, &'w str>>>;

pub(super) struct Rewriter<'a> {
    scope: &'a Scope<'a>,
    env: &'a mut BTreeMap<String, String>,
    line: usize,
    pub reads_secrets: bool,
    /// Whether a loop over a variable's items has to name their keys.
    reads_keys: bool,
    dot: Shape,
    variables: BTreeMap<String, Shape>,
    frames: Vec<Frame>,
    /// By kind and name: its line, where it came from, and its keys, among which `""` stands for all.
    objects: BTreeMap<(&'static str, String), (usize, String, BTreeSet<String>)>,
}

/// What an `end` restores.
struct Frame {
    dot: Shape,
    hidden: Vec<(String, Shape)>,
}

impl<'a> Rewriter<'a> {
    pub(super) fn new(scope: &'a Scope<'a>, env: &'a mut BTreeMap<String, String>, line: usize) -> Self {
        let (dot, variables, frames, objects) = Default::default();
        Self {
            scope,
            env,
            line,
            reads_secrets: false,
            reads_keys: false,
            dot,
            variables,
            frames,
            objects,
        }
    }

    pub(super) fn rewrite(&mut self, text: &str, [left, right]: &[String; 2]) -> String {
        let mut result = String::new();
        let mut rest = text;
        let start = self.line;
        let mut offset = 0;
        self.reads_keys = text.contains(".Key");
        while let Some((before, after)) = rest.split_once(left.as_str()) {
            offset += before.matches('\n').count();
            self.line = self.scope.report.line_within(start, offset);
            let (words, after) = words(after, right);
            // Without the delimiter, and the spaces and trim markers at either end.
            let is_margin = |word: &str| word.trim().is_empty() || word == "-";
            let end = words.iter().rev().skip(1).skip_while(|word| is_margin(word)).count();
            let has_marker = matches!(words[..end], ["-", space, ..] if space.trim().is_empty());
            let begin = words[..end].iter().take(if has_marker { 2 } else { 1 });
            let begin = begin.take_while(|word| word.trim().is_empty() || has_marker).count();
            let action = self.action(&words[begin..end]);
            result.extend([before, left, &words[..begin].concat(), &action, &words[end..].concat()]);
            offset += words.iter().map(|word| word.matches('\n').count()).sum::<usize>();
            rest = after;
        }
        for ((kind, name), (line, origin, keys)) in std::mem::take(&mut self.objects) {
            let is_whole = keys.first().is_none_or(String::is_empty);
            let keys = if is_whole {
                "its keys".into()
            } else {
                Vec::from_iter(keys).join(", ")
            };
            self.scope
                .report
                .needs(line, format!("the {kind} {name}, with {keys} from {origin}"));
        }
        result + rest
    }

    fn action(&mut self, words: &[&str]) -> String {
        let length = words
            .iter()
            .take_while(|word| word.trim().is_empty() || KEYWORDS.contains(word))
            .count();
        let (head, words) = words.split_at(length);
        let keyword = head
            .iter()
            .rfind(|word| !word.trim().is_empty())
            .copied()
            .unwrap_or_default();
        match head.first().copied() {
            Some("end") => self.leave(),
            Some("else") => self.dot = self.frames.last().map(|frame| frame.dot.clone()).unwrap_or_default(),
            Some("break" | "continue") | None => {}
            Some(_) => self.frames.push(Frame {
                dot: self.dot.clone(),
                hidden: Vec::new(),
            }),
        }
        let is_declaring = |word: &&&str| word.starts_with(['$', ',', ':']) || word.trim().is_empty();
        let length = words.iter().take_while(is_declaring).count();
        let (declaration, words) = words.split_at(if words.get(length) == Some(&"=") { length + 1 } else { 0 });
        let mut names: Vec<_> = declaration
            .iter()
            .filter(|it| it.starts_with('$'))
            .map(|it| it.to_string())
            .collect();
        let mut words = words.iter().copied().peekable();
        let Term { text, mut shape } = self.pipeline(&mut words, 0);
        let is_new = declaration.is_empty() || declaration.contains(&":");
        match keyword {
            "range" => shape = self.element(shape, &mut names),
            "block" => self.hand_over(&shape, "block"),
            "" if names.is_empty() => self.hand_over(&shape, "print"),
            _ => {}
        }
        match keyword {
            "range" | "with" => self.dot = shape.clone(),
            "define" | "block" => self.dot = Shape::Plain,
            _ => {}
        }
        for name in names.iter().rev() {
            // An assignment may be passed over, so its text is not certain.
            let shape = Some(std::mem::take(&mut shape)).filter(|it| is_new || !matches!(it, Shape::Text(_)));
            let old = self.variables.insert(name.clone(), shape.unwrap_or_default());
            if is_new && let Some(frame) = self.frames.last_mut() {
                frame.hidden.push((name.clone(), old.unwrap_or_default()));
            }
        }
        let sign = if is_new { " := " } else { " = " };
        let declaration = if names.is_empty() {
            declaration.concat()
        } else {
            names.join(", ") + sign
        };
        [head.concat(), declaration, text, words.collect()].concat()
    }

    fn leave(&mut self) {
        if let Some(Frame { dot, hidden }) = self.frames.pop() {
            self.dot = dot;
            self.variables.extend(hidden.into_iter().rev());
        }
    }

    /// Reads up to a `)` or the end.
    fn pipeline(&mut self, words: &mut Words, depth: usize) -> Term {
        let mut piped = None;
        loop {
            let mut terms = Vec::new();
            while let Some(word) = words.next_if(|word| !matches!(*word, "|" | ")")) {
                if !word.trim().is_empty() {
                    terms.push(self.operand(word, words, depth));
                }
            }
            let result = self.command(terms, piped);
            if !self.scope.report.affords(self.line, result.text.len()) {
                return Term::default();
            } else if words.next_if_eq(&"|").is_none() {
                return result;
            }
            piped = Some(result);
        }
    }

    fn operand(&mut self, word: &str, words: &mut Words, depth: usize) -> Term {
        let is_field = |word: &str| {
            word.strip_prefix('.')
                .is_some_and(|rest| !rest.starts_with(char::is_numeric))
        };
        let (start, fields) = if word == "(" && depth >= DEEPEST {
            self.scope.report.fail(ConvertError::at(
                self.line,
                format!("nested deeper than {DEEPEST} levels"),
            ));
            (Term::default(), "")
        } else if word == "(" {
            let Term { text, shape } = self.pipeline(words, depth + 1);
            let text = format!("({text}{}", words.next_if_eq(&")").unwrap_or_default());
            (
                Term { text, shape },
                words.next_if(|word| is_field(word)).unwrap_or_default(),
            )
        } else if word.starts_with('$') {
            let (name, fields) = word.split_at(word.find('.').unwrap_or(word.len()));
            (
                Term {
                    text: name.into(),
                    shape: self.variables.get(name).cloned().unwrap_or_default(),
                },
                fields,
            )
        } else if is_field(word) {
            (
                Term {
                    text: ".".into(),
                    shape: self.dot.clone(),
                },
                word,
            )
        } else {
            let rest = std::iter::from_fn(|| words.next_if(|word| !matches!(word.trim(), "" | "|" | "(" | ")")));
            let text: String = std::iter::once(word).chain(rest).collect();
            let is_fraction = text.contains('.') && text.parse::<f64>().is_ok();
            let shape = unquoted(&text).map_or(if is_fraction { Shape::Fraction } else { Shape::Plain }, Shape::text);
            (Term { text, shape }, "")
        };
        fields
            .split('.')
            .filter(|field| !field.is_empty())
            .fold(start, |term, field| self.field(term, field))
    }

    fn differs(&self, message: impl AsRef<str>) {
        self.scope.report.differs(self.line, message);
    }
}
