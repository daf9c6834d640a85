//! What survives a restart.

mod file;
mod queue;
mod stored;
#[cfg(test)]
mod tests;

pub(crate) use self::queue::{Durability, State, Ticket, Writer};
pub(crate) use self::stored::{StateError, Stored};
