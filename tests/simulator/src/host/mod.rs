//! A model of a machine below its agent: the kernel with Docker, and the disk.

mod data_folder;
mod hardware;
mod kernel;

pub(crate) use self::data_folder::{AgentState, Credential, DataFolder, LocalVolume, Mount, TaskFolder};
pub(crate) use self::hardware::{Host, HostPlan};
pub(crate) use self::kernel::{Instance, LONGEST_WORK, Launching};
