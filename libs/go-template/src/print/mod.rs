//! Values as Go's fmt package prints them. The results are bytes, as a string need not be UTF-8.

mod format;
mod numbers;
mod strings;

pub(crate) use format::printf;
pub use numbers::{float_text, shortest};
pub(crate) use strings::quote;

use crate::budget::within_limit;
use crate::{Map, Value};

type Printed = Result<Vec<u8>, String>;

/// The verb `%v`.
pub(crate) fn plain(value: &Value) -> Printed {
    Verb {
        letter: 'v',
        ..Verb::default()
    }
    .apply(value)
}

/// A `%`, and all up to its letter.
#[derive(Clone, Copy, Default)]
struct Verb {
    letter: char,
    plus: bool,
    minus: bool,
    sharp: bool,
    space: bool,
    zero: bool,
    /// `%#v`, which prints as Go's source does.
    is_source: bool,
    width: usize,
    precision: Option<usize>,
}

impl Verb {
    fn apply(self, value: &Value) -> Printed {
        let printed = match (self.letter, value) {
            ('T' | 'v', Value::Nil) => Some(self.pad(b"<nil>")),
            (_, Value::Nil) => return Ok(format!("%!{}(<nil>)", self.letter).into()),
            ('T', _) => Self { letter: 's', ..self }.string(value.type_name().as_bytes()),
            ('p', Value::List(_) | Value::Map(_) | Value::Blob(_)) => return Err("%p is not supported".into()),
            ('w', _) => None,
            ('s' | 'q' | 'x' | 'X', Value::Blob(bytes)) => self.string(bytes),
            (_, Value::Blob(_)) if self.is_source => return Err("%#v of a file's bytes is not supported".into()),
            (_, Value::Blob(bytes)) => {
                Some(self.group(value, "[", bytes.iter().map(|byte| (None, Value::Byte(*byte))))?)
            }
            (_, Value::List(list)) => Some(self.group(value, "[", list.iter().map(|item| (None, item.clone())))?),
            (_, Value::Map(map)) if value.kind() == "map" => Some(self.group(
                value,
                "map[",
                map.entries().iter().map(|(key, value)| (Some(key), value.clone())),
            )?),
            ('v' | 's' | 'q' | 'x' | 'X', Value::Map(map))
                if value.kind() == "ptr" && !self.is_source && map.go_type().methods.contains(&"String") =>
            {
                self.string(map.get(Map::TEXT).raw()?)
            }
            (_, Value::Map(_) | Value::Method(_)) => {
                return Err(format!(
                    "printing a {} is not supported; print its fields",
                    value.type_name()
                ));
            }
            ('v' | 't', Value::Bool(truth)) => Some(self.pad(truth.to_string().as_bytes())),
            (_, Value::Float(number)) => self.float(*number),
            _ if let Some(number) = value.whole() => self.integer(number, value.kind().starts_with('u')),
            _ => value.raw().ok().and_then(|bytes| self.string(bytes)),
        };
        printed.map_or_else(|| self.complaint(value), Ok)
    }

    /// For a letter that does not suit the value.
    fn complaint(self, value: &Value) -> Printed {
        let start = format!("%!{}({}=", self.letter, value.type_name());
        Ok([start.as_bytes(), &Self { letter: 'v', ..self }.apply(value)?, b")"].concat())
    }

    fn group<'a>(
        self,
        whole: &Value,
        open: &str,
        entries: impl Iterator<Item = (Option<&'a String>, Value)>,
    ) -> Printed {
        if self.is_source && whole.is_nil() {
            return Ok(format!("{}(nil)", whole.type_name()).into());
        }
        let (open, separator, nil, close) = if self.is_source {
            (format!("{}{{", whole.type_name()), ", ", "interface {}(nil)", b'}')
        } else {
            (open.into(), " ", "<nil>", b']')
        };
        let mut output = open.into_bytes();
        for (index, (key, value)) in entries.enumerate() {
            output.extend(if index > 0 { separator } else { "" }.bytes());
            if let Some(key) = key {
                output.extend(self.apply(&key.as_str().into())?.into_iter().chain([b':']));
            }
            output.extend(if value == Value::Nil {
                nil.into()
            } else {
                self.apply(&value)?
            });
            // Without padding, the output is about as large as the value, which has been weighed.
            if self.width > 0 || self.precision.is_some() {
                within_limit(output.len())?;
            }
        }
        output.push(close);
        Ok(output)
    }

    fn pad(self, body: &[u8]) -> Vec<u8> {
        let missing = if self.width == 0 {
            0
        } else {
            self.width.saturating_sub(crate::letters::decode(body).count())
        };
        let padding = vec![if self.zero && !self.minus { b'0' } else { b' ' }; missing];
        if self.minus {
            [body, &padding].concat()
        } else {
            [&padding, body].concat()
        }
    }

    fn pad_with_spaces(self, body: &str) -> Vec<u8> {
        Self { zero: false, ..self }.pad(body.as_bytes())
    }
}
