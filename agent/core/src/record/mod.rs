//! What is stored about an allocation, and the rules by which that changes.
//!
//! `stop`, `restart`, `inputs` and `health` are the parts of a `task` and an `allocation`. `step` says what a record
//! calls for next, `status` what it shows, and `found` makes one for tasks that have lost theirs.

mod allocation;
pub(crate) mod clock;
mod crashes;
pub(crate) mod found;
mod grant;
pub(crate) mod health;
mod inputs;
mod restart;
pub(crate) mod resume;
pub(crate) mod status;
pub(crate) mod step;
pub(crate) mod stop;
mod task;
#[cfg(test)]
mod tests;

pub use self::allocation::Record;
pub use self::inputs::InputStatus;
pub(crate) use self::task::Rules;
pub use self::task::TaskRecord;
