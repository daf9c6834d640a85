//! A plugin whose volumes are folders, given to tasks by bind mounts. Nodes that share its storage folder, as on one
//! host or over NFS, can pass volumes between them. It is strict about the order of calls, and about attachments.

mod faults;
mod service;
mod storage;
#[cfg(test)]
mod tests;
mod volumes;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::UnixListener;

use self::storage::Storage;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "csi-plugin")]
pub struct Options {
    /// The folder that holds the volumes
    #[arg(long, value_name = "DIR")]
    pub storage: PathBuf,
    /// The socket to serve on [default: $CSI_ENDPOINT]
    #[arg(long, value_name = "unix://PATH")]
    pub endpoint: Option<String>,
    /// Serve as this node too; without it, only as a controller
    #[arg(long, value_name = "NAME")]
    pub node_id: Option<String>,
    /// How many volumes can be attached to the node [default: no limit]
    #[arg(long, value_name = "COUNT", requires = "node_id")]
    pub attach_limit: Option<u32>,
    /// The node's zone, which it reports as the topology key `zone`
    #[arg(long, value_name = "NAME", requires = "node_id")]
    pub zone: Option<String>,
    /// For tests: a folder whose files make calls fail, hang or exit, and which gets a journal of the calls
    #[arg(long, value_name = "DIR")]
    pub faults: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("there is no socket to serve on; run this as a task with `csiPlugin`, or give --endpoint unix://PATH")]
    NoEndpoint,
    #[error("cannot serve on {0}: {1}")]
    Listen(String, io::Error),
    #[error("cannot use the storage folder {}: {}", .0.display(), .1)]
    Storage(PathBuf, io::Error),
}

struct Plugin {
    options: Options,
    storage: Storage,
}

/// Runs until it is dropped.
pub async fn serve(options: Options) -> Result<(), ServeError> {
    let endpoint = options
        .endpoint
        .clone()
        .or_else(|| std::env::var("CSI_ENDPOINT").ok())
        .unwrap_or_default();
    let socket = endpoint.strip_prefix("unix://").ok_or(ServeError::NoEndpoint)?;
    let unusable = |cause| ServeError::Storage(options.storage.clone(), cause);
    let storage = Storage::open(&options.storage).map_err(unusable)?;
    let _presence = options
        .node_id
        .as_ref()
        .map(|node| storage.announce(node, options.attach_limit))
        .transpose()
        .map_err(unusable)?;
    // An earlier run leaves its socket behind.
    drop(std::fs::remove_file(socket));
    let cannot_listen = |cause| ServeError::Listen(endpoint.clone(), cause);
    let listener = UnixListener::bind(socket).map_err(cannot_listen)?;
    let plugin = Arc::new(Plugin { options, storage });
    let mut connections = tokio::task::JoinSet::new();
    loop {
        let stream = listener.accept().await.map_err(cannot_listen)?.0;
        let plugin = plugin.clone();
        let service = hyper::service::service_fn(move |request| service::answer(plugin.clone(), request));
        connections.spawn(
            hyper::server::conn::http2::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(stream), service),
        );
        while connections.try_join_next().is_some() {}
    }
}
