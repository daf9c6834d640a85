//! Lays out lists and maps.

use super::value::Value;
use super::{compact, helm, helm_order, standard};
use crate::escape;

/// Each means the same under YAML 1.1, which kubectl reads, and YAML 1.2.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// One value to a line, in quotes wherever there is doubt.
    Standard,
    /// As a person would write it: short lists and maps on one line, but for those under the keys of `outline`.
    Compact { outline: &'static [&'static str] },
    /// The order, quotes and line breaks of Helm and kubectl.
    Helm,
}

/// One document, ending in a newline.
pub fn write(value: &Value, style: Style) -> String {
    let mut emitter = Emitter {
        out: String::new(),
        style,
    };
    emitter.value(value, 0, 0);
    emitter.out
}

/// One document in [`Style::Standard`].
pub fn to_yaml(json: &serde_json::Value) -> String {
    write(&json.into(), Style::Standard)
}

/// Indented JSON that is good YAML too, ending in a newline.
pub fn to_json(json: &serde_json::Value) -> String {
    escape::within_json(&format!("{json:#}\n"))
}

struct Emitter {
    out: String,
    style: Style,
}

impl Emitter {
    /// Starts at the cursor, and indents further lines by `indent`. A list or map that fits into `room` takes one line.
    fn value(&mut self, value: &Value, indent: usize, room: usize) {
        match (value, on_one_line(value, room)) {
            (_, Some(line)) => self.out += &line,
            (Value::Bare(word), _) => self.out += word,
            (Value::Text(text), _) => self.text(text, indent),
            (Value::List(items), _) => self.list(items, indent, room),
            (Value::Map(entries), _) => self.map(entries, indent),
        }
        if !self.out.ends_with('\n') {
            self.out.push('\n');
        }
    }

    fn list(&mut self, items: &[Value], indent: usize, room: usize) {
        let room = if room == 0 {
            0
        } else {
            compact::WIDTH.saturating_sub(indent)
        };
        for item in items {
            self.start_line(indent);
            self.out += "- ";
            self.value(item, indent + 2, room);
        }
    }

    fn map(&mut self, entries: &[(&str, Value)], indent: usize) {
        let mut entries: Vec<_> = entries.iter().map(|(key, value)| (*key, value)).collect();
        if self.style == Style::Helm {
            entries = helm_order::sorted(entries);
        }
        for (key, value) in entries {
            self.start_line(indent);
            if self.style == Style::Helm && helm::needs_explicit_key(key) {
                self.explicit_entry(key, value, indent);
            } else {
                self.entry(key, value, indent);
            }
        }
    }

    fn entry(&mut self, key: &str, value: &Value, indent: usize) {
        self.key(key);
        let room = match self.style {
            Style::Compact { outline } if !outline.contains(&key) => compact::WIDTH.saturating_sub(indent + key.len()),
            _ => 0,
        };
        let is_below = matches!(value, Value::List(_) | Value::Map(_)) && on_one_line(value, room).is_none();
        self.out += if is_below { ":\n" } else { ": " };
        let is_flush = matches!(value, Value::List(_)) && !matches!(self.style, Style::Compact { .. });
        self.value(value, if is_flush { indent } else { indent + 2 }, room);
    }

    fn explicit_entry(&mut self, key: &str, value: &Value, indent: usize) {
        self.out += "? ";
        self.value(&Value::Text(key), indent + 2, 0);
        self.start_line(indent);
        self.out += ": ";
        self.value(value, indent + 2, 0);
    }

    fn key(&mut self, key: &str) {
        match self.style {
            Style::Standard => standard::inline(&mut self.out, key),
            Style::Compact { .. } => compact::key(&mut self.out, key),
            Style::Helm => helm::key(&mut self.out, key),
        }
    }

    fn text(&mut self, text: &str, indent: usize) {
        match self.style {
            Style::Standard => standard::text(&mut self.out, text, indent),
            Style::Compact { .. } => compact::text(&mut self.out, text, indent),
            Style::Helm => helm::text(&mut self.out, text, indent),
        }
    }

    fn start_line(&mut self, indent: usize) {
        if self.out.ends_with('\n') {
            self.out.extend(std::iter::repeat_n(' ', indent));
        }
    }
}

/// A list or map within brackets, if it is empty or fits.
fn on_one_line(value: &Value, room: usize) -> Option<String> {
    match value {
        Value::List(items) if items.is_empty() => Some("[]".into()),
        Value::Map(entries) if entries.is_empty() => Some("{}".into()),
        Value::List(_) | Value::Map(_) if room > 0 => compact::flow(value, 0).filter(|line| line.len() <= room),
        _ => None,
    }
}
