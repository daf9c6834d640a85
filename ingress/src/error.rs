use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use orch_client::{ClientError, KubeconfigError};

/// Why a proxy cannot start.
#[derive(Debug, thiserror::Error)]
pub enum IngressError {
    #[error("cannot listen on {address}")]
    Listen { address: SocketAddr, source: io::Error },
    #[error("cannot use an inherited socket")]
    Inherit(#[source] io::Error),
    #[error("it inherited a socket on {0}, and no flag names that port")]
    UnusedSocket(SocketAddr),
    #[error("cannot use the data folder {}", path.display())]
    DataFolder { path: PathBuf, source: io::Error },
    #[error("another proxy uses the data folder {}", .0.display())]
    DataFolderInUse(PathBuf),
    #[error("cannot set up TLS")]
    Tls(#[from] rustls::Error),
    #[error("cannot start the access log")]
    AccessLog(#[source] io::Error),
    #[error(transparent)]
    Kubeconfig(#[from] KubeconfigError),
    #[error(transparent)]
    Client(#[from] ClientError),
}
