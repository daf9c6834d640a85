//! Taking snapshots, restoring them, and noticing that the store was restored by other means or is the wrong one.

mod errors;
pub(crate) mod highest_version;
mod options;
mod receipts;
mod restore;
pub(crate) mod rewind;
mod save;
pub(crate) mod schedule;
mod served;

pub(crate) use self::options::SnapshotOptions;
pub(crate) use self::receipts::Receipts;
pub(crate) use self::restore::Restorer;
pub(crate) use self::save::Saver;
pub(crate) use self::served::{Served, WrongStore};
