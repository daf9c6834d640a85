//! Turns tokens into trees, and checks every name that they use.

use std::rc::Rc;

use crate::lexer::{self, Located, Token};
use crate::syntax::{Branch, Callee, Command, Node, Operand, Pipeline, Term, Tree};
use crate::{Error, ErrorKind, Signatures, Value, functions};

const DEEPEST: usize = 50;
/// They are searched one by one.
const MOST_VARIABLES: usize = 500;

struct Parser<'a> {
    source: Rc<str>,
    tokens: Vec<Located<'a>>,
    position: usize,
    host_functions: &'a [&'a str],
    signatures: Option<Signatures>,
    variables: Vec<&'a str>,
    depth: usize,
    is_in_loop: bool,
    defined: Vec<(String, Tree)>,
}

/// What ended a list of nodes.
#[derive(PartialEq)]
enum Ending {
    End,
    Else,
    Text,
}

/// The text's own tree, and those that it defines.
pub(crate) fn parse(
    name: &str,
    text: &str,
    delimiters: (&str, &str),
    host_functions: &[&str],
    signatures: Option<Signatures>,
) -> Result<Vec<(String, Tree)>, Error> {
    let mut parser = Parser {
        source: name.into(),
        tokens: lexer::tokens(name, text, delimiters)?,
        position: 0,
        host_functions,
        signatures,
        variables: vec!["$"],
        depth: 0,
        is_in_loop: false,
        defined: Vec::new(),
    };
    let nodes = match parser.nodes() {
        Ok((nodes, Ending::Text)) => Ok(nodes),
        Ok(_) => Err("there is nothing for this end or else to close".into()),
        Err(message) => Err(message),
    };
    let nodes = nodes.map_err(|message| Error::new(ErrorKind::Syntax, name, parser.line(), message))?;
    parser.defined.push((
        name.into(),
        Tree {
            source: parser.source,
            nodes,
        },
    ));
    Ok(parser.defined)
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> &Token<'a> {
        self.tokens
            .get(self.position + ahead)
            .map_or(&Token::End, |located| &located.token)
    }

    fn next(&mut self) -> Token<'a> {
        let token = self.peek(0).clone();
        self.position += 1;
        token
    }

    fn accept(&mut self, token: &Token<'a>) -> bool {
        let is_next = self.peek(0) == token;
        self.position += usize::from(is_next);
        is_next
    }

    fn is_adjacent(&self) -> bool {
        self.tokens
            .get(self.position)
            .is_some_and(|located| !located.follows_space)
    }

    /// Of the token that was last taken.
    fn line(&self) -> usize {
        self.tokens
            .get(self.position.saturating_sub(1))
            .or(self.tokens.last())
            .map_or(1, |located| located.line)
    }

    fn close(&mut self) -> Result<(), String> {
        if self.accept(&Token::Close) {
            Ok(())
        } else {
            Err("expected the end of the action".into())
        }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T, String>) -> Result<T, String> {
        if self.depth == DEEPEST {
            return Err(format!("it is nested more than {DEEPEST} deep"));
        }
        self.depth += 1;
        let parsed = parse(self)?;
        self.depth -= 1;
        Ok(parsed)
    }

    /// A block, whose variables end with it.
    fn scoped(&mut self, parse: impl FnOnce(&mut Self) -> Result<Node, String>) -> Result<Node, String> {
        let outer = self.variables.len();
        let node = self.nested(parse)?;
        self.variables.truncate(outer);
        Ok(node)
    }

    fn nodes(&mut self) -> Result<(Vec<Node>, Ending), String> {
        let mut nodes = Vec::new();
        loop {
            match self.next() {
                Token::Text(text) => nodes.push(Node::Text(text.into())),
                Token::Open if self.accept(&Token::Word("end")) => return self.close().map(|()| (nodes, Ending::End)),
                Token::Open if self.accept(&Token::Word("else")) => return Ok((nodes, Ending::Else)),
                Token::Open => nodes.extend(self.action()?),
                _ => return Ok((nodes, Ending::Text)),
            }
        }
    }

    fn body(&mut self) -> Result<(Vec<Node>, Ending), String> {
        let opened_at = self.position;
        self.close()?;
        let (nodes, ending) = self.nodes()?;
        if ending == Ending::Text {
            self.position = opened_at;
            return Err("this block has no end".into());
        }
        Ok((nodes, ending))
    }

    fn last_body(&mut self) -> Result<Vec<Node>, String> {
        let (nodes, ending) = self.body()?;
        if ending == Ending::End {
            Ok(nodes)
        } else {
            Err("expected end, not else".into())
        }
    }

    fn action(&mut self) -> Result<Option<Node>, String> {
        let node = match self.next() {
            Token::Word(word @ ("if" | "with")) => return self.scoped(|parser| parser.choice(word)).map(Some),
            Token::Word("range") => return self.scoped(Self::range).map(Some),
            Token::Word("define") if self.depth > 0 => return Err("define cannot be inside a block".into()),
            Token::Word("define") => return self.name().and_then(|name| self.define(name)).map(|()| None),
            Token::Word("block") => {
                let name = self.name()?;
                let data = self.pipeline(0)?;
                self.define(name.clone())?;
                return Ok(Some(Node::Template { name, data }));
            }
            Token::Word("template") => {
                let name = self.name()?;
                let data = if *self.peek(0) == Token::Close {
                    self.empty_pipeline()
                } else {
                    self.pipeline(0)?
                };
                Node::Template { name, data }
            }
            Token::Word(word @ ("break" | "continue")) if !self.is_in_loop => {
                return Err(format!("{word} is outside a range"));
            }
            Token::Word("break") => Node::Break,
            Token::Word("continue") => Node::Continue,
            _ => {
                self.position -= 1;
                Node::Action(self.pipeline(1)?)
            }
        };
        self.close().map(|()| Some(node))
    }

    fn name(&mut self) -> Result<String, String> {
        let Token::Constant(Value::Text(name)) = self.next() else {
            return Err("expected a name in quotes".into());
        };
        Ok((*name).into())
    }

    fn define(&mut self, name: String) -> Result<(), String> {
        let outer = (
            std::mem::replace(&mut self.variables, vec!["$"]),
            std::mem::take(&mut self.is_in_loop),
        );
        let nodes = self.nested(Self::last_body)?;
        (self.variables, self.is_in_loop) = outer;
        self.defined.push((
            name,
            Tree {
                source: self.source.clone(),
                nodes,
            },
        ));
        Ok(())
    }

    fn choice(&mut self, word: &'a str) -> Result<Node, String> {
        let mut branches = Vec::new();
        loop {
            let condition = self.pipeline(1)?;
            let (body, ending) = self.body()?;
            branches.push(Branch {
                condition,
                moves_dot: word == "with",
                body,
            });
            if ending == Ending::End {
                return Ok(Node::Choice {
                    branches,
                    otherwise: Vec::new(),
                });
            }
            if !self.accept(&Token::Word(word)) {
                return Ok(Node::Choice {
                    branches,
                    otherwise: self.last_body()?,
                });
            }
        }
    }

    fn range(&mut self) -> Result<Node, String> {
        let over = self.pipeline(2)?;
        let outer = std::mem::replace(&mut self.is_in_loop, true);
        let (body, ending) = self.body()?;
        self.is_in_loop = outer;
        let otherwise = if ending == Ending::Else {
            self.last_body()?
        } else {
            Vec::new()
        };
        Ok(Node::Range { over, body, otherwise })
    }

    fn empty_pipeline(&self) -> Pipeline {
        Pipeline {
            line: self.line(),
            variables: Vec::new(),
            assigns: false,
            commands: Vec::new(),
        }
    }

    fn pipeline(&mut self, most_variables: usize) -> Result<Pipeline, String> {
        let mut pipeline = self.empty_pipeline();
        let names = match [0, 1, 2, 3].map(|ahead| self.peek(ahead)) {
            [Token::Variable(one), Token::Sign("=" | ":="), ..] if most_variables > 0 => vec![*one],
            [
                Token::Variable(one),
                Token::Sign(","),
                Token::Variable(other),
                Token::Sign("=" | ":="),
            ] if most_variables > 1 => {
                vec![*one, *other]
            }
            _ => Vec::new(),
        };
        if !names.is_empty() {
            self.position += names.len() * 2 - 1;
            pipeline.assigns = self.next() == Token::Sign("=");
        }
        pipeline.commands.push(self.command()?);
        while self.accept(&Token::Sign("|")) {
            pipeline.commands.push(self.command()?);
        }
        for name in names {
            if !pipeline.assigns {
                self.variables.push(name);
            }
            pipeline.variables.push(self.variable(name)?);
        }
        Ok(pipeline)
    }

    fn variable(&self, name: &'a str) -> Result<Rc<str>, String> {
        match self.variables.len() {
            count if count > MOST_VARIABLES => Err(format!("there are more than {MOST_VARIABLES} variables")),
            _ if self.variables.contains(&name) => Ok(name.into()),
            _ => Err(format!("the variable {name} is not defined")),
        }
    }

    fn command(&mut self) -> Result<Command, String> {
        let mut command = Command {
            head: self.operand()?,
            arguments: Vec::new(),
        };
        while !matches!(self.peek(0), Token::Close | Token::Sign("|" | ")")) {
            if self.is_adjacent() {
                return Err("expected a space between two values".into());
            }
            command.arguments.push(self.operand()?);
        }
        Ok(command)
    }

    fn operand(&mut self) -> Result<Operand, String> {
        let mut fields = Vec::new();
        let term = match self.next() {
            Token::Sign(".") => Term::Dot,
            Token::Field(name) => {
                fields.push(name.into());
                Term::Dot
            }
            Token::Variable(name) => Term::Variable(self.variable(name)?),
            Token::Constant(value) => Term::Constant(value),
            Token::Word("nil") => Term::Constant(Value::Nil),
            Token::Word(word @ ("true" | "false")) => Term::Constant((word == "true").into()),
            Token::Word(name) => Term::Function(name.into(), self.callee(name)?),
            Token::Sign("(") => {
                let group = self.nested(|parser| parser.pipeline(1))?;
                if !self.accept(&Token::Sign(")")) {
                    return Err("a parenthesis is not closed".into());
                }
                Term::Group(group)
            }
            Token::Sign(sign) => return Err(format!("unexpected {sign:?}")),
            _ => return Err("a value is missing".into()),
        };
        while self.is_adjacent()
            && let Token::Field(name) = *self.peek(0)
        {
            fields.push(name.into());
            self.position += 1;
        }
        Ok(Operand { term, fields })
    }

    fn callee(&self, name: &str) -> Result<Callee, String> {
        let unknown = || format!("there is no function {name:?}");
        Ok(match name {
            _ if self.signatures.is_some_and(|find| find(name).is_none()) => return Err(unknown()),
            _ if self.host_functions.contains(&name) => Callee::Host,
            "and" => Callee::And,
            "or" => Callee::Or,
            "include" => Callee::Include,
            "tpl" => Callee::Tpl,
            _ => Callee::Library(functions::find(name).ok_or_else(unknown)?),
        })
    }
}
