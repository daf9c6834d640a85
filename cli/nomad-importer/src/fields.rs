//! The fields of a manifest, in a chosen order, and without those that say nothing.

use orch_api::Span;
use orch_yaml::{Style, Value};

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Yaml {
    #[default]
    Absent,
    /// A number, a boolean or `{}`.
    Bare(String),
    Text(String),
    List(Vec<Yaml>),
    Map(Vec<(String, Yaml)>),
}

/// A map without its absent and empty entries.
macro_rules! map {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::fields::Yaml::of([$(($key.to_owned(), $crate::fields::Yaml::from($value))),*])
    };
}
pub(crate) use map;

impl From<String> for Yaml {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Yaml {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<i64> for Yaml {
    fn from(number: i64) -> Self {
        Self::Bare(number.to_string())
    }
}

/// False is the default.
impl From<bool> for Yaml {
    fn from(flag: bool) -> Self {
        if flag { Self::Bare("true".into()) } else { Self::Absent }
    }
}

impl From<Span> for Yaml {
    fn from(span: Span) -> Self {
        Self::Bare(span.to_string())
    }
}

impl<T: Into<Yaml>> From<Option<T>> for Yaml {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

impl<T: Into<Yaml>> From<Vec<T>> for Yaml {
    fn from(items: Vec<T>) -> Self {
        let items: Vec<_> = items
            .into_iter()
            .map(Into::into)
            .filter(|item| *item != Self::Absent)
            .collect();
        if items.is_empty() {
            Self::Absent
        } else {
            Self::List(items)
        }
    }
}

impl Yaml {
    pub(crate) fn of<T: Into<Yaml>>(entries: impl IntoIterator<Item = (String, T)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key, value.into()));
        let entries: Vec<_> = entries.filter(|(_, value)| *value != Self::Absent).collect();
        if entries.is_empty() {
            Self::Absent
        } else {
            Self::Map(entries)
        }
    }

    /// For a field whose default is true.
    pub(crate) fn false_if(condition: bool) -> Self {
        if condition {
            Self::Bare("false".into())
        } else {
            Self::Absent
        }
    }

    /// The entries of both maps.
    pub(crate) fn and(self, other: Self) -> Self {
        Self::of(
            [self, other]
                .into_iter()
                .flat_map(|map| if let Self::Map(entries) = map { entries } else { vec![] }),
        )
    }

    /// One document, with a job's outline always in blocks.
    pub(crate) fn write(&self) -> String {
        orch_yaml::write(
            &self.value(),
            Style::Compact {
                outline: &["spec", "groups", "tasks"],
            },
        )
    }

    fn value(&self) -> Value<'_> {
        match self {
            Self::Absent => Value::Bare("null".into()),
            Self::Bare(word) => Value::Bare(word.clone()),
            Self::Text(text) => Value::Text(text),
            Self::List(items) => Value::List(items.iter().map(Self::value).collect()),
            Self::Map(entries) => Value::Map(entries.iter().map(|(key, it)| (key.as_str(), it.value())).collect()),
        }
    }
}
