//! Decisions about the node's volumes.

mod csi;
mod local;

pub use self::csi::{CallStep, CallTracker, StaleMounts, is_claimed};
pub use self::local::{CopyProgress, FolderRecord, FolderStep, LocalFolder, Owner, new_copy, unlisted_folders};
