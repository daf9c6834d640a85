//! A machine that runs allocations.

mod agent;
mod definition;
mod liveness;
mod object;
mod problem;
mod spec;
mod status;

pub use self::agent::*;
pub use self::liveness::*;
pub use self::object::*;
pub use self::problem::*;
pub use self::spec::*;
pub use self::status::*;
