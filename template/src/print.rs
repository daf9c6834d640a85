//! Values as Go's fmt package prints them.

use std::iter::Peekable;
use std::str::Chars;

use crate::Value;
use crate::functions::within_limit;

/// Widths and precisions beyond this are refused.
const WIDEST: usize = 10_000;

/// The verb `%v`.
pub(crate) fn plain(value: &Value) -> String {
    Verb { letter: 'v', ..Verb::default() }.apply(value).unwrap_or_default()
}

/// The shortest form that reads back the same, with an exponent from `exponent_from` digits on.
fn general(number: f64, exponent_from: i32) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(_, exponent)| exponent.parse().ok()) {
        Some(exponent) if (-4..exponent_from).contains(&exponent) => number.to_string(),
        Some(_) => go_exponent(&scientific),
        None if number.is_nan() => "NaN".into(),
        None => format!("{}Inf", if number > 0.0 { '+' } else { '-' }),
    }
}

/// Go gives an exponent a sign and two digits.
fn go_exponent(scientific: &str) -> String {
    let Some((mantissa, exponent)) = scientific.split_once('e') else { return scientific.into() };
    format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
}

/// The verb `%q`.
pub(crate) fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match "\x07\x08\x0c\n\r\t\x0b\\\"".find(c) {
            Some(index) => quoted.extend(['\\', char::from(b"abfnrtv\\\""[index])]),
            None if c.is_ascii_control() => quoted += &format!("\\x{:02x}", u32::from(c)),
            None if c.is_control() || (c.is_whitespace() && c != ' ') => quoted += &format!("\\u{:04x}", u32::from(c)),
            None => quoted.push(c),
        }
    }
    quoted + "\""
}

pub(crate) fn printf(format: &str, arguments: &[Value]) -> Result<String, String> {
    let (mut output, mut rest) = (String::new(), format.chars().peekable());
    let (mut next, mut is_reordered) = (0, false);
    while let Some(c) = rest.next() {
        if c != '%' {
            output.push(c);
            continue;
        }
        let mut verb = Verb::default();
        while let Some(flag) = rest.next_if(|c| "+-# 0".contains(*c)) {
            verb.flags.extend(Some(flag).filter(|flag| !verb.has(*flag)));
        }
        verb.width = size(&mut rest, arguments, &mut next)?;
        verb.precision = rest.next_if_eq(&'.').map(|_| size(&mut rest, arguments, &mut next)).transpose()?;
        if rest.next_if_eq(&'[').is_some() {
            (next, is_reordered) = (size(&mut rest, &[], &mut 0)?.saturating_sub(1), true);
            rest.next_if_eq(&']').ok_or("an argument's index is not closed")?;
        }
        match (rest.next(), arguments.get(next)) {
            (None, _) => output += "%!(NOVERB)",
            (Some('%'), _) => output.push('%'),
            (Some(letter), None) => output += &format!("%!{letter}(MISSING)"),
            (Some(letter), Some(value)) => {
                output += &Verb { letter, ..verb }.apply(value)?;
                next += 1;
            }
        }
        within_limit(output.len())?;
    }
    if let Some(extra @ [_, ..]) = arguments.get(next..).filter(|_| !is_reordered) {
        output += &format!("%!(EXTRA {})", extra.iter().map(typed).collect::<Vec<_>>().join(", "));
    }
    Ok(output)
}

fn size(rest: &mut Peekable<Chars>, arguments: &[Value], next: &mut usize) -> Result<usize, String> {
    let mut size = 0_usize;
    if rest.next_if_eq(&'*').is_some() {
        size = arguments.get(*next).unwrap_or(&Value::Nil).integer()?.try_into().unwrap_or(usize::MAX);
        *next += 1;
    }
    while let Some(digit) = rest.next_if(char::is_ascii_digit) {
        size = size.saturating_mul(10).saturating_add(usize::from(digit as u8 - b'0'));
    }
    if size > WIDEST { Err(format!("a width or precision must be 0 to {WIDEST}")) } else { Ok(size) }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Nil => "<nil>",
        Value::List(_) => "[]interface {}",
        Value::Map(_) => "map[string]interface {}",
        other => other.kind(),
    }
}

fn typed(value: &Value) -> String {
    if *value == Value::Nil { "<nil>".into() } else { format!("{}={}", type_name(value), plain(value)) }
}

#[derive(Default)]
struct Verb {
    letter: char,
    flags: String,
    width: usize,
    precision: Option<usize>,
}

