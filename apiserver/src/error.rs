//! Why a server does not start.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use orch_api::Status;
use orch_store::StoreError;

use crate::snapshots::WrongStore;
use crate::trust::{CertificateFileError, RootKeyError};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot use the data folder {}: {cause}", path.display())]
    DataFolder { path: PathBuf, cause: io::Error },
    #[error("the data folder {} is in use by another orch; stop that one, or choose another with --data-dir", .0.display())]
    Locked(PathBuf),
    #[error("cannot listen on {address}: {cause}; choose another address with --listen")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("the store holds a cluster, but there is no root key at {}; copy it from another server or a backup", .0.display())]
    MissingRootKey(PathBuf),
    #[error(transparent)]
    WrongStore(#[from] WrongStore),
    #[error(transparent)]
    RootKey(#[from] RootKeyError),
    #[error(transparent)]
    Certificate(#[from] CertificateFileError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot write the cluster's first objects: {0}")]
    BuiltIns(Status),
    #[error("{0}")]
    Outdated(Status),
    #[error("cannot open the cluster's secrets: {0}")]
    Keys(#[from] orch_state::UnreadableRecord),
}
