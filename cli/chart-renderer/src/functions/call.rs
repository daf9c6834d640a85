//! What every function shares: its type, and the reading of its arguments.

pub(super) use orch_go_template::arguments::{Outcome, exactly, first_and_rest, one, texts};
use orch_go_template::{Budget, Value};

pub(super) type Table = &'static [(&'static str, fn(&[Value], &mut Budget) -> Outcome)];

/// The most items or bytes that a function makes out of a number.
pub(super) const LARGEST_COUNT: usize = 1 << 20;
/// What an item of a list costs.
pub(super) const ITEM: usize = 32;

/// A negative one is 0.
pub(super) fn count(value: &Value) -> Result<usize, String> {
    let count = usize::try_from(value.integer()?).unwrap_or(0);
    if count > LARGEST_COUNT {
        Err(format!("a count over {LARGEST_COUNT} is not supported"))
    } else {
        Ok(count)
    }
}
