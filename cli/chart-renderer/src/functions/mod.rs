//! The functions that charts have besides those of task templates.

mod call;
mod cases;
mod decimal;
mod encoding;
mod lists;
mod logic;
mod maps;
mod numbers;
pub(crate) mod objects;
mod patterns;
pub(crate) mod signatures;
mod text;
pub(crate) mod versions;

use std::sync::LazyLock;

use orch_go_template::{Budget, Host, Value};

use self::call::{Outcome, Table};

const FUNCTIONS: [Table; 9] = [
    cases::FUNCTIONS,
    encoding::FUNCTIONS,
    lists::FUNCTIONS,
    logic::FUNCTIONS,
    maps::FUNCTIONS,
    numbers::FUNCTIONS,
    patterns::FUNCTIONS,
    text::FUNCTIONS,
    versions::FUNCTIONS,
];
/// These only look into lists and maps, or pay for what they read. Charts call them often, on all of their values.
const SHALLOW: [&str; 15] = [
    "all", "any", "typeOf", "typeIs", "dig", "pick", "pluck", "keys", "AsMap", "Get", "GetBytes", "Lines", "Glob",
    "Has", "tuple",
];

pub(crate) struct Functions;

pub(crate) fn names() -> &'static [&'static str] {
    static NAMES: LazyLock<Vec<&str>> =
        LazyLock::new(|| FUNCTIONS.into_iter().flatten().map(|(name, _)| *name).collect());
    &NAMES
}

impl Host for Functions {
    fn call(&mut self, function: &str, arguments: &[Value]) -> Outcome {
        self.call_within(function, arguments, &mut Budget::default())
    }

    fn call_within(&mut self, function: &str, arguments: &[Value], budget: &mut Budget) -> Outcome {
        let is_read = |value: &&Value| value.go_type().is_none() || !SHALLOW.contains(&function);
        for value in arguments.iter().filter(is_read) {
            value.weigh(budget)?;
        }
        let mut all = FUNCTIONS
            .into_iter()
            .chain([objects::METHODS, versions::METHODS])
            .flatten();
        all.find(|(name, _)| *name == function)
            .ok_or("this method is not supported")?
            .1(arguments, budget)
    }
}
