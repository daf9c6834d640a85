//! The grammar of expressions.

use serde_json::Value;

use super::parse::{Parser, is_name_character};
use super::syntax::{Expression, For, Form, Iteration, Step};
use crate::report::ConvertError;
use crate::value::numeric;

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 6] = [
    &["||"],
    &["&&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["+", "-"],
    &["*", "/", "%"],
];

struct Sequence {
    values: Vec<Expression>,
    /// `...` follows the last.
    spreads_last: bool,
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Result<Expression, ConvertError> {
        let condition = self.binary(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let then = self.nested(true, Self::expression)?;
        self.expect(":")?;
        let otherwise = self.nested(self.is_bracketed, Self::expression)?;
        Ok(Expression {
            line: condition.line,
            form: Form::Conditional(Box::new([condition, then, otherwise])),
        })
    }

    fn binary(&mut self, loosest: usize) -> Result<Expression, ConvertError> {
        let depth = self.depth;
        let mut left = self.operand()?;
        loop {
            let levels = OPERATORS.iter().enumerate().skip(loosest);
            let mut operators = levels.flat_map(|(level, operators)| operators.iter().map(move |one| (level, *one)));
            self.skip(self.is_bracketed);
            let Some((level, operator)) = operators.find(|(_, one)| self.rest.starts_with(one)) else {
                break;
            };
            self.advance(operator.len());
            // Each link of a chain makes the tree deeper.
            self.descend()?;
            let right = self.binary(level + 1)?;
            left = Expression {
                line: left.line,
                form: Form::Binary(operator, Box::new([left, right])),
            };
        }
        self.depth = depth;
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression, ConvertError> {
        self.skip(true);
        let line = self.line;
        let at = |form| Expression { line, form };
        let literal = |value: Value| at(Form::Literal(value));
        if self.eat("!") {
            let condition = self.nested(self.is_bracketed, Self::operand)?;
            let parts = [condition, literal(false.into()), literal(true.into())];
            return Ok(at(Form::Conditional(Box::new(parts))));
        } else if !starts_number(self.rest) && self.eat("-") {
            let right = self.nested(self.is_bracketed, Self::operand)?;
            return Ok(at(Form::Binary("-", Box::new([literal(0.into()), right]))));
        }
        let start = at(self.term()?);
        let mut steps = Vec::new();
        loop {
            steps.push(if self.rest.starts_with('[') && self.eat("[") {
                self.nested(true, |parser| {
                    let step = if parser.eat("*") {
                        Step::Splat
                    } else {
                        Step::Index(parser.expression()?)
                    };
                    parser.expect("]").map(|()| step)
                })?
            } else if !self.sees("...") && self.eat(".") {
                if self.eat("*") {
                    Step::Splat
                } else {
                    Step::Field(self.name()?)
                }
            } else if steps.is_empty() {
                return Ok(start);
            } else {
                return Ok(at(Form::Path(Box::new(start), steps)));
            });
        }
    }

    fn term(&mut self) -> Result<Form, ConvertError> {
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
            self.nested(true, |parser| {
                if parser.eat("for") {
                    parser.comprehension("]")
                } else {
                    Ok(Form::List(parser.sequence("]")?.values))
                }
            })
        } else if self.eat("{") {
            self.skip(true);
            if self.eat("for") {
                self.nested(true, |it| it.comprehension("}"))
            } else {
                self.nested(false, Self::object)
            }
        } else if starts_number(self.rest) {
            self.number().map(Form::Literal)
        } else {
            let name = self.name().map_err(|_| self.expected("a value"))?;
            Ok(match name.as_str() {
                "true" | "false" => Form::Literal((name == "true").into()),
                "null" => Form::Literal(Value::Null),
                _ if self.eat("(") => {
                    let Sequence {
                        values: arguments,
                        spreads_last,
                    } = self.nested(true, |parser| parser.sequence(")"))?;
                    Form::Call {
                        name,
                        arguments,
                        spreads_last,
                    }
                }
                _ => Form::Name(name),
            })
        }
    }

    /// A value has one form however it is written, so that `1.0` equals `1`.
    fn number(&mut self) -> Result<Value, ConvertError> {
        let mut previous = 'e';
        let end = self.rest.find(|c: char| {
            let is_sign = matches!((std::mem::replace(&mut previous, c), c), ('e' | 'E', '+' | '-'));
            !(is_sign || c.is_ascii_alphanumeric() || c == '.')
        });
        let written = self.advance(end.unwrap_or(self.rest.len()));
        let whole = written.parse::<i64>().ok().map(Value::from);
        whole
            .or_else(|| numeric(written.parse().ok()?).ok())
            .ok_or_else(|| ConvertError::at(self.line, format!("{written} is no number; quote it")))
    }

    fn sequence(&mut self, end: &str) -> Result<Sequence, ConvertError> {
        let mut values = Vec::new();
        let mut spreads_last = false;
        while !self.eat(end) {
            values.push(self.expression()?);
            spreads_last = end == ")" && self.eat("...");
            if !self.eat(",") && !self.sees(end) {
                return Err(self.expected(&format!("a comma or {end}")));
            }
        }
        Ok(Sequence { values, spreads_last })
    }

    fn object(&mut self) -> Result<Form, ConvertError> {
        let mut entries = Vec::new();
        loop {
            self.skip(true);
            if self.eat("}") {
                return Ok(Form::Object(entries));
            }
            let key = if self.rest.starts_with(is_name_character) {
                Expression {
                    line: self.line,
                    form: Form::Literal(self.key()?.into()),
                }
            } else {
                self.operand()?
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

    pub(super) fn iteration(&mut self) -> Result<Iteration, ConvertError> {
        let first = self.name()?;
        let (key, value) = if self.eat(",") {
            (first, self.name()?)
        } else {
            (String::new(), first)
        };
        self.expect("in")?;
        Ok(Iteration {
            key,
            value,
            collection: self.expression()?,
        })
    }

    fn comprehension(&mut self, end: &str) -> Result<Form, ConvertError> {
        let iteration = self.iteration()?;
        let mut key = None;
        self.expect(":")?;
        if end == "}" {
            key = Some(self.expression()?);
            self.expect("=>")?;
        }
        let value = self.expression()?;
        let condition = self.eat("if").then(|| self.expression()).transpose()?;
        self.expect(end).map(|()| {
            Form::For(Box::new(For {
                iteration,
                key,
                value,
                condition,
            }))
        })
    }
}

fn starts_number(text: &str) -> bool {
    text.strip_prefix('-')
        .unwrap_or(text)
        .starts_with(|c: char| c.is_ascii_digit())
}
