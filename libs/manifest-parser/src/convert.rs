//! From a tree to JSON. The schema decides what a scalar is, so `1.10` and `no` stay text wherever text is wanted.

use orch_api::Kind;
use orch_yaml::{Content, Entry, Node};
use serde_json::{Map, Value};

use crate::schema::{self, Shape, join};
use crate::{Problem, Problems, unknown};

/// A manifest that was saved from `get` has these, and they are not the user's to set.
pub(crate) const SET_BY_SERVER: &[&str] = &[
    "status",
    "metadata.uid",
    "metadata.resourceVersion",
    "metadata.generation",
    "metadata.creationTimestamp",
    "metadata.deletionTimestamp",
    "metadata.managedFields",
];

pub(crate) fn to_json(kind: Kind, document: &Node) -> Result<Value, Vec<Problem>> {
    let mut converter = Converter {
        kind,
        problems: Vec::new(),
    };
    let json = converter.value(document, schema::of(kind), "");
    if converter.problems.is_empty() {
        Ok(json)
    } else {
        Err(converter.problems)
    }
}

struct Converter {
    kind: Kind,
    problems: Vec<Problem>,
}

impl Converter {
    fn value(&mut self, node: &Node, schema: &Value, path: &str) -> Value {
        if self.has_seen_enough() {
            return Value::Null;
        }
        let converted = match (schema::shape(schema), &node.content) {
            (Shape::Fields(fields) | Shape::WordOrFields(_, fields), Content::Map(entries)) => {
                Ok(self.fields(entries, fields, path))
            }
            // Such a key has its value stuck to it, so the usual message, which quotes the key, would show that.
            (Shape::Map(_), Content::Map(entries))
                if self.kind == Kind::Secret && entries.iter().any(|entry| entry.key.contains([':', '=', ' '])) =>
            {
                Err("has a key with :, = or a space in it; write each entry as NAME: value".into())
            }
            (Shape::Map(values), Content::Map(entries)) => Ok(entries
                .iter()
                .map(|entry| (&*entry.key, self.map_value(entry, values, path)))
                .collect()),
            (Shape::List(schema), Content::List(items)) => {
                let items = items.iter().enumerate();
                Ok(items
                    .map(|(index, item)| self.value(item, schema, &format!("{path}[{index}]")))
                    .collect())
            }
            (Shape::Text, Content::Scalar { text, .. }) if !node.is_null() => Ok((**text).into()),
            (Shape::OneOf(words) | Shape::WordOrFields(words, _), Content::Scalar { text, .. })
                if words.contains(&&**text) =>
            {
                Ok((**text).into())
            }
            (Shape::WordOrFields(words, fields), Content::Scalar { text, .. }) => {
                let maps = fields.keys().map(|name| format!(", or {{{name}: ...}}"));
                Err(unknown::value(text, &words) + &String::from_iter(maps))
            }
            (Shape::OneOf(words), Content::Scalar { text, .. }) => Err(unknown::value(text, &words)),
            (Shape::Integer { smallest, largest }, Content::Scalar { text, .. }) => integer(text, smallest, largest),
            (Shape::Boolean, Content::Scalar { text, .. }) => boolean(text),
            (shape, _) => Err(mismatch(&shape, node, path, self.kind)),
        };
        converted.unwrap_or_else(|message| {
            self.problems.push(Problem::new(node.line, path, message));
            Value::Null
        })
    }

    fn has_seen_enough(&self) -> bool {
        self.problems.len() > Problems::MOST_SHOWN
    }

    /// Leaves out what is null or an empty list, so that all ways of saying nothing are one.
    fn fields(&mut self, entries: &[Entry], fields: &Map<String, Value>, parent: &str) -> Value {
        let mut converted = Map::new();
        for Entry { key, line, value, .. } in entries {
            let path = join(parent, key);
            match fields.get(&**key) {
                _ if self.has_seen_enough() => break,
                None => {
                    let known: Vec<_> = fields.keys().map(String::as_str).collect();
                    self.problems
                        .push(Problem::new(*line, &path, unknown::field(self.kind, key, &known)));
                }
                Some(_) if value.is_null() || SET_BY_SERVER.contains(&path.as_str()) => {}
                Some(schema) => match self.value(value, schema, &path) {
                    Value::Array(items) if items.is_empty() => {}
                    value => drop(converted.insert(key.to_string(), value)),
                },
            }
        }
        converted.into()
    }

    /// `NAME:` with nothing after it is an empty variable or label.
    fn map_value(&mut self, entry: &Entry, schema: &Value, parent: &str) -> Value {
        match (schema::shape(schema), entry.value.text()) {
            (Shape::Text, Some("")) => "".into(),
            _ => self.value(&entry.value, schema, &join(parent, &entry.key)),
        }
    }
}

fn integer(text: &str, smallest: i128, largest: i128) -> Result<Value, String> {
    // Some JSON writers know only floating-point numbers.
    let whole = text.strip_suffix(".0").unwrap_or(text);
    let digits = whole.strip_prefix(['-', '+']).unwrap_or(whole);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(format!("must be a whole number, not {text:?}"));
    }
    if digits.len() > 1 && digits.starts_with('0') {
        return Err(format!(
            "{text} is octal to some tools and decimal to others; drop the leading zero"
        ));
    }
    let number = whole
        .parse()
        .ok()
        .filter(|number| (smallest..=largest).contains(number));
    match number.and_then(serde_json::Number::from_i128) {
        Some(number) => Ok(number.into()),
        None if whole.starts_with('-') => Err(format!("must be at least {smallest}, not {text}")),
        None => Err(format!("{text} is too large")),
    }
}

/// Takes the words of YAML 1.1 too, as kubectl does.
fn boolean(text: &str) -> Result<Value, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true.into()),
        "false" | "no" | "off" => Ok(false.into()),
        _ => Err(format!("must be true or false, not {text:?}")),
    }
}

fn mismatch(shape: &Shape, node: &Node, path: &str, kind: Kind) -> String {
    let (wanted, advice) = match (shape, &node.content) {
        (_, Content::Scalar { text, .. }) if text.is_empty() && node.is_null() => {
            return "is an empty entry; fill it in or remove it".into();
        }
        (Shape::Text, Content::Scalar { text, .. }) => {
            return format!("{text} means no value in YAML; write \"{text}\" for that text, or \"\" for none");
        }
        (Shape::Text, Content::Map(_)) => ("text", "; quote a value that holds \": \" or starts with {"),
        (Shape::Text, _) => ("text", "; quote a value that starts with ["),
        (Shape::List(_), Content::Scalar { .. }) if path.ends_with(".command") => (
            "a list",
            "; write [program, argument], or [/bin/sh, -c, \"a command line\"]",
        ),
        (Shape::List(_), _) => ("a list", "; start each entry with \"- \""),
        (Shape::Map(_), _) => ("a map", "; write each entry as NAME: value"),
        (Shape::Fields(_), Content::List(_)) => ("a map", "; remove the \"- \""),
        (Shape::Fields(_), _) => (
            "a map",
            "; write each field as name: value, with a space after the colon",
        ),
        (Shape::OneOf(_), _) => ("one word", ""),
        (Shape::WordOrFields(..), _) => ("one word or a map", ""),
        (Shape::Integer { .. }, _) => ("a whole number", ""),
        (Shape::Boolean, _) => ("true or false", ""),
    };
    let is_hidden = kind == Kind::Secret && matches!(node.content, Content::Scalar { .. });
    format!(
        "must be {wanted}, not {}{advice}",
        if is_hidden { "text".into() } else { node.describe() }
    )
}
