//! One instance of a job's group.

mod crashes;
mod object;
mod spec;
mod status;
mod stop_reason;

pub use self::crashes::*;
pub use self::object::*;
pub use self::spec::*;
pub use self::status::*;
pub use self::stop_reason::*;
