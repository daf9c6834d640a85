//! The kinds' names and the facts that are declared of them, without their types.

pub(crate) mod field;
mod info;
mod list;
mod name;

pub use self::info::{ApplyOrder, KindInfo, OnRestore, UserRole};
pub(crate) use self::list::with_kinds;
pub use self::name::Kind;
