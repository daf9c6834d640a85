//! Durable, ordered, watchable storage for the API server, on etcd or in a local file.
//!
//! A [`Connection`] reaches a store, and claiming it gives a [`Store`]. Keys, versions and the grouping of writes
//! are the same on both back ends; `docs/contributors/store.md` describes them.

mod backend;
mod committer;
mod compaction;
mod connection;
mod embedded;
mod envelope;
mod epoch;
mod error;
mod etcd;
mod group;
mod layout;
mod location;
mod pointer;
mod scan;
mod staging;
mod store;
#[cfg(test)]
mod tests;
mod tracker;
mod transaction;
mod version;
mod watch;

pub use compaction::{Compaction, Compactor};
pub use connection::{Connection, Peek};
pub use error::{StoreError, is_out_of_space};
pub use location::{EtcdOptions, Location};
pub use scan::{Record, Scan};
pub use staging::Staging;
pub use store::Store;
pub use transaction::{Condition, MAX_OPERATIONS, MAX_TRANSACTION_BYTES, Operation, Transaction};
pub use version::Version;
pub use watch::{Change, Changes, Watch};
