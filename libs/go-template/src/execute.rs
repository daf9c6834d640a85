//! Walks a tree.

use std::borrow::Cow;
use std::rc::Rc;

use crate::budget::{HEAVIEST_PRINTED, LONGEST_TEXT};
use crate::missing::{Missing, is_tolerant};
use crate::signature::Origin;
use crate::syntax::{Branch, Callee, Command, Node, Operand, Pipeline, Term};
use crate::value::OVERHEAD;
use crate::{Budget, Error, ErrorKind, Host, Map, Signature, Templates, Value, functions, print};

/// What nil prints as.
const NO_VALUE: &[u8] = b"<no value>";
/// What any step costs.
const STEP: usize = 32;
/// Blocks, parentheses and calls within one another. It fits a thread's default stack.
const DEEPEST: usize = 150;

struct Execution<'a> {
    templates: Cow<'a, Templates>,
    host: &'a mut dyn Host,
    output: Vec<u8>,
    variables: Vec<(Rc<str>, (Value, Origin))>,
    dot_origin: Origin,
    missing: Missing,
    source: Rc<str>,
    line: usize,
    budget: Budget,
    depth: usize,
}

#[derive(PartialEq)]
enum Flow {
    Onward,
    Break,
    Continue,
}

pub(crate) fn render(templates: &Templates, name: &str, data: &Value, host: &mut dyn Host) -> Result<Vec<u8>, Error> {
    let mut execution = Execution {
        templates: Cow::Borrowed(templates),
        host,
        output: Vec::new(),
        variables: Vec::new(),
        dot_origin: Origin::Computed,
        missing: Missing::default(),
        source: name.into(),
        line: 1,
        budget: Budget::default(),
        depth: 0,
    };
    execution.template(name, data)?;
    Ok(execution.output)
}

