//! The fields that orch uses of the specification's messages, under their numbers there.
//! A request can hold secrets, so never log one.

mod calls;
mod controller;
mod identity;
mod node;
mod volume;

pub use self::calls::Call;
pub use self::controller::*;
pub use self::identity::*;
pub use self::node::*;
pub use self::volume::*;
