//! The proxy's side towards the API.

mod data_folder;
mod follower;
mod knowledge;

pub(crate) use data_folder::DataFolder;
pub(crate) use follower::follow;
pub(crate) use knowledge::Control;
