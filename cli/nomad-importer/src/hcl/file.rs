//! A file's variables, locals and `dynamic` blocks, worked out into plain jobs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::evaluate::Evaluator;
use super::parse;
use super::syntax::{Expression, Form, Item};
use crate::Options;
use crate::block::Node;
use crate::report::{ConvertError, Report};

struct Variable<'a> {
    name: &'a String,
    line: usize,
    default: Option<&'a Expression>,
    r#type: Option<&'a Expression>,
}

struct JobBlock<'a> {
    label: &'a str,
    line: usize,
    items: &'a [Item],
}

pub(crate) fn jobs(text: &str, options: &Options, report: &Report) -> Result<Vec<Node>, ConvertError> {
    let items = parse::items(text)?;
    let mut evaluator = Evaluator {
        options,
        report,
        variables: Default::default(),
        locals: Default::default(),
        known_locals: Default::default(),
        bound: Vec::new(),
        depth: 0,
    };
    let mut from_files = BTreeMap::new();
    for (file, text) in options.variable_files {
        let values = evaluator.variable_file(text);
        from_files.extend(values.map_err(|error| ConvertError {
            file: Some(file.clone()),
            ..error
        })?);
    }
    let mut declared = Vec::new();
    let mut jobs = Vec::new();
    for item in &items {
        match item {
            Item::Block {
                name,
                labels,
                line,
                items,
            } => match (name.as_str(), &labels[..]) {
                ("variable", [name]) => declared.push(Variable {
                    name,
                    line: *line,
                    default: attribute(items, "default"),
                    r#type: attribute(items, "type"),
                }),
                ("variables", []) => declared.extend(attributes(items).map(|(name, it)| Variable {
                    name,
                    line: it.line,
                    default: Some(it),
                    r#type: None,
                })),
                ("locals", []) => evaluator
                    .locals
                    .extend(attributes(items).map(|(name, it)| (name.as_str(), it))),
                ("job", [label]) => jobs.push(JobBlock {
                    label,
                    line: *line,
                    items,
                }),
                _ => {
                    return Err(ConvertError::at(
                        *line,
                        format!("expected job \"NAME\", variable or locals, not {name}"),
                    ));
                }
            },
            Item::Attribute { name, value } => {
                return Err(ConvertError::at(value.line, format!("{name} is outside a job")));
            }
        }
    }
    for Variable {
        name,
        line,
        default,
        r#type,
    } in declared
    {
        let default = default.map(|default| evaluator.evaluate(default)).transpose()?;
        let is_structured = match r#type {
            Some(r#type) => !matches!(&r#type.form, Form::Name(name) if name == "string" || name == "any"),
            None => default
                .as_ref()
                .is_some_and(|default| !default.is_string() && !default.is_null()),
        };
        let mut given = |pairs: &[(String, String)]| {
            let (_, text) = pairs.iter().rfind(|(key, _)| key == name)?;
            Some(if is_structured {
                parse::expression(text).and_then(|value| evaluator.evaluate(&value))
            } else {
                Ok(text.as_str().into())
            })
        };
        let value = given(options.variables)
            .or_else(|| from_files.remove(name).map(Ok))
            .or_else(|| given(options.environment));
        let value = value
            .transpose()
            .map_err(|it| ConvertError::at(line, format!("the value for {name}: {}", it.message)))?;
        evaluator
            .variables
            .extend(value.or(default).map(|value| (name.as_str(), typed(value, r#type))));
    }
    for (name, _) in options
        .variables
        .iter()
        .filter(|(name, _)| !evaluator.variables.contains_key(name.as_str()))
    {
        report.note(1, format!("--var {name} is not a variable of this file"));
    }
    jobs.into_iter()
        .map(|job| evaluator.node(job.label.into(), job.line, job.items))
        .collect()
}

/// Matters to `==`, for which `"1"` is not `1`.
fn typed(value: Value, r#type: Option<&Expression>) -> Value {
    let converted = match r#type.map(|r#type| &r#type.form) {
        Some(Form::Name(name)) if name == "string" => crate::value::text(&value).map(Value::from),
        Some(Form::Name(name)) if name == "bool" => crate::value::flag(&value).map(Value::from),
        Some(Form::Name(name)) if name == "number" => crate::value::number(&value).and_then(crate::value::numeric),
        _ => return value,
    };
    converted.unwrap_or(value)
}

fn attributes(items: &[Item]) -> impl Iterator<Item = (&String, &Expression)> {
    items.iter().filter_map(|item| {
        if let Item::Attribute { name, value } = item {
            Some((name, value))
        } else {
            None
        }
    })
}

fn attribute<'a>(items: &'a [Item], wanted: &str) -> Option<&'a Expression> {
    attributes(items)
        .find(|(name, _)| *name == wanted)
        .map(|(_, value)| value)
}

impl Evaluator<'_> {
    fn variable_file(&mut self, text: &str) -> Result<Vec<(String, Value)>, ConvertError> {
        if text.trim_start().starts_with('{') {
            let entries = self.entries(&parse::json(text)?)?.into_iter();
            return Ok(entries
                .map(|(name, value)| (name.as_str().unwrap_or_default().into(), value))
                .collect());
        }
        attributes(&parse::items(text)?)
            .map(|(name, value)| Ok((name.clone(), self.evaluate(value)?)))
            .collect()
    }

    fn node(&mut self, label: String, line: usize, items: &[Item]) -> Result<Node, ConvertError> {
        self.report.spend(line, 256 + label.len())?;
        let mut node = Node {
            label,
            line,
            ..Node::default()
        };
        for item in items {
            let (Item::Attribute { name, .. } | Item::Block { name, .. }) = item;
            self.report.spend(line, 64 + name.len())?;
            match item {
                Item::Attribute { value, .. } => node.add(name, value.line, self.evaluate(value)?),
                Item::Block {
                    labels, line, items, ..
                } if name == "dynamic" => {
                    self.expand(&labels.concat(), *line, items, &mut node)?;
                }
                Item::Block {
                    labels, line, items, ..
                } => node.nest(name, self.node(labels.concat(), *line, items)?),
            }
        }
        Ok(node)
    }

    fn expand(&mut self, name: &str, line: usize, items: &[Item], parent: &mut Node) -> Result<(), ConvertError> {
        let content = items.iter().find_map(|item| match item {
            Item::Block { name, items, .. } if name == "content" => Some(items),
            _ => None,
        });
        let (Some(collection), Some(content)) = (attribute(items, "for_each"), content) else {
            return Err(ConvertError::at(line, "a dynamic block needs for_each and content"));
        };
        let iterator = match attribute(items, "iterator").map(|iterator| &iterator.form) {
            Some(Form::Name(iterator)) => iterator,
            _ => name,
        };
        let labels = attribute(items, "labels");
        self.report.spend(line, 32 * items.len())?;
        for (key, value) in self.entries(collection)? {
            self.report.spend(line, name.len() + iterator.len())?;
            self.bound.push((iterator.into(), json!({"key": key, "value": value})));
            let labels = labels
                .map(|labels| self.evaluate(labels))
                .transpose()?
                .unwrap_or_default();
            parent.nest(
                name,
                self.node(crate::value::text(&labels[0]).unwrap_or_default(), line, content)?,
            );
            self.bound.pop();
        }
        Ok(())
    }
}
