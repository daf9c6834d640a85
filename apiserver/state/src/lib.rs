//! An API server's indexed copy of the store, and the transactions that are decided on it. No I/O.

mod change;
mod cluster_version;
mod entry;
mod filter;
mod indexes;
mod keys;
mod retained_disks;
mod state;
mod table;
mod transaction;
pub mod unknown;

pub use change::{StoredChange, Transition, UnreadableRecord};
pub use cluster_version::{NO_KEYRING_CONTROLLER, older_members, version_obstacle};
pub use entry::{Entry, encode};
pub use filter::Filter;
pub use indexes::data_keys::{DataKeys, Decrypted, KeyBytes, KeyIndex};
pub use indexes::grants::{Given, Grant, Grants, KINDS_THAT_GRANT, given_by};
pub use keys::{FENCES, fence_key, kind_of, store_key};
pub use retained_disks::{inherits_disk, namespace_uid, retained_disk_for};
pub use state::State;
pub use transaction::{Admitted, Outcome};
