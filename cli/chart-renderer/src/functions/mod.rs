//! The functions that charts have besides those of task templates.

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

type Outcome = Result<Value, String>;
type Table = &'static [(&'static str, fn(&[Value], &mut Budget) -> Outcome)];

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
/// The most items or bytes that a function makes out of a number.
const LARGEST_COUNT: usize = 1 << 20;
/// What an item of a list costs.
const ITEM: usize = 32;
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
        arguments.iter().filter(is_read).try_for_each(|value| value.weigh(budget))?;
        let mut all = FUNCTIONS.into_iter().chain([objects::METHODS, versions::METHODS]).flatten();
        all.find(|(name, _)| *name == function).ok_or("this method is not supported")?.1(arguments, budget)
    }
}

fn exactly<const COUNT: usize>(arguments: &[Value]) -> Result<&[Value; COUNT], String> {
    arguments.try_into().map_err(|_| format!("takes {COUNT} arguments, not {}", arguments.len()))
}

fn one(arguments: &[Value]) -> Result<&Value, String> {
    exactly(arguments).map(|[only]| only)
}

fn first_and_rest(arguments: &[Value]) -> Result<(&Value, &[Value]), String> {
    arguments.split_first().ok_or_else(|| "needs an argument".into())
}

fn texts<const COUNT: usize>(arguments: &[Value]) -> Result<[&str; COUNT], String> {
    let mut texts = [""; COUNT];
    for (text, argument) in texts.iter_mut().zip(exactly::<COUNT>(arguments)?) {
        *text = argument.text()?;
    }
    Ok(texts)
}

/// A negative one is 0.
fn count(value: &Value) -> Result<usize, String> {
    let count = usize::try_from(value.integer()?).unwrap_or(0);
    if count > LARGEST_COUNT { Err(format!("a count over {LARGEST_COUNT} is not supported")) } else { Ok(count) }
}