impl Verb {
    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn apply(&self, value: &Value) -> Result<String, String> {
        let printed = match (self.letter, value) {
            ('T', _) => Some(self.pad("", type_name(value))),
            (_, Value::List(list)) => Some(format!("[{}]", self.joined(list.iter().map(|item| (None, item)))?)),
            (_, Value::Map(map)) => {
                Some(format!("map[{}]", self.joined(map.entries().iter().map(|(key, value)| (Some(key), value)))?))
            }
            ('v', Value::Nil) => Some(self.pad("", "<nil>")),
            ('v', Value::Method(name)) => Some(self.pad("", name)),
            ('v' | 't', Value::Bool(truth)) => Some(self.pad("", &truth.to_string())),
            (_, Value::Integer(number)) => self.integer(*number),
            (_, Value::Float(number)) => self.float(*number),
            _ => value.raw().ok().and_then(|bytes| self.string(bytes)),
        };
        Ok(printed.unwrap_or_else(|| match value {
            Value::Method(_) => format!("%!{}(func)", self.letter),
            _ => format!("%!{}({})", self.letter, typed(value)),
        }))
    }

    fn joined<'a>(&self, entries: impl Iterator<Item = (Option<&'a String>, &'a Value)>) -> Result<String, String> {
        let mut output = String::new();
        for (index, (key, value)) in entries.enumerate() {
            output.extend((index > 0).then_some(' '));
            if let Some(key) = key {
                output += &(self.apply(&key.as_str().into())? + ":");
            }
            output += &self.apply(value)?;
            // Without padding, the output is no larger than the value, which has been weighed.
            if self.width > 0 || self.precision.is_some() {
                within_limit(output.len())?;
            }
        }
        Ok(output)
    }

    fn string(&self, bytes: &[u8]) -> Option<String> {
        let text = || String::from_utf8_lossy(bytes).chars().take(self.precision.unwrap_or(usize::MAX)).collect();
        let printed: String = match self.letter {
            'v' if self.has('#') => quote(&String::from_utf8_lossy(bytes)),
            'v' | 's' => text(),
            'q' => quote(&text()),
            'x' => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
            'X' => bytes.iter().map(|byte| format!("{byte:02X}")).collect(),
            _ => return None,
        };
        Some(self.pad("", &printed))
    }

    fn integer(&self, number: i64) -> Option<String> {
        let size = number.unsigned_abs();
        let character = || u32::try_from(number).ok().and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        let (prefix, digits) = match self.letter {
            'v' | 'd' => ("", size.to_string()),
            'x' => ("0x", format!("{size:x}")),
            'X' => ("0X", format!("{size:X}")),
            'o' => ("0", format!("{size:o}")),
            'b' => ("0b", format!("{size:b}")),
            'c' => return Some(self.pad("", &character().to_string())),
            'q' => return Some(self.pad("", &format!("{:?}", character()))),
            _ => return None,
        };
        let prefix = [self.sign(number < 0), if self.has('#') { prefix } else { "" }].concat();
        Some(self.pad(&prefix, &format!("{digits:0>0$}", self.precision.unwrap_or(0))))
    }

    fn float(&self, number: f64) -> Option<String> {
        let (size, places) = (number.abs(), self.precision.unwrap_or(6));
        let digits = match (self.letter, self.precision) {
            ('v' | 'g' | 'f' | 'e', _) if !number.is_finite() => return Some(self.pad("", &general(number, 0))),
            ('v' | 'g', None) => general(size, 6),
            ('v' | 'g', Some(digits)) => {
                let rounded = format!("{size:.0$e}", digits.saturating_sub(1)).parse().unwrap_or(size);
                general(rounded, digits.max(1) as i32)
            }
            ('f' | 'F', _) => format!("{size:.places$}"),
            ('e', _) => go_exponent(&format!("{size:.places$e}")),
            _ => return None,
        };
        Some(self.pad(self.sign(number.is_sign_negative()), &digits))
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        match () {
            () if is_negative => "-",
            () if self.has('+') && self.letter != 'v' => "+",
            () if self.has(' ') => " ",
            () => "",
        }
    }

    fn pad(&self, prefix: &str, body: &str) -> String {
        let missing = self.width.saturating_sub(prefix.len() + body.chars().count());
        match (self.has('-'), self.has('0')) {
            (true, _) => [prefix, body, &" ".repeat(missing)].concat(),
            (_, true) => [prefix, &"0".repeat(missing), body].concat(),
            _ => [&" ".repeat(missing), prefix, body].concat(),
        }
    }
}
