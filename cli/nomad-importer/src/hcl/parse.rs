//! Text to syntax, in one pass that never goes back.

use super::syntax::{Expression, Item};
use crate::report::ConvertError;

const DEEPEST: usize = 64;

pub(super) struct Parser<'a> {
    pub rest: &'a str,
    pub line: usize,
    pub depth: usize,
    /// Within brackets, the end of a line ends nothing.
    pub is_bracketed: bool,
    pub is_json: bool,
}

pub(super) fn items(text: &str) -> Result<Vec<Item>, ConvertError> {
    // A comment would run to the end of the file.
    if text.trim_end().contains('\r') && !text.contains('\n') {
        return Err(ConvertError::at(
            1,
            "lines end in carriage returns alone; save the file with LF",
        ));
    }
    let mut parser = Parser::new(text);
    let items = parser.items()?;
    parser.end().map(|()| items)
}

pub(super) fn expression(text: &str) -> Result<Expression, ConvertError> {
    Parser::new(text).whole_expression()
}

/// Unlike serde_json's, the result knows its lines.
pub(crate) fn json(text: &str) -> Result<Expression, ConvertError> {
    Parser {
        is_json: true,
        ..Parser::new(text)
    }
    .whole_expression()
}

pub(super) fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-')
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            rest: text,
            line: 1,
            depth: 0,
            is_bracketed: false,
            is_json: false,
        }
    }

    fn whole_expression(mut self) -> Result<Expression, ConvertError> {
        let expression = self.nested(true, Self::expression)?;
        self.end().map(|()| expression)
    }

    fn end(&mut self) -> Result<(), ConvertError> {
        self.skip(true);
        if self.rest.is_empty() {
            Ok(())
        } else {
            Err(self.expected("the end"))
        }
    }

    pub(super) fn advance(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    pub(super) fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        self.advance(self.rest.find(|c| !is_wanted(c)).unwrap_or(self.rest.len()))
    }

    /// Passes spaces and comments.
    pub(super) fn skip(&mut self, lines_too: bool) {
        loop {
            self.take_while(|c| c.is_whitespace() && (lines_too || c != '\n'));
            if self.rest.starts_with('#') || self.rest.starts_with("//") {
                self.take_while(|c| c != '\n');
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                self.advance(comment.find("*/").map_or(self.rest.len(), |end| end + 4));
            } else {
                return;
            }
        }
    }

    pub(super) fn sees(&mut self, token: &str) -> bool {
        self.skip(self.is_bracketed);
        let is_word = token.starts_with(char::is_alphabetic);
        self.rest
            .strip_prefix(token)
            .is_some_and(|after| !(is_word && after.starts_with(is_name_character)))
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        self.sees(token) && !self.advance(token.len()).is_empty()
    }

    pub(super) fn expect(&mut self, token: &str) -> Result<(), ConvertError> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.expected(token))
        }
    }

    pub(super) fn expected(&self, what: &str) -> ConvertError {
        let found: String = self.rest.chars().take_while(|c| *c != '\n').take(20).collect();
        let found = match (self.rest.is_empty(), found.is_empty()) {
            (true, _) => "the end of the file".into(),
            (_, true) => "the end of the line".into(),
            _ => format!("{found:?}"),
        };
        ConvertError::at(self.line, format!("expected {what}, but found {found}"))
    }

    pub(super) fn descend(&mut self) -> Result<(), ConvertError> {
        self.depth += 1;
        if self.depth > DEEPEST {
            Err(ConvertError::at(
                self.line,
                format!("nested deeper than {DEEPEST} levels"),
            ))
        } else {
            Ok(())
        }
    }

    pub(super) fn nested<T>(
        &mut self,
        is_bracketed: bool,
        parse: impl FnOnce(&mut Self) -> Result<T, ConvertError>,
    ) -> Result<T, ConvertError> {
        let before = (self.depth, self.is_bracketed);
        self.descend()?;
        self.is_bracketed = is_bracketed;
        let parsed = parse(self);
        (self.depth, self.is_bracketed) = before;
        parsed
    }

    pub(super) fn name(&mut self) -> Result<String, ConvertError> {
        self.skip(self.is_bracketed);
        let name = self.take_while(is_name_character);
        if name.is_empty() {
            Err(self.expected("a name"))
        } else {
            Ok(name.into())
        }
    }

    /// HCL1 allows quotes and dots in a key.
    pub(super) fn key(&mut self) -> Result<String, ConvertError> {
        if self.sees("\"") {
            return self.plain_string();
        }
        let key = self.take_while(|c| is_name_character(c) || c == '.');
        if key.is_empty() {
            Err(self.expected("a name"))
        } else {
            Ok(key.into())
        }
    }

    fn items(&mut self) -> Result<Vec<Item>, ConvertError> {
        let mut items = Vec::new();
        loop {
            self.skip(true);
            if self.rest.is_empty() || self.sees("}") {
                return Ok(items);
            }
            let line = self.line;
            let name = self.key()?;
            if self.eat("=") {
                items.push(Item::Attribute {
                    name,
                    value: self.expression()?,
                });
            } else {
                let mut labels = Vec::new();
                while !self.nested(!labels.is_empty(), |parser| Ok(parser.eat("{")))? {
                    labels.push(self.key().map_err(|_| self.expected("= or {"))?);
                }
                items.push(Item::Block {
                    name,
                    labels,
                    line,
                    items: self.nested(false, Self::items)?,
                });
                self.expect("}")?;
            }
            self.eat(",");
        }
    }
}
