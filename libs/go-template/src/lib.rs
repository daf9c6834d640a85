//! Go templates, for tasks and for charts. There is no I/O here, and output, depth and work are bounded.
//!
//! It follows Go's text/template as Helm sets it up: a missing key is nil, a field of nil is an error, and `include`
//! and `tpl` are built in. Only a message that a template raises itself ever quotes a value, so others may be shown
//! even where values are secret.
//!
//! The gtmpl-ng crate would not do: its delimiters are fixed, its functions are plain pointers that can carry no state,
//! and it starts a thread for each text that it parses.

mod budget;
mod cast;
mod error;
mod execute;
mod functions;
mod hosting;
mod json;
pub mod letters;
mod lexer;
mod missing;
mod parser;
mod print;
mod signature;
mod syntax;
#[cfg(test)]
mod tests;
mod types;
mod value;

use std::collections::HashMap;
use std::rc::Rc;

pub use budget::Budget;
pub use error::{Error, ErrorKind};
pub use print::{float_text, shortest};
pub use signature::{Parameter, Signature};
pub use syntax::HostCall;
pub use types::Type;
pub use value::{List, Map, Value};

/// The longest output, and the longest text that a function makes.
const LONGEST_TEXT: usize = 4 << 20;

/// The functions that the agent adds for a task's templates.
const TASK_FUNCTIONS: &[&str] = &["secret", "secretOrDefault", "configMap", "configMapOrDefault", "service", "env"];

/// Supplies the functions whose names were given to [`Templates::new`], and those of [`Value::Method`].
pub trait Host {
    fn call(&mut self, function: &str, arguments: &[Value]) -> Result<Value, String>;

    /// What a rendering calls. A host overrides it to pay for work that the size of the result does not show.
    fn call_within(&mut self, function: &str, arguments: &[Value], _budget: &mut Budget) -> Result<Value, String> {
        self.call(function, arguments)
    }
}

/// Gives the signature of each function that may be called, and of each method without its first argument.
pub type Signatures = fn(&str) -> Option<Signature>;

/// Templates that can call one another by name.
#[derive(Clone)]
pub struct Templates {
    host_functions: &'static [&'static str],
    named: HashMap<String, Rc<syntax::Tree>>,
    /// Whether a missing value may only be tested or replaced.
    is_strict: bool,
    /// Only charts have them, and with them all of Go's types.
    signatures: Option<Signatures>,
}

impl Templates {
    /// A host's function hides a built-in one of the same name.
    pub fn new(host_functions: &'static [&'static str]) -> Self {
        Self { host_functions, named: HashMap::new(), is_strict: false, signatures: None }
    }

    /// Calls are checked as in Helm, and a function without a signature is unknown.
    pub fn for_chart(host_functions: &'static [&'static str], signatures: Signatures) -> Self {
        Self { signatures: Some(signatures), ..Self::new(host_functions) }
    }

    /// Parses one template of a task. `delimiters` is a pair, or empty. Unlike a chart's, it fails where it would
    /// print a missing value or compute with one.
    pub fn for_task(name: &str, text: &str, delimiters: &[String]) -> Result<Self, Error> {
        let mut templates = Self { is_strict: true, ..Self::new(TASK_FUNCTIONS) };
        match delimiters {
            [left, right] if !left.is_empty() && !right.is_empty() => templates.parse(name, text, (left, right))?,
            _ => templates.add(name, text)?,
        }
        Ok(templates)
    }

    /// Adds a text under `name`, and all that it defines. Unknown functions and variables are refused here.
    pub fn add(&mut self, name: &str, text: &str) -> Result<(), Error> {
        self.parse(name, text, ("{{", "}}"))
    }

    fn parse(&mut self, name: &str, text: &str, delimiters: (&str, &str)) -> Result<(), Error> {
        for (name, tree) in parser::parse(name, text, delimiters, self)? {
            if !tree.is_blank() || !self.named.contains_key(&name) {
                self.named.insert(name, Rc::new(tree));
            }
        }
        Ok(())
    }

    /// Whether or not a rendering would reach them.
    pub fn host_calls(&self) -> Vec<HostCall<'_>> {
        let mut found = Vec::new();
        self.named.values().flat_map(|tree| &tree.nodes).for_each(|node| node.host_calls(&mut found));
        found
    }

    /// The result is UTF-8 unless a value was not.
    pub fn render(&self, name: &str, data: &Value, host: &mut dyn Host) -> Result<Vec<u8>, Error> {
        execute::render(self, name, data, host)
    }
}
