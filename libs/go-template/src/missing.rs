//! Remembers where a nil came from, so that a task's template can fail by the name of what is missing.
//!
//! A name is always taken from the template's text, and never from a value, which might be secret.

use std::collections::HashMap;
use std::rc::Rc;

use crate::Value;
use crate::syntax::{Operand, Term};

/// What one call of a template has found missing.
#[derive(Default)]
pub(crate) struct Missing {
    /// What the latest nil stands for. None if it was a null in the data, or written as `nil`.
    pub latest: Option<Rc<str>>,
    /// The same for each variable, as it was last set.
    pub variables: HashMap<Rc<str>, Option<Rc<str>>>,
}

impl Missing {
    /// Notes the result of a call. `key` is its last argument, unless one was piped in.
    pub(crate) fn note(&mut self, function: &str, key: Option<&Operand>, arguments: &[Value], result: &mut Value) {
        let written = key.and_then(|key| {
            if let Term::Constant(Value::Text(text)) = &key.term {
                Some(text)
            } else {
                None
            }
        });
        self.latest = match (function, arguments, &*result) {
            ("index", [Value::Map(map), Value::Text(key)], Value::Nil) if map.entries().contains_key(&**key) => None,
            ("index", _, Value::Nil) => {
                Some(written.map_or("a computed key".into(), |key| format!("the key \"{key:.100}\"").into()))
            }
            ("first" | "last", _, Value::Nil) => Some(format!("the {function} of an empty list").into()),
            // None of orch's own variables is ever empty.
            ("env", [Value::Text(name)], Value::Text(value)) if name.starts_with("ORCH_") && value.is_empty() => {
                *result = Value::Nil;
                Some(written.map_or("a computed variable".into(), |name| {
                    format!("the variable {name:.100}").into()
                }))
            }
            _ => return,
        };
    }

    pub(crate) fn complaint(&self) -> String {
        let what = self.latest.as_deref().unwrap_or("this");
        format!("{what} has no value; if it may be absent, use `default` or `if`")
    }
}

/// Whether the function is a way to test for a missing value, or to replace it.
pub(crate) fn is_tolerant(function: &str) -> bool {
    const TESTS: [&str; 9] = ["not", "empty", "eq", "ne", "kindIs", "kindOf", "has", "hasKey", "get"];
    TESTS.contains(&function) || ["default", "coalesce", "ternary", "required", "include", "tpl"].contains(&function)
}
