//! Values as Go writes them in JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::{Convert, Value, letters, shortest};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// Safe within HTML, which is Go's default.
    Compact,
    Pretty,
    Raw,
}

/// None if a number is not finite.
pub(crate) fn write(value: &Value, style: Style) -> Result<Option<String>, String> {
    let mut writer = Writer {
        out: String::new(),
        style,
        is_finite: true,
    };
    writer.value(value, 0)?;
    Ok(writer.is_finite.then_some(writer.out))
}

struct Writer {
    out: String,
    style: Style,
    is_finite: bool,
}

impl Writer {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), String> {
        match value {
            _ if value.is_nil() => self.out += "null",
            Value::Float(number) => self.float(*number),
            Value::Blob(bytes) => self.string(STANDARD.encode(bytes).as_bytes()),
            Value::List(list) => self.group(['[', ']'], list.iter().map(|item| (None, item)), depth)?,
            Value::Map(map) if value.kind() == "map" => self.group(
                ['{', '}'],
                map.entries().iter().map(|(key, value)| (Some(&**key), value)),
                depth,
            )?,
            Value::Text(_) | Value::Bytes(_) | Value::Map(_) => self.string(value.to_text()?.raw()?),
            _ => self.out += value.to_text()?.text()?,
        }
        Ok(())
    }

    fn group<'a>(
        &mut self,
        [open, close]: [char; 2],
        entries: impl ExactSizeIterator<Item = (Option<&'a str>, &'a Value)>,
        depth: usize,
    ) -> Result<(), String> {
        let count = entries.len();
        self.out.push(open);
        for (index, (key, value)) in entries.enumerate() {
            self.out.extend((index > 0).then_some(','));
            self.new_line(depth + 1);
            if let Some(key) = key {
                self.string(key.as_bytes());
                self.out += if self.style == Style::Pretty { ": " } else { ":" };
            }
            self.value(value, depth + 1)?;
        }
        if count > 0 {
            self.new_line(depth);
        }
        self.out.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if self.style == Style::Pretty {
            self.out += &format!("\n{}", "  ".repeat(depth));
        }
    }

    fn float(&mut self, number: f64) {
        self.is_finite &= number.is_finite();
        self.out += &match number.abs() {
            1e21.. => shortest(number, true).replace('e', "e+"),
            0.0 | 1e-6.. => shortest(number, false),
            _ => shortest(number, true),
        };
    }

    fn string(&mut self, bytes: &[u8]) {
        self.out.push('"');
        for character in letters::decode(bytes) {
            let code = match character {
                Ok(character) if let Some(index) = "\x08\x0c\n\r\t\\\"".find(character) => {
                    self.out.extend(['\\', char::from(b"bfnrt\\\""[index])]);
                    continue;
                }
                Ok(character @ ('<' | '>' | '&')) if self.style != Style::Raw => character,
                Ok(character @ (..' ' | '\u{2028}' | '\u{2029}')) => character,
                Err(_) => char::REPLACEMENT_CHARACTER,
                Ok(character) => {
                    self.out.push(character);
                    continue;
                }
            };
            self.out += &format!("\\u{:04x}", u32::from(code));
        }
        self.out.push('"');
    }
}
