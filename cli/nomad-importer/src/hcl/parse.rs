//! Text to syntax, in one pass that never goes back.

use serde_json::Value;

use super::syntax::{Expression, For, Form, Item, Iteration, Step};
use crate::report::Fault;

const DEEPEST: usize = 64;

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 6] =
    [&["||"], &["&&"], &["==", "!="], &["<=", ">=", "<", ">"], &["+", "-"], &["*", "/", "%"]];

pub(super) struct Parser<'a> {
    pub rest: &'a str,
    pub line: usize,
    depth: usize,
    /// Within brackets, the end of a line ends nothing.
    is_bracketed: bool,
    pub is_json: bool,
}

pub(super) fn items(text: &str) -> Result<Vec<Item>, Fault> {
    // A comment would run to the end of the file.
    if text.trim_end().contains('\r') && !text.contains('\n') {
        return Err(Fault::at(1, "lines end in carriage returns alone; save the file with LF"));
    }
    let mut parser = Parser::new(text);
    let items = parser.items()?;
    parser.end().map(|()| items)
}

pub(super) fn expression(text: &str) -> Result<Expression, Fault> {
    Parser::new(text).whole_expression()
}

/// Unlike serde_json's, the result knows its lines.
pub(crate) fn json(text: &str) -> Result<Expression, Fault> {
    Parser { is_json: true, ..Parser::new(text) }.whole_expression()
}

