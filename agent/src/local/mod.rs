//! Local volumes: folders that this node keeps, each for one instance.
//!
//! - `store` has them on disk, each with a record that needs nothing from the cluster. `tree` walks one.
//! - `reconciler` makes, measures and erases a `folder` as its Volume says, and `claim` gives it to an allocation.
//! - `sending` and `receiving` are the two ends of a move. `archive` is what passes between them.

mod archive;
mod claim;
mod error;
mod folder;
mod follow;
mod node;
mod receiving;
mod reconciler;
mod sending;
mod store;
mod tree;

pub(crate) use self::claim::{Claim, claim, link};
pub(crate) use self::follow::follow;
pub(crate) use self::node::LocalVolumes;
pub(crate) use self::sending::Sending;
pub(crate) use self::store::Store;
