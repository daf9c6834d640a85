//! YAML as a person would write it: fields in a chosen order, short things on one line, text in blocks.

use orch_api::Span;

const WIDTH: usize = 110;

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
        $crate::yaml::Yaml::of([$(($key.to_owned(), $crate::yaml::Yaml::from($value))),*])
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
        let items: Vec<_> = items.into_iter().map(Into::into).filter(|item| *item != Self::Absent).collect();
        if items.is_empty() { Self::Absent } else { Self::List(items) }
    }
}

impl Yaml {
    pub(crate) fn of<T: Into<Yaml>>(entries: impl IntoIterator<Item = (String, T)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key, value.into()));
        let entries: Vec<_> = entries.filter(|(_, value)| *value != Self::Absent).collect();
        if entries.is_empty() { Self::Absent } else { Self::Map(entries) }
    }

    /// For a field whose default is true.
    pub(crate) fn false_if(condition: bool) -> Self {
        if condition { Self::Bare("false".into()) } else { Self::Absent }
    }

    /// The entries of both maps.
    pub(crate) fn and(self, other: Self) -> Self {
        Self::of([self, other].into_iter().flat_map(|map| if let Self::Map(entries) = map { entries } else { vec![] }))
    }

    fn on_one_line(&self, depth: usize) -> Option<String> {
        Some(match self {
            Self::Absent => "null".into(),
            Self::Bare(word) => word.clone(),
            Self::Text(text) if fits_block(text) => return None,
            Self::Text(text) => scalar(text, depth > 0),
            Self::List(_) | Self::Map(_) if depth > 2 => return None,
            Self::List(items) if items.len() > 1 && matches!(items[0], Self::Map(_)) => return None,
            Self::List(items) => {
                format!(
                    "[{}]",
                    items.iter().map(|it| it.on_one_line(depth + 1)).collect::<Option<Vec<_>>>()?.join(", ")
                )
            }
            Self::Map(entries) => {
                let entry =
                    |(key, it): &(String, Self)| Some(format!("{}: {}", scalar(key, true), it.on_one_line(depth + 1)?));
                format!("{{{}}}", entries.iter().map(entry).collect::<Option<Vec<_>>>()?.join(", "))
            }
        })
    }

    /// Writes a map's entries. The first goes on the line that `out` ends with.
    pub(crate) fn write_entries(&self, indent: usize, out: &mut String) {
        let Self::Map(entries) = self else { return };
        for (index, (key, value)) in entries.iter().enumerate() {
            let lead = format!("{}{}:", " ".repeat(if index == 0 { 0 } else { indent }), scalar(key, false));
            *out += &lead;
            let is_outline = matches!(key.as_str(), "spec" | "groups" | "tasks");
            value.write(indent + 2, if is_outline { 0 } else { WIDTH.saturating_sub(indent + key.len()) }, out);
        }
    }

    /// Goes on after a `key:` or a `-`, where `room` is left on the line.
    fn write(&self, indent: usize, room: usize, out: &mut String) {
        let margin = " ".repeat(indent);
        match (self, self.on_one_line(0)) {
            (Self::Text(text), None) => {
                *out += if text.ends_with('\n') { " |" } else { " |-" };
                *out += if text.ends_with("\n\n") { "+" } else { "" };
                *out += if text.trim_start_matches('\n').starts_with([' ', '\t']) { "2\n" } else { "\n" };
                text.lines().for_each(|line| out.extend([if line.is_empty() { "" } else { &margin }, line, "\n"]));
            }
            (Self::List(items), line) if line.as_ref().is_none_or(|line| line.len() > room) => {
                out.push('\n');
                for item in items {
                    out.extend([&margin, "-"]);
                    item.write(indent + 2, if room == 0 { 0 } else { WIDTH.saturating_sub(indent) }, out);
                }
            }
            (Self::Map(_), line) if line.as_ref().is_none_or(|line| line.len() > room) => {
                *out += &if out.ends_with('-') { " ".into() } else { format!("\n{margin}") };
                self.write_entries(indent, out);
            }
            (_, line) => out.extend([" ", &line.unwrap_or_default(), "\n"]),
        }
    }
}

pub(crate) fn is_printable(c: char) -> bool {
    !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn fits_block(text: &str) -> bool {
    text.contains('\n') && !text.trim().is_empty() && text.chars().all(|c| is_printable(c) || matches!(c, '\n' | '\t'))
}

fn scalar(text: &str, is_in_flow: bool) -> String {
    let is_safe =
        |c: char| c.is_ascii_alphanumeric() || "-_./=@+".contains(c) || !is_in_flow && " :${}()`,*|&?".contains(c);
    let is_quantity =
        ["m", "Mi"].iter().any(|unit| text.strip_suffix(unit).is_some_and(|it| it.parse::<u64>().is_ok()));
    let starts_well = text.starts_with(|c: char| c.is_ascii_alphabetic() || "/$_".contains(c))
        || text.trim_start_matches('-').starts_with(char::is_alphabetic) && !text.starts_with("---");
    let is_keyword =
        ["true", "false", "yes", "no", "on", "off", "y", "n", "null"].iter().any(|it| text.eq_ignore_ascii_case(it));
    if is_quantity
        || starts_well
            && !is_keyword
            && text.chars().all(is_safe)
            && !text.contains(": ")
            && !text.ends_with([' ', ':'])
    {
        return text.into();
    } else if text.contains(['"', '\\']) && !text.contains('\'') && text.chars().all(is_printable) {
        return format!("'{text}'");
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(c.escape_default()),
            _ if is_printable(c) => quoted.push(c),
            _ => quoted += &format!("\\u{:04x}", u32::from(c)),
        }
    }
    quoted + "\""
}
