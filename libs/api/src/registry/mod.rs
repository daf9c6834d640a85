//! The types and functions that stand for any kind. They are made from the list in `kind/list.rs`.

mod additions;
mod codec;
mod decode;
mod object;
mod reading;
mod resource;
#[cfg(test)]
#[cfg(feature = "specimens")]
mod tests;

pub use self::codec::Codec;
pub use self::decode::DecodeError;
pub use self::object::Object;
pub use self::reading::{Reading, Unknown};
pub use self::resource::Resource;
