//! What every function shares: its type, and the reading of its arguments.

use orch_go_template::{Budget, Value};

pub(super) type Outcome = Result<Value, String>;
pub(super) type Table = &'static [(&'static str, fn(&[Value], &mut Budget) -> Outcome)];

/// The most items or bytes that a function makes out of a number.
pub(super) const LARGEST_COUNT: usize = 1 << 20;
/// What an item of a list costs.
pub(super) const ITEM: usize = 32;

pub(super) fn exactly<const COUNT: usize>(arguments: &[Value]) -> Result<&[Value; COUNT], String> {
    arguments
        .try_into()
        .map_err(|_| format!("takes {COUNT} arguments, not {}", arguments.len()))
}

pub(super) fn one(arguments: &[Value]) -> Result<&Value, String> {
    exactly(arguments).map(|[only]| only)
}

pub(super) fn first_and_rest(arguments: &[Value]) -> Result<(&Value, &[Value]), String> {
    arguments.split_first().ok_or_else(|| "needs an argument".into())
}

pub(super) fn texts<const COUNT: usize>(arguments: &[Value]) -> Result<[&str; COUNT], String> {
    let mut texts = [""; COUNT];
    for (text, argument) in texts.iter_mut().zip(exactly::<COUNT>(arguments)?) {
        *text = argument.text()?;
    }
    Ok(texts)
}

/// A negative one is 0.
pub(super) fn count(value: &Value) -> Result<usize, String> {
    let count = usize::try_from(value.integer()?).unwrap_or(0);
    if count > LARGEST_COUNT {
        Err(format!("a count over {LARGEST_COUNT} is not supported"))
    } else {
        Ok(count)
    }
}
