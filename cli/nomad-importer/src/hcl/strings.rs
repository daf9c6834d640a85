//! Quoted strings and heredocs, with their `${...}` and `%{...}`.

use super::parse::{Parser, is_name_character};
use super::syntax::{Form, Part};
use crate::report::ConvertError;

/// What is known of the string being read.
struct Reading<'a> {
    line: usize,
    /// The word that ends a heredoc.
    marker: Option<&'a str>,
    /// How many spaces each line loses.
    indent: usize,
    is_at_line_start: bool,
}

impl<'a> Parser<'a> {
    /// A key or a label, in which `${` means nothing.
    pub(super) fn plain_string(&mut self) -> Result<String, ConvertError> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let text = values
            .next()
            .and_then(Result::ok)
            .ok_or_else(|| self.expected("a whole string"))?;
        self.advance(values.byte_offset());
        Ok(text)
    }

    pub(super) fn quoted(&mut self) -> Result<Form, ConvertError> {
        if self.is_json {
            return Ok(Form::Literal(self.plain_string()?.into()));
        }
        self.advance(1);
        let mut reading = Reading {
            line: self.line,
            marker: None,
            indent: 0,
            is_at_line_start: false,
        };
        self.parts_until(&mut reading, &[""])
            .map(|(parts, _)| Form::Text(parts))
    }

    pub(super) fn heredoc(&mut self) -> Result<Form, ConvertError> {
        let line = self.line;
        let is_indented = self.eat("-");
        let marker = self.take_while(is_name_character);
        self.take_while(|c| c == ' ' || c == '\t' || c == '\r');
        if marker.is_empty() || !self.rest.starts_with('\n') {
            return Err(self.expected("a word such as EOF and a new line after <<"));
        }
        self.advance(1);
        let lines = self
            .rest
            .lines()
            .take_while(|line| line.trim() != marker)
            .filter(|line| !line.trim().is_empty());
        let indents = lines.map(|line| line.len() - line.trim_start_matches([' ', '\t']).len());
        let indent = if is_indented { indents.min().unwrap_or(0) } else { 0 };
        let mut reading = Reading {
            line,
            marker: Some(marker),
            indent,
            is_at_line_start: true,
        };
        self.parts_until(&mut reading, &[""])
            .map(|(parts, _)| Form::Text(parts))
    }

    /// Reads up to one of these directives, and says which. `""` is the end of the string.
    fn parts_until(&mut self, reading: &mut Reading<'a>, ends: &[&str]) -> Result<(Vec<Part>, &'a str), ConvertError> {
        let mut parts = Vec::new();
        let mut trims_next = false;
        loop {
            let (mut text, opener) = self.literal(reading)?;
            if std::mem::take(&mut trims_next) {
                text = text.trim_start().into();
            }
            if !opener.is_empty() && self.eat_tilde() {
                text.truncate(text.trim_end().len());
            }
            if !text.is_empty() {
                parts.push(Part::Literal(text));
            }
            let directive = match opener {
                "${" => {
                    parts.push(Part::Value(self.nested(true, Self::expression)?));
                    trims_next = self.close()?;
                    continue;
                }
                "%{" => {
                    self.take_while(char::is_whitespace);
                    self.take_while(char::is_alphabetic)
                }
                _ => "",
            };
            match directive {
                "if" | "for" => parts.push(self.nested(true, |parser| parser.directive(directive, reading))?),
                _ if ends.contains(&directive) => return Ok((parts, directive)),
                "" => {
                    return Err(ConvertError::at(
                        reading.line,
                        format!("this string lacks an %{{{}}}", ends[0]),
                    ));
                }
                _ => return Err(ConvertError::at(self.line, format!("%{{{directive}}} is out of place"))),
            }
            self.close_directive(reading)?;
        }
    }

    fn directive(&mut self, name: &str, reading: &mut Reading<'a>) -> Result<Part, ConvertError> {
        if name == "for" {
            let iteration = self.iteration()?;
            self.close_directive(reading)?;
            return Ok(Part::For(iteration, self.parts_until(reading, &["endfor"])?.0));
        }
        let condition = self.expression()?;
        self.close_directive(reading)?;
        let (then, end) = self.parts_until(reading, &["endif", "else"])?;
        if end == "endif" {
            return Ok(Part::If(condition, then, Vec::new()));
        }
        self.close_directive(reading)?;
        Ok(Part::If(condition, then, self.parts_until(reading, &["endif"])?.0))
    }

    fn eat_tilde(&mut self) -> bool {
        self.rest.starts_with('~') && self.eat("~")
    }

    /// Says whether the spaces that follow are to go.
    fn close(&mut self) -> Result<bool, ConvertError> {
        self.take_while(char::is_whitespace);
        let trims = self.eat_tilde();
        self.expect("}").map(|()| trims)
    }

    fn close_directive(&mut self, reading: &mut Reading) -> Result<(), ConvertError> {
        if self.close()? {
            self.take_while(|c| c == ' ' || c == '\t' || c == '\r');
            reading.is_at_line_start = self.rest.starts_with('\n');
            self.advance(reading.is_at_line_start.into());
        }
        Ok(())
    }

    /// Reads plain text, and what follows it: `${`, `%{`, or `""` for the end of the string.
    fn literal(&mut self, reading: &mut Reading) -> Result<(String, &'a str), ConvertError> {
        let mut text = String::new();
        loop {
            if std::mem::take(&mut reading.is_at_line_start)
                && let Some(marker) = reading.marker
            {
                let line = self.rest.lines().next().unwrap_or_default();
                if line.trim() == marker {
                    self.advance(line.len());
                    return Ok((text, ""));
                } else if !line.trim().is_empty() {
                    self.advance(
                        reading
                            .indent
                            .min(line.len() - line.trim_start_matches([' ', '\t']).len()),
                    );
                }
            }
            text += self.take_while(|c| !matches!(c, '$' | '%' | '"' | '\\' | '\n'));
            if self.rest.starts_with("$${") || self.rest.starts_with("%%{") {
                text += &self.advance(3)[1..];
                continue;
            } else if opens_value(self.rest) || opens_directive(self.rest) {
                return Ok((text, self.advance(2)));
            }
            match (self.rest.chars().next(), reading.marker) {
                (None, Some(marker)) => {
                    return Err(ConvertError::at(reading.line, format!("no line ends this <<{marker}")));
                }
                (None | Some('\n'), None) => {
                    return Err(ConvertError::at(reading.line, "this string has no closing quote"));
                }
                (Some('"'), None) => return Ok((text, &self.advance(1)[1..])),
                (Some('\\'), None) => text.push(self.escape()?),
                (Some(other), _) => {
                    reading.is_at_line_start = other == '\n';
                    text += self.advance(1);
                }
            }
        }
    }

    fn escape(&mut self) -> Result<char, ConvertError> {
        let code = |length: usize| {
            let mut digits = self.rest.get(2..length)?.chars();
            let number = digits.try_fold(0, |number, digit| Some(number * 16 + digit.to_digit(16)?))?;
            Some((char::from_u32(number)?, length))
        };
        let found = match self.rest.chars().nth(1) {
            Some('n') => Some(('\n', 2)),
            Some('r') => Some(('\r', 2)),
            Some('t') => Some(('\t', 2)),
            Some(same @ ('"' | '\\')) => Some((same, 2)),
            Some('u') => code(6),
            Some('U') => code(10),
            _ => None,
        };
        let (character, length) = found.ok_or_else(|| self.expected(r#"\n, \r, \t, \", \\ or \uNNNN"#))?;
        self.advance(length);
        Ok(character)
    }
}

/// HCL1 left a shell's `${NAME:-x}` and `${#NAME}` alone.
fn opens_value(text: &str) -> bool {
    let Some(inside) = text.strip_prefix("${") else {
        return false;
    };
    let after = inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let name = &inside[..inside.len() - after.len()];
    let is_capitals = name.contains(char::is_uppercase) && !name.contains(char::is_lowercase);
    !(after.starts_with([':', '#', '@', '^', ','])
        || after.starts_with("[@")
        || is_capitals && after.starts_with(['%', '/']))
}

/// HCL1 had no directives, so a log format's `%{Referer}` is text.
fn opens_directive(text: &str) -> bool {
    let Some(inside) = text.strip_prefix("%{") else {
        return false;
    };
    let word = inside
        .trim_start_matches(['~', ' '])
        .split(|c| !is_name_character(c))
        .next();
    matches!(word, Some("if" | "else" | "endif" | "for" | "endfor"))
}
