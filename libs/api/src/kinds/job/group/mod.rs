//! Tasks that run together on one node.

mod fields;
mod needs;
mod routes;
mod storage;
pub(super) mod variables;

pub use self::fields::Group;
