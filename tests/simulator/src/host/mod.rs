//! A model of a machine below its agent: the kernel with Docker, the disk, and its part of the service network.

mod data_folder;
mod hardware;
mod kernel;
mod network;

pub(crate) use self::data_folder::{AgentState, Credential, DataFolder, LocalVolume, Mount, TaskFolder};
pub(crate) use self::hardware::{Host, HostPlan};
pub(crate) use self::kernel::{Instance, LONGEST_WORK, Launching};
pub(crate) use self::network::{Guest, Route};
