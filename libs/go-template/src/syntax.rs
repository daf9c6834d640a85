//! A parsed template.

use std::rc::Rc;

use crate::Value;
use crate::arguments::Function;

pub(crate) struct Tree {
    /// The name of the text that it came from.
    pub source: Rc<str>,
    pub nodes: Vec<Node>,
}

pub(crate) enum Node {
    Text(String),
    Action(Pipeline),
    /// `if` or `with`, and their `else if` and `else with`.
    Choice {
        branches: Vec<Branch>,
        otherwise: Vec<Node>,
    },
    Range {
        over: Pipeline,
        body: Vec<Node>,
        otherwise: Vec<Node>,
    },
    Template {
        name: String,
        data: Pipeline,
    },
    Break,
    Continue,
}

pub(crate) struct Branch {
    pub condition: Pipeline,
    pub moves_dot: bool,
    pub body: Vec<Node>,
}

pub(crate) struct Pipeline {
    pub line: usize,
    pub variables: Vec<Rc<str>>,
    /// `=` and not `:=`.
    pub assigns: bool,
    pub commands: Vec<Command>,
}

pub(crate) struct Command {
    pub head: Operand,
    pub arguments: Vec<Operand>,
}

/// A term and the fields after it.
pub(crate) struct Operand {
    pub term: Term,
    pub fields: Vec<String>,
}

pub(crate) enum Term {
    Dot,
    Constant(Value),
    Variable(Rc<str>),
    Function(String, Callee),
    Group(Pipeline),
}

#[derive(Clone, Copy)]
pub(crate) enum Callee {
    Host,
    Library(Function),
    And,
    Or,
    Include,
    Tpl,
}

impl Tree {
    pub(crate) fn is_blank(&self) -> bool {
        self.nodes
            .iter()
            .all(|node| matches!(node, Node::Text(text) if text.trim().is_empty()))
    }
}

/// A call of a host's function.
pub struct HostCall<'a> {
    pub line: usize,
    pub function: &'a str,
    /// The first, if that is a string which is written out.
    pub argument: Option<&'a str>,
}

impl Node {
    pub(crate) fn host_calls<'a>(&'a self, found: &mut Vec<HostCall<'a>>) {
        let mut visit = |pipeline: Option<&'a Pipeline>, nodes: &'a [Node]| {
            if let Some(pipeline) = pipeline {
                pipeline.host_calls(found);
            }
            for node in nodes {
                node.host_calls(found);
            }
        };
        match self {
            Self::Action(pipeline) | Self::Template { data: pipeline, .. } => visit(Some(pipeline), &[]),
            Self::Choice { branches, otherwise } => {
                for branch in branches {
                    visit(Some(&branch.condition), &branch.body);
                }
                visit(None, otherwise);
            }
            Self::Range { over, body, otherwise } => {
                visit(Some(over), body);
                visit(None, otherwise);
            }
            Self::Text(_) | Self::Break | Self::Continue => {}
        }
    }
}

impl Pipeline {
    fn host_calls<'a>(&'a self, found: &mut Vec<HostCall<'a>>) {
        for Command { head, arguments } in &self.commands {
            if let Term::Function(function, Callee::Host) = &head.term {
                let argument = match arguments.first().map(|first| &first.term) {
                    Some(Term::Constant(Value::Text(text))) => Some(&**text),
                    _ => None,
                };
                found.push(HostCall {
                    line: self.line,
                    function,
                    argument,
                });
            }
            for operand in arguments.iter().chain([head]) {
                if let Term::Group(inner) = &operand.term {
                    inner.host_calls(found);
                }
            }
        }
    }
}
