//! Releases, and what each of them brought.
//!
//! A field or an enum value that came after the first says so, with `#[schemars(extend("x-since" = V0_2))]`, and a
//! kind with `since` in its [`KindInfo`](crate::KindInfo). Admission, the scheduler and older agents all go by that.

mod addition;
mod outline;
mod release;

pub use self::addition::Addition;
pub(crate) use self::outline::{Finding, Outline, schema_of};
pub use self::release::{Release, V0_1, V0_2};
