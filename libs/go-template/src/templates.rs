use std::collections::HashMap;
use std::rc::Rc;

use crate::{Error, Host, HostCall, Signatures, Value, execute, parser, syntax};

/// The functions that the agent adds for a task's templates.
const TASK_FUNCTIONS: &[&str] = &[
    "secret",
    "secretOrDefault",
    "configMap",
    "configMapOrDefault",
    "service",
    "vault",
    "vaultToken",
    "env",
];

/// Templates that can call one another by name.
#[derive(Clone)]
pub struct Templates {
    host_functions: &'static [&'static str],
    pub(crate) named: HashMap<String, Rc<syntax::Tree>>,
    /// Whether a missing value may only be tested or replaced.
    pub(crate) is_strict: bool,
    /// Only charts have them, and with them all of Go's types.
    pub(crate) signatures: Option<Signatures>,
}

impl Templates {
    /// A host's function hides a built-in one of the same name.
    pub fn new(host_functions: &'static [&'static str]) -> Self {
        Self {
            host_functions,
            named: HashMap::new(),
            is_strict: false,
            signatures: None,
        }
    }

    /// Calls are checked as in Helm, and a function without a signature is unknown.
    pub fn for_chart(host_functions: &'static [&'static str], signatures: Signatures) -> Self {
        Self {
            signatures: Some(signatures),
            ..Self::new(host_functions)
        }
    }

    /// Parses one template of a task. `delimiters` is a pair, or empty. Unlike a chart's, it fails where it would
    /// print a missing value or compute with one.
    pub fn for_task(name: &str, text: &str, delimiters: &[String]) -> Result<Self, Error> {
        let mut templates = Self {
            is_strict: true,
            ..Self::new(TASK_FUNCTIONS)
        };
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
        for (name, tree) in parser::parse(name, text, delimiters, self.host_functions, self.signatures)? {
            if !tree.is_blank() || !self.named.contains_key(&name) {
                self.named.insert(name, Rc::new(tree));
            }
        }
        Ok(())
    }

    /// Whether or not a rendering would reach them.
    pub fn host_calls(&self) -> Vec<HostCall<'_>> {
        let mut found = Vec::new();
        for node in self.named.values().flat_map(|tree| &tree.nodes) {
            node.host_calls(&mut found);
        }
        found
    }

    /// The result is UTF-8 unless a value was not.
    pub fn render(&self, name: &str, data: &Value, host: &mut dyn Host) -> Result<Vec<u8>, Error> {
        execute::render(self, name, data, host)
    }
}
