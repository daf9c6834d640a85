//! What a function is, and how it takes its arguments apart.

use crate::Value;

pub type Outcome = Result<Value, String>;
pub(crate) type Function = fn(&[Value]) -> Outcome;

pub fn exactly<const COUNT: usize>(arguments: &[Value]) -> Result<&[Value; COUNT], String> {
    arguments
        .try_into()
        .map_err(|_| format!("takes {COUNT} arguments, not {}", arguments.len()))
}

pub fn one(arguments: &[Value]) -> Result<&Value, String> {
    exactly(arguments).map(|[only]| only)
}

pub fn first_and_rest(arguments: &[Value]) -> Result<(&Value, &[Value]), String> {
    arguments.split_first().ok_or_else(|| "needs an argument".into())
}

pub fn texts<const COUNT: usize>(arguments: &[Value]) -> Result<[&str; COUNT], String> {
    let mut texts = [""; COUNT];
    for (text, argument) in texts.iter_mut().zip(exactly::<COUNT>(arguments)?) {
        *text = argument.text()?;
    }
    Ok(texts)
}