impl Execution<'_> {
    fn error(&self, message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Execution, &self.source, self.line, message)
    }

    fn spend(&mut self, cost: usize) -> Result<(), Error> {
        self.budget.spend(cost).map_err(|message| self.error(message))
    }

    fn weigh(&mut self, value: &Value) -> Result<(), Error> {
        value.weigh(&mut self.budget).map_err(|message| self.error(message))
    }

    fn descend(&mut self) -> Result<(), Error> {
        self.depth += 1;
        if self.depth > DEEPEST {
            Err(self.error("templates call one another too deeply"))
        } else {
            self.spend(STEP)
        }
    }

    fn emit(&mut self, bytes: &[u8]) -> Result<(), Error> {
        if self.output.len() + bytes.len() > LONGEST_TEXT {
            return Err(self.error(format!("the output is longer than {}Mi", LONGEST_TEXT >> 20)));
        }
        self.output.extend(bytes);
        self.spend(bytes.len())
    }

    fn template(&mut self, name: &str, data: &Value) -> Result<(), Error> {
        self.spend(name.len())?;
        let tree = self.templates.named.get(name).cloned().ok_or_else(|| Error {
            // The name may have been computed.
            kind: ErrorKind::Raised,
            ..self.error(format!("there is no template {name:?}"))
        })?;
        let variables = std::mem::replace(
            &mut self.variables,
            vec![("$".into(), (data.clone(), Origin::Computed))],
        );
        let caller = (
            std::mem::replace(&mut self.source, tree.source.clone()),
            self.line,
            variables,
        );
        let dot_origin = std::mem::replace(&mut self.dot_origin, Origin::Computed);
        let missing = std::mem::take(&mut self.missing);
        self.block(&tree.nodes, data)?;
        self.missing = missing;
        self.dot_origin = dot_origin;
        (self.source, self.line, self.variables) = caller;
        Ok(())
    }

    fn block(&mut self, nodes: &[Node], dot: &Value) -> Result<Flow, Error> {
        self.descend()?;
        let outer = self.variables.len();
        let mut flow = Flow::Onward;
        for node in nodes {
            let before = self.variables.len();
            match node {
                Node::Text(text) => self.emit(text.as_bytes())?,
                Node::Action(pipeline) => self.action(pipeline, dot)?,
                Node::Choice { branches, otherwise } => flow = self.choice(branches, otherwise, dot)?,
                Node::Range { over, body, otherwise } => flow = self.range(over, body, otherwise, dot)?,
                Node::Template { name, data } => {
                    self.pipeline(data, dot).and_then(|data| self.template(name, &data))?
                }
                Node::Break => flow = Flow::Break,
                Node::Continue => flow = Flow::Continue,
            }
            if matches!(node, Node::Choice { .. } | Node::Range { .. }) {
                self.variables.truncate(before);
            }
            if flow != Flow::Onward {
                break;
            }
        }
        self.variables.truncate(outer);
        self.depth -= 1;
        Ok(flow)
    }

    fn action(&mut self, pipeline: &Pipeline, dot: &Value) -> Result<(), Error> {
        match self.pipeline(pipeline, dot)? {
            _ if !pipeline.variables.is_empty() => Ok(()),
            Value::Nil if self.templates.is_strict => Err(self.error(self.missing.complaint())),
            Value::Nil => self.emit(NO_VALUE),
            Value::Bytes(bytes) => self.emit(&bytes),
            Value::Map(map) if map.go_type().methods.contains(&"String") => self.print(&map.get(Map::TEXT)),
            value => self.print(&value),
        }
    }

    fn print(&mut self, value: &Value) -> Result<(), Error> {
        self.weigh(value)?;
        self.emit(&print::plain(value).map_err(|message| self.error(message))?)
    }

    fn choice(&mut self, branches: &[Branch], otherwise: &[Node], dot: &Value) -> Result<Flow, Error> {
        for Branch {
            condition,
            moves_dot,
            body,
        } in branches
        {
            let value = self.pipeline(condition, dot)?;
            if value.is_true() {
                return self.block(body, if *moves_dot { &value } else { dot });
            }
        }
        self.block(otherwise, dot)
    }

    fn range(&mut self, over: &Pipeline, body: &[Node], otherwise: &[Node], dot: &Value) -> Result<Flow, Error> {
        let collection = self.pipeline(over, dot)?;
        let entries: Box<dyn Iterator<Item = (Value, Value)>> = match &collection {
            Value::List(list) => Box::new((0..).map(Value::Integer).zip(list.iter().cloned())),
            Value::Blob(bytes) => Box::new((0..).map(Value::Integer).zip(bytes.iter().copied().map(Value::Byte))),
            Value::Map(map) if collection.kind() == "map" => {
                self.spend(map.entries().keys().map(|key| key.len() + OVERHEAD).sum())?;
                Box::new(
                    map.entries()
                        .clone()
                        .into_iter()
                        .map(|(key, value)| (key.into(), value)),
                )
            }
            Value::Integer(count) if over.variables.len() < 2 => {
                Box::new((0..*count).map(|number| (Value::Nil, Value::Integer(number))))
            }
            Value::Int64(count) if over.variables.len() < 2 => {
                Box::new((0..*count).map(|number| (Value::Nil, Value::Int64(number))))
            }
            Value::Uint64(count) if over.variables.len() < 2 => {
                Box::new((0..*count).map(|number| (Value::Nil, Value::Uint64(number))))
            }
            Value::Byte(count) if over.variables.len() < 2 => {
                Box::new((0..*count).map(|number| (Value::Nil, Value::Byte(number))))
            }
            Value::Nil => Box::new(std::iter::empty()),
            other => return Err(self.error(format!("cannot range over {}", other.kind()))),
        };
        let mut is_empty = true;
        let outer = std::mem::replace(&mut self.dot_origin, Origin::Element);
        for (key, value) in entries {
            is_empty = false;
            for (name, value) in over.variables.iter().rev().zip([&value, &key]) {
                *self.variable(name)? = (value.clone(), Origin::Element);
            }
            if self.block(body, &value)? == Flow::Break {
                break;
            }
        }
        self.dot_origin = outer;
        if is_empty {
            self.block(otherwise, dot)
        } else {
            Ok(Flow::Onward)
        }
    }

    fn variable(&mut self, name: &str) -> Result<&mut (Value, Origin), Error> {
        // The name may be compared with each of the others, a step's worth of bytes at a time.
        self.spend(name.len() + self.variables.len() * (1 + name.len() / STEP))?;
        match self.variables.iter().rposition(|(known, _)| **known == *name) {
            Some(index) => Ok(&mut self.variables[index].1),
            None => Err(self.error(format!("the variable {name} is not defined"))),
        }
    }

    fn pipeline(&mut self, pipeline: &Pipeline, dot: &Value) -> Result<Value, Error> {
        self.line = pipeline.line;
        self.descend()?;
        let mut piped = None;
        for Command { head, arguments } in &pipeline.commands {
            if self.templates.signatures.is_some() && matches!(head.term, Term::Constant(Value::Nil)) {
                return Err(self.error("nil can only be an argument"));
            }
            piped = Some(self.operand(head, arguments, piped, dot)?.0);
        }
        let value = piped.unwrap_or_default();
        for name in &pipeline.variables {
            self.spend(name.len())?;
            if self.templates.is_strict {
                let missing = if value == Value::Nil {
                    self.missing.latest.clone()
                } else {
                    None
                };
                self.missing.variables.insert(name.clone(), missing);
            }
            if pipeline.assigns {
                *self.variable(name)? = (value.clone(), Origin::Computed);
            } else {
                self.variables.push((name.clone(), (value.clone(), Origin::Computed)));
            }
        }
        self.depth -= 1;
        Ok(value)
    }

    /// The arguments and what is piped in go to its last part, which must then be a function or a method.
    fn operand(
        &mut self,
        Operand { term, fields }: &Operand,
        arguments: &[Operand],
        piped: Option<Value>,
        dot: &Value,
    ) -> Result<(Value, Origin), Error> {
        self.spend(STEP + fields.iter().map(|field| STEP + field.len()).sum::<usize>())?;
        let (mut value, mut origin) = match term {
            Term::Function(name, callee) if fields.is_empty() => {
                return Ok((self.call(name, *callee, arguments, piped, dot)?, Origin::Computed));
            }
            Term::Function(name, callee) => (self.call(name, *callee, &[], None, dot)?, Origin::Computed),
            Term::Dot => (self.traced(dot.clone(), |_| None), self.dot_origin),
            Term::Constant(value) => (self.traced(value.clone(), |_| None), Origin::Constant),
            Term::Variable(name) => {
                let (value, origin) = self.variable(name)?.clone();
                (
                    self.traced(value, |missing| missing.variables.get(name)?.clone()),
                    origin,
                )
            }
            Term::Group(pipeline) => (self.pipeline(pipeline, dot)?, Origin::Computed),
        };
        // `(.a).b` is how Go's templates pass over an `.a` that is missing. In a chart, a variable does so too.
        let is_chart = self.templates.signatures.is_some();
        let passes_over = matches!(term, Term::Group(_)) || (is_chart && origin == Origin::Computed);
        if passes_over && value == Value::Nil && !fields.is_empty() {
            return Ok((Value::Nil, Origin::Computed));
        }
        for (index, field) in fields.iter().enumerate() {
            (value, origin) = match value.field(field).map_err(|message| self.error(message))? {
                Some(Value::Method(name)) if index + 1 == fields.len() => {
                    let arguments = [vec![value], self.arguments(name, arguments, piped, dot)?].concat();
                    return Ok((self.apply(name, Callee::Host, &arguments)?, Origin::Computed));
                }
                Some(Value::Method(name)) => (self.apply(name, Callee::Host, &[value])?, Origin::Computed),
                Some(found) => (self.traced(found, |_| None), Origin::Element),
                None => (
                    self.traced(Value::Nil, |_| Some(format!(".{field:.100}").into())),
                    Origin::Element,
                ),
            };
        }
        if arguments.is_empty() && piped.is_none() {
            Ok((value, origin))
        } else {
            Err(self.error("only a function takes arguments"))
        }
    }

    /// Notes what a nil stands for.
    fn traced(&mut self, value: Value, origin: impl FnOnce(&Missing) -> Option<Rc<str>>) -> Value {
        if self.templates.is_strict && value == Value::Nil {
            self.missing.latest = origin(&self.missing);
        }
        value
    }

    fn arguments(
        &mut self,
        function: &str,
        operands: &[Operand],
        piped: Option<Value>,
        dot: &Value,
    ) -> Result<Vec<Value>, Error> {
        let pass = |this: &Self, argument: (Value, Origin)| match argument.0 {
            Value::Nil if this.templates.is_strict && this.missing.latest.is_some() && !is_tolerant(function) => {
                Err(this.error(this.missing.complaint()))
            }
            _ => Ok(argument),
        };
        let piped = piped.map(|value| pass(self, (value, Origin::Computed))).transpose()?;
        let evaluate = |operand| {
            self.operand(operand, &[], None, dot)
                .and_then(|argument| pass(self, argument))
        };
        let arguments = operands
            .iter()
            .map(evaluate)
            .chain(piped.map(Ok))
            .collect::<Result<Vec<_>, _>>()?;
        match self.signature(function) {
            Some(signature) => signature
                .admit(arguments)
                .map_err(|fault| self.error(format!("{function}: {fault}"))),
            None => Ok(arguments.into_iter().map(|(value, _)| value).collect()),
        }
    }

    fn signature(&self, function: &str) -> Option<Signature> {
        self.templates.signatures?(function)
    }

    fn call(
        &mut self,
        name: &str,
        callee: Callee,
        operands: &[Operand],
        piped: Option<Value>,
        dot: &Value,
    ) -> Result<Value, Error> {
        if !matches!(callee, Callee::And | Callee::Or) {
            let key = if piped.is_none() { operands.last() } else { None };
            let arguments = self.arguments(name, operands, piped, dot)?;
            let mut value = self.apply(name, callee, &arguments)?;
            if self.templates.is_strict {
                self.missing.note(name, key, &arguments, &mut value);
            }
            return Ok(value);
        }
        let mut last = None;
        for operand in operands {
            let (value, _) = self.operand(operand, &[], None, dot)?;
            if value.is_true() == matches!(callee, Callee::Or) {
                return Ok(value);
            }
            last = Some(value);
        }
        piped
            .or(last)
            .ok_or_else(|| self.error(format!("{name}: needs an argument")))
    }

    fn apply(&mut self, name: &str, callee: Callee, arguments: &[Value]) -> Result<Value, Error> {
        let outcome = match (callee, arguments) {
            (Callee::Include, [Value::Text(name), data]) => return self.include(name, data),
            (Callee::Tpl, [Value::Text(text), data]) => return self.tpl(text, data),
            (Callee::Library(function), _) => {
                let before = self.budget.left();
                for value in functions::read_by(name, arguments) {
                    self.weigh(value)?;
                }
                if before - self.budget.left() > HEAVIEST_PRINTED && functions::makes_text(name) {
                    Err(format!(
                        "it takes too much work, with over {}Mi of arguments",
                        HEAVIEST_PRINTED >> 20
                    ))
                } else {
                    function(arguments)
                }
            }
            (Callee::Host, _) => self.host.call_within(name, arguments, &mut self.budget),
            _ => Err("takes a string and a value".into()),
        };
        let value = outcome.map_err(|message| match name {
            "fail" | "required" => Error {
                kind: ErrorKind::Raised,
                ..self.error(message)
            },
            _ => self.error(format!("{name}: {message}")),
        })?;
        if !functions::is_shallow(name) {
            self.weigh(&value)?;
        }
        Ok(self
            .signature(name)
            .map_or(std::convert::identity as fn(_) -> _, |signature| {
                signature.result
            })(value))
    }

    fn include(&mut self, name: &str, data: &Value) -> Result<Value, Error> {
        let outer = std::mem::take(&mut self.output);
        self.template(name, data)?;
        Ok(Value::bytes(&std::mem::replace(&mut self.output, outer)))
    }

    /// What the text defines lasts only while it runs.
    fn tpl(&mut self, text: &str, data: &Value) -> Result<Value, Error> {
        const NAME: &str = "<tpl>";
        self.spend(text.len().saturating_mul(OVERHEAD * 2))?;
        self.spend(self.templates.named.keys().map(|name| name.len() + OVERHEAD).sum())?;
        let source = self.source.clone();
        let line = self.line;
        let raised = |error: Error| Error::new(ErrorKind::Raised, &source, line, error.to_string());
        let mut extended = Templates::clone(&self.templates);
        extended.named.remove(NAME);
        extended.add(NAME, text).map_err(raised)?;
        let outer = std::mem::replace(&mut self.templates, Cow::Owned(extended));
        let value = self.include(NAME, data).map_err(raised)?;
        self.templates = outer;
        // A task's template has failed by now if it printed a missing value.
        if self.templates.is_strict {
            Ok(value)
        } else {
            Ok(without_missing(value.raw().unwrap_or_default()))
        }
    }
}

/// Helm erases the marks of missing values from what `tpl` gives, though not from what `include` does.
fn without_missing(mut rest: &[u8]) -> Value {
    let mut kept = Vec::with_capacity(rest.len());
    while let Some((first, others)) = rest.split_first() {
        rest = rest.strip_prefix(NO_VALUE).unwrap_or_else(|| {
            kept.push(*first);
            others
        });
    }
    Value::bytes(&kept)
}
