//! Follows each container to its end: copies its output, carries out a stop, and notes its exit.

mod interruption;
mod output;
mod watcher;

pub(super) use self::watcher::{Watcher, spawn};
