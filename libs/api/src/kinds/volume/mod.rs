//! Storage that a CSI plugin provides, or that lies on one node.

mod folder;
mod object;
mod plugin;
mod spec;
mod status;

pub use self::folder::*;
pub use self::object::*;
pub use self::plugin::*;
pub use self::spec::*;
pub use self::status::*;
