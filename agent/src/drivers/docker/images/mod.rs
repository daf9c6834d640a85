//! Gets images, keeps private ones to their namespaces, and removes those that nothing uses.

mod claims;
mod names;
mod privacy;
mod pulled;
mod registry;
mod store;

pub(super) use self::privacy::private_message;
pub(super) use self::store::Images;