pub(super) fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-')
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1, depth: 0, is_bracketed: false, is_json: false }
    }

    fn whole_expression(mut self) -> Result<Expression, Fault> {
        let expression = self.nested(true, Self::expression)?;
        self.end().map(|()| expression)
    }

    fn end(&mut self) -> Result<(), Fault> {
        self.skip(true);
        if self.rest.is_empty() { Ok(()) } else { Err(self.expected("the end")) }
    }

    pub(super) fn advance(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    pub(super) fn take_while(&mut self, holds: impl Fn(char) -> bool) -> &'a str {
        self.advance(self.rest.find(|c| !holds(c)).unwrap_or(self.rest.len()))
    }

    /// Passes spaces and comments.
    fn skip(&mut self, lines_too: bool) {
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

    fn sees(&mut self, token: &str) -> bool {
        self.skip(self.is_bracketed);
        let is_word = token.starts_with(char::is_alphabetic);
        self.rest.strip_prefix(token).is_some_and(|after| !(is_word && after.starts_with(is_name_character)))
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        self.sees(token) && !self.advance(token.len()).is_empty()
    }

    pub(super) fn expect(&mut self, token: &str) -> Result<(), Fault> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(token)) }
    }

    pub(super) fn expected(&self, what: &str) -> Fault {
        let found: String = self.rest.chars().take_while(|c| *c != '\n').take(20).collect();
        let found = match (self.rest.is_empty(), found.is_empty()) {
            (true, _) => "the end of the file".into(),
            (_, true) => "the end of the line".into(),
            _ => format!("{found:?}"),
        };
        Fault::at(self.line, format!("expected {what}, but found {found}"))
    }

    fn descend(&mut self) -> Result<(), Fault> {
        self.depth += 1;
        if self.depth > DEEPEST {
            Err(Fault::at(self.line, format!("nested deeper than {DEEPEST} levels")))
        } else {
            Ok(())
        }
    }

    pub(super) fn nested<T>(
        &mut self,
        is_bracketed: bool,
        parse: impl FnOnce(&mut Self) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let before = (self.depth, self.is_bracketed);
        self.descend()?;
        self.is_bracketed = is_bracketed;
        let parsed = parse(self);
        (self.depth, self.is_bracketed) = before;
        parsed
    }

    fn name(&mut self) -> Result<String, Fault> {
        self.skip(self.is_bracketed);
        let name = self.take_while(is_name_character);
        if name.is_empty() { Err(self.expected("a name")) } else { Ok(name.into()) }
    }

    /// HCL1 allows quotes and dots in a key.
    fn key(&mut self) -> Result<String, Fault> {
        if self.sees("\"") {
            return self.plain_string();
        }
        let key = self.take_while(|c| is_name_character(c) || c == '.');
        if key.is_empty() { Err(self.expected("a name")) } else { Ok(key.into()) }
    }

    fn items(&mut self) -> Result<Vec<Item>, Fault> {
        let mut items = Vec::new();
        loop {
            self.skip(true);
            if self.rest.is_empty() || self.sees("}") {
                return Ok(items);
            }
            let (line, name) = (self.line, self.key()?);
            if self.eat("=") {
                items.push(Item::Attribute { name, value: self.expression()? });
            } else {
                let mut labels = Vec::new();
                while !self.nested(!labels.is_empty(), |parser| Ok(parser.eat("{")))? {
                    labels.push(self.key().map_err(|_| self.expected("= or {"))?);
                }
                items.push(Item::Block { name, labels, line, items: self.nested(false, Self::items)? });
                self.expect("}")?;
            }
            self.eat(",");
        }
    }

    pub(super) fn expression(&mut self) -> Result<Expression, Fault> {
        let condition = self.binary(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let then = self.nested(true, Self::expression)?;
        self.expect(":")?;
        let otherwise = self.nested(self.is_bracketed, Self::expression)?;
        Ok(Expression { line: condition.line, form: Form::Conditional(Box::new([condition, then, otherwise])) })
    }

    fn binary(&mut self, loosest: usize) -> Result<Expression, Fault> {
        let (depth, mut left) = (self.depth, self.operand()?);
        loop {
            let levels = OPERATORS.iter().enumerate().skip(loosest);
            let mut operators = levels.flat_map(|(level, operators)| operators.iter().map(move |one| (level, *one)));
            self.skip(self.is_bracketed);
            let Some((level, operator)) = operators.find(|(_, one)| self.rest.starts_with(one)) else { break };
            self.advance(operator.len());
            // Each link of a chain makes the tree deeper.
            self.descend()?;
            let right = self.binary(level + 1)?;
            left = Expression { line: left.line, form: Form::Binary(operator, Box::new([left, right])) };
        }
        self.depth = depth;
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression, Fault> {
        self.skip(true);
        let line = self.line;
        for (sign, operator, left) in [("-", "-", Value::from(0)), ("!", "!=", Value::from(true))] {
            if self.eat(sign) {
                let right = self.nested(self.is_bracketed, Self::operand)?;
                let left = Expression { line, form: Form::Literal(left) };
                return Ok(Expression { line, form: Form::Binary(operator, Box::new([left, right])) });
            }
        }
        let (start, mut steps) = (Expression { line, form: self.term()? }, Vec::new());
        loop {
            steps.push(if self.rest.starts_with('[') && self.eat("[") {
                self.nested(true, |parser| {
                    let step = if parser.eat("*") { Step::Splat } else { Step::Index(parser.expression()?) };
                    parser.expect("]").map(|()| step)
                })?
            } else if !self.sees("...") && self.eat(".") {
                if self.eat("*") { Step::Splat } else { Step::Field(self.name()?) }
            } else if steps.is_empty() {
                return Ok(start);
            } else {
                return Ok(Expression { line, form: Form::Path(Box::new(start), steps) });
            });
        }
    }

    fn term(&mut self) -> Result<Form, Fault> {
        if self.sees("\"") {
            self.quoted()
        } else if self.eat("<<") {
            self.heredoc()
        } else if self.eat("(") {
            // As a path, so that it does not pass for a bare key.
            self.nested(true, |parser| {
                let inner = parser.expression()?;
                parser.expect(")").map(|()| Form::Path(Box::new(inner), Vec::new()))
            })
        } else if self.eat("[") {
            self.nested(true, |parser| match parser.eat("for") {
                true => parser.comprehension("]"),
                false => Ok(Form::List(parser.sequence("]")?.0)),
            })
        } else if self.eat("{") {
            self.skip(true);
            if self.eat("for") {
                self.nested(true, |it| it.comprehension("}"))
            } else {
                self.nested(false, Self::object)
            }
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            let digits = self.take_while(|c| c.is_ascii_alphanumeric() || c == '.');
            let number = digits.parse::<i64>().map(Value::from).or(digits.parse::<f64>().map(Value::from));
            number.map(Form::Literal).map_err(|_| Fault::at(self.line, format!("{digits} is no number; quote it")))
        } else {
            let name = self.name().map_err(|_| self.expected("a value"))?;
            Ok(match name.as_str() {
                "true" | "false" => Form::Literal((name == "true").into()),
                "null" => Form::Literal(Value::Null),
                _ if self.eat("(") => {
                    let (arguments, spreads_last) = self.nested(true, |parser| parser.sequence(")"))?;
                    Form::Call { name, arguments, spreads_last }
                }
                _ => Form::Name(name),
            })
        }
    }

    /// Also says whether `...` follows the last.
    fn sequence(&mut self, end: &str) -> Result<(Vec<Expression>, bool), Fault> {
        let (mut values, mut spreads_last) = (Vec::new(), false);
        while !self.eat(end) {
            values.push(self.expression()?);
            spreads_last = end == ")" && self.eat("...");
            if !self.eat(",") && !self.sees(end) {
                return Err(self.expected(&format!("a comma or {end}")));
            }
        }
        Ok((values, spreads_last))
    }

    fn object(&mut self) -> Result<Form, Fault> {
        let mut entries = Vec::new();
        loop {
            self.skip(true);
            if self.eat("}") {
                return Ok(Form::Object(entries));
            }
            let key = match self.rest.starts_with(is_name_character) {
                true => Expression { line: self.line, form: Form::Literal(self.key()?.into()) },
                false => self.operand()?,
            };
            // HCL1 allows a block within an object.
            if !self.nested(true, |parser| Ok(parser.eat(":") || parser.sees("{")))? {
                self.expect("=")?;
            }
            entries.push((key, self.expression()?));
            self.skip(true);
            self.eat(",");
        }
    }

    pub(super) fn iteration(&mut self) -> Result<Iteration, Fault> {
        let first = self.name()?;
        let (key, value) = if self.eat(",") { (first, self.name()?) } else { (String::new(), first) };
        self.expect("in")?;
        Ok(Iteration { key, value, collection: self.expression()? })
    }

    fn comprehension(&mut self, end: &str) -> Result<Form, Fault> {
        let (iteration, mut key) = (self.iteration()?, None);
        self.expect(":")?;
        if end == "}" {
            key = Some(self.expression()?);
            self.expect("=>")?;
        }
        let value = self.expression()?;
        let condition = self.eat("if").then(|| self.expression()).transpose()?;
        self.expect(end).map(|()| Form::For(Box::new(For { iteration, key, value, condition })))
    }
}
