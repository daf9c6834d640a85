//! What the drivers are given when the agent starts.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use orch_api::{DriverName, NodeName};
use orch_supervisor::Lifetime;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::attempt::TaskHandle;
use super::users::Users;
use crate::folders::Folders;
use crate::host::Host;
use crate::network::Network;

pub(crate) struct Setup<'a> {
    pub host: &'a Host,
    pub node: &'a NodeName,
    /// Changes with each reboot.
    pub boot: &'a str,
    pub folders: &'a Folders,
    pub lifetime: Lifetime,
    pub network: &'a Arc<Network>,
    /// Whether any allocation is stored.
    pub has_records: bool,
    /// Of the attempts that earlier runs of this agent have left.
    pub handles: &'a [TaskHandle],
}

impl Setup<'_> {
    pub(super) fn handles_of(&self, driver: DriverName) -> impl Iterator<Item = &TaskHandle> {
        self.handles.iter().filter(move |handle| handle.driver() == driver)
    }
}

/// What all drivers of one agent have in common.
pub(super) struct Shared {
    /// None if tasks run as the agent does.
    pub users: Option<Arc<Users>>,
    /// A driver sends here when its presence changes.
    pub fingerprint_changes: watch::Sender<()>,
    /// Ends the work that a driver has spawned. The driver cancels it if that work panics.
    pub closed: CancellationToken,
}

/// Why a driver keeps the agent from starting.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot use the data folder {}", path.display())]
    Folder { path: PathBuf, source: io::Error },
    #[error("cannot find this program's own file, which the supervisor runs from")]
    OwnProgram(#[source] io::Error),
    #[error("cannot prepare to run tasks as users of their own, which are listed in /run/orch/users")]
    Users(#[source] io::Error),
    #[error(transparent)]
    Supervisor(#[from] orch_supervisor::ConnectError),
}
