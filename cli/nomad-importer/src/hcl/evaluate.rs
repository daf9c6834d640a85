//! Expressions to values, within the report's budget.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::functions;
use super::syntax::{Expression, For, Form, Iteration, Part, Step};
use crate::Options;
use crate::report::{ConvertError, Report};
use crate::value::{flag, number, numeric, text, weight};

const DEEPEST: usize = 100;

pub(super) struct Evaluator<'a> {
    pub options: &'a Options<'a>,
    pub report: &'a Report,
    pub variables: BTreeMap<&'a str, Value>,
    pub locals: BTreeMap<&'a str, &'a Expression>,
    pub known_locals: BTreeMap<&'a str, Value>,
    /// The names of loops, innermost last.
    pub bound: Vec<(String, Value)>,
    pub depth: usize,
}

impl Evaluator<'_> {
    pub(super) fn evaluate(&mut self, expression: &Expression) -> Result<Value, ConvertError> {
        let line = expression.line;
        if self.depth >= DEEPEST {
            return Err(ConvertError::at(line, "this is nested too deeply, or refers to itself"));
        }
        self.depth += 1;
        let value = self.form(&expression.form, line);
        self.depth -= 1;
        // A failure costs too, since `try` may ask again and again.
        self.report.spend(
            line,
            value
                .as_ref()
                .map_or_else(|error| 256 + error.message.len(), |it| weight(it, 0)),
        )?;
        value
    }

    pub(super) fn text(&mut self, expression: &Expression) -> Result<String, ConvertError> {
        text(&self.evaluate(expression)?).map_err(|message| ConvertError::at(expression.line, message))
    }

    fn is_true(&mut self, expression: &Expression) -> Result<bool, ConvertError> {
        flag(&self.evaluate(expression)?).map_err(|message| ConvertError::at(expression.line, message))
    }

    fn form(&mut self, form: &Form, line: usize) -> Result<Value, ConvertError> {
        match form {
            Form::Literal(value) => Ok(value.clone()),
            Form::Text(parts) => match &parts[..] {
                [Part::Value(only)] => self.evaluate(only),
                _ => self.join(parts, line).map(Value::from),
            },
            Form::Name(name) => self.named(name, &[], line),
            Form::Path(start, steps) => match &start.form {
                Form::Name(name) => self.named(name, steps, line),
                _ => self.evaluate(start).and_then(|value| self.follow(value, steps, line)),
            },
            Form::List(values) => values.iter().map(|value| self.evaluate(value)).collect(),
            Form::Object(entries) => entries
                .iter()
                .map(|(key, it)| Ok((self.text(key)?, self.evaluate(it)?)))
                .collect(),
            Form::Call {
                name,
                arguments,
                spreads_last,
            } => self.call(name, arguments, *spreads_last, line),
            Form::Binary(operator, operands) => {
                let left = self.evaluate(&operands[0])?;
                let right = self.evaluate(&operands[1])?;
                operate(operator, &left, &right).map_err(|message| ConvertError::at(line, message))
            }
            Form::Conditional(parts) => {
                let chosen = if self.is_true(&parts[0])? { 1 } else { 2 };
                self.evaluate(&parts[chosen])
            }
            Form::For(comprehension) => self.comprehend(comprehension),
        }
    }

    fn named(&mut self, name: &str, steps: &[Step], line: usize) -> Result<Value, ConvertError> {
        // Finding a name costs by its length, however little its value weighs.
        let field_length = if let [Step::Field(field), ..] = steps {
            field.len()
        } else {
            0
        };
        self.report.spend(line, name.len() + field_length)?;
        let (value, steps) = match (self.bound.iter().rfind(|(bound, _)| bound == name), name, steps) {
            (Some((_, value)), ..) => (value.clone(), steps),
            (_, "var", [Step::Field(field), rest @ ..]) => {
                let missing = || {
                    ConvertError::at(
                        line,
                        format!("var.{field} has no value; give it with --var {field}=VALUE"),
                    )
                };
                (self.variables.get(&**field).ok_or_else(missing)?.clone(), rest)
            }
            (_, "local", [Step::Field(field), rest @ ..]) => (self.local(field, line)?, rest),
            // Any other name is for the node to fill in.
            _ => {
                let mut path = name.to_owned();
                for step in steps {
                    path += &match step {
                        Step::Field(field) => format!(".{field}"),
                        Step::Index(index) => format!(".{}", self.text(index)?),
                        Step::Splat => "[*]".into(),
                    };
                }
                return Ok(format!("${{{path}}}").into());
            }
        };
        self.report.spend(line, weight(&value, 0))?;
        self.follow(value, steps, line)
    }

    fn local(&mut self, name: &str, line: usize) -> Result<Value, ConvertError> {
        if let Some(value) = self.known_locals.get(name) {
            return Ok(value.clone());
        }
        let missing = || ConvertError::at(line, format!("local.{name} is not defined"));
        let (&name, &expression) = self.locals.get_key_value(name).ok_or_else(missing)?;
        let bound = std::mem::take(&mut self.bound);
        let value = self.evaluate(expression);
        self.bound = bound;
        Ok(self.known_locals.entry(name).or_insert(value?).clone())
    }

    fn follow(&mut self, mut value: Value, steps: &[Step], line: usize) -> Result<Value, ConvertError> {
        for (index, step) in steps.iter().enumerate() {
            self.report.spend(line, 32)?;
            let key = match (step, &mut value) {
                (Step::Field(field), _) => field.clone(),
                (Step::Index(key), _) => self.text(key)?,
                (Step::Splat, Value::Array(items)) => {
                    return items
                        .drain(..)
                        .map(|item| self.follow(item, &steps[index + 1..], line))
                        .collect();
                }
                (Step::Splat, _) => return Err(ConvertError::at(line, "[*] needs a list")),
            };
            let found = match &mut value {
                Value::Array(items) => key.parse().ok().and_then(|index: usize| items.get_mut(index)),
                other => other.get_mut(&key),
            };
            value = found
                .ok_or_else(|| ConvertError::at(line, format!("this value has no {key:?}")))?
                .take();
        }
        Ok(value)
    }

    fn join(&mut self, parts: &[Part], line: usize) -> Result<String, ConvertError> {
        let mut joined = String::new();
        for part in parts {
            match part {
                Part::Literal(text) => joined += self.report.spend(line, text.len()).map(|()| text)?,
                Part::Value(value) => joined += &self.text(value)?,
                Part::If(condition, then, otherwise) => {
                    let chosen = if self.is_true(condition)? { then } else { otherwise };
                    joined += &self.deeper(|evaluator| evaluator.join(chosen, line))?;
                }
                Part::For(iteration, body) => self.iterate(iteration, &mut |evaluator| {
                    evaluator
                        .deeper(|evaluator| evaluator.join(body, line))
                        .map(|text| joined += &text)
                })?,
            }
        }
        Ok(joined)
    }

    fn deeper<T>(&mut self, act: impl FnOnce(&mut Self) -> T) -> T {
        self.depth += 1;
        let outcome = act(self);
        self.depth -= 1;
        outcome
    }

    /// The keys and values of a list or a map.
    pub(super) fn entries(&mut self, collection: &Expression) -> Result<Vec<(Value, Value)>, ConvertError> {
        match self.evaluate(collection)? {
            Value::Array(items) => Ok((0..).map(|index: u64| index.into()).zip(items).collect()),
            Value::Object(map) => Ok(map.into_iter().map(|(key, value)| (key.into(), value)).collect()),
            _ => Err(ConvertError::at(collection.line, "a loop needs a list or a map")),
        }
    }

    fn iterate(
        &mut self,
        over: &Iteration,
        body: &mut dyn FnMut(&mut Self) -> Result<(), ConvertError>,
    ) -> Result<(), ConvertError> {
        for (key, value) in self.entries(&over.collection)? {
            self.report
                .spend(over.collection.line, over.key.len() + over.value.len())?;
            self.bound
                .extend([(over.key.clone(), key), (over.value.clone(), value)]);
            let outcome = body(self);
            self.bound.truncate(self.bound.len() - 2);
            outcome?;
        }
        Ok(())
    }

    fn comprehend(
        &mut self,
        For {
            iteration,
            key,
            value,
            condition,
        }: &For,
    ) -> Result<Value, ConvertError> {
        let mut list = Vec::new();
        let mut map = Map::new();
        self.iterate(iteration, &mut |evaluator| {
            if condition
                .as_ref()
                .map_or(Ok(true), |condition| evaluator.is_true(condition))?
            {
                match key {
                    Some(key) => drop(map.insert(evaluator.text(key)?, evaluator.evaluate(value)?)),
                    None => list.push(evaluator.evaluate(value)?),
                }
            }
            Ok(())
        })?;
        Ok(if key.is_some() { map.into() } else { list.into() })
    }

    fn call(
        &mut self,
        name: &str,
        arguments: &[Expression],
        spreads_last: bool,
        line: usize,
    ) -> Result<Value, ConvertError> {
        let mut values = arguments.iter().map(|argument| self.evaluate(argument));
        let mut values: Vec<_> = match name {
            "try" => {
                return values
                    .find_map(Result::ok)
                    .ok_or_else(|| ConvertError::at(line, "try: every argument failed"));
            }
            "can" => return Ok(values.all(|value| value.is_ok()).into()),
            _ => values.collect::<Result<_, _>>()?,
        };
        if let Some(Value::Array(last)) = values.pop_if(|last| spreads_last && last.is_array()) {
            values.extend(last);
        }
        if name == "uuidv4" {
            self.report.note(
                line,
                "uuidv4() gives a fixed value here; to restart a job use `orchctl restart`",
            );
        }
        self.report.spend(line, functions::surcharge(name, &values))?;
        functions::call(name, &values, self.options)
            .map_err(|message| ConvertError::at(line, format!("{name}: {message}")))
    }
}

fn operate(operator: &str, left: &Value, right: &Value) -> Result<Value, String> {
    let numbers = || Ok::<_, String>((number(left)?, number(right)?));
    Ok(match operator {
        "==" => (left == right).into(),
        "!=" => (left != right).into(),
        "&&" => (flag(left)? && flag(right)?).into(),
        "||" => (flag(left)? || flag(right)?).into(),
        "<" => numbers().map(|(left, right)| left < right)?.into(),
        "<=" => numbers().map(|(left, right)| left <= right)?.into(),
        ">" => numbers().map(|(left, right)| left > right)?.into(),
        ">=" => numbers().map(|(left, right)| left >= right)?.into(),
        "+" => numeric(number(left)? + number(right)?)?,
        "-" => numeric(number(left)? - number(right)?)?,
        "*" => numeric(number(left)? * number(right)?)?,
        "/" => numeric(number(left)? / number(right)?)?,
        _ => numeric(number(left)? % number(right)?)?,
    })
}
