//! The functions that charts have besides those of task templates.

mod collections;
mod encoding;
mod numbers;
pub(crate) mod objects;
mod text;
pub(crate) mod versions;

use std::sync::LazyLock;

use orch_template::{Host, Value};

type Outcome = Result<Value, String>;
type Table = &'static [(&'static str, fn(&[Value]) -> Outcome)];

const FUNCTIONS: [Table; 5] =
    [collections::FUNCTIONS, encoding::FUNCTIONS, numbers::FUNCTIONS, text::FUNCTIONS, versions::FUNCTIONS];
/// The most items or bytes that a function makes out of a number.
const LARGEST_COUNT: usize = 1 << 20;

pub(crate) struct Functions;

pub(crate) fn names() -> &'static [&'static str] {
    static NAMES: LazyLock<Vec<&str>> =
        LazyLock::new(|| FUNCTIONS.into_iter().flatten().map(|(name, _)| *name).collect());
    &NAMES
}

impl Host for Functions {
    fn call(&mut self, function: &str, arguments: &[Value]) -> Outcome {
        arguments.iter().try_for_each(Value::check_size)?;
        let found = FUNCTIONS.into_iter().chain([objects::METHODS]).flatten().find(|(name, _)| *name == function);
        found.ok_or("there is no such function")?.1(arguments)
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

fn count(value: &Value) -> Result<usize, String> {
    usize::try_from(value.integer()?)
        .ok()
        .filter(|count| *count <= LARGEST_COUNT)
        .ok_or(format!("a count must be 0 to {LARGEST_COUNT}"))
}
