//! The data folder.

mod layout;
mod removal;

pub(crate) use orch_agent_core::TaskFolders;

pub(crate) use self::layout::{FolderError, Folders, is_another};
pub(crate) use self::removal::remove_tree;
