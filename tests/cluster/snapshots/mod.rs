//! Saving and restoring snapshots.
