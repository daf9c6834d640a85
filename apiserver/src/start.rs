//! Brings a server up, and takes it down.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use orch_admission::Hearing;
use orch_api::wire::{Action, Write};
use orch_api::{Cluster, Identity, Keyring, Kind, Member, Process, Reason, Resource, Status};
use orch_backoff::Backoff;
use orch_client::{Config, ServerUrl};
use orch_store::{Connection, Store, StoreError, is_out_of_space};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

use crate::audit::Audit;
use crate::capacity::Capacity;
use crate::handshakes::Handshakes;
use crate::keyring::Keys;
use crate::metrics::Metrics;
use crate::server::Server;
use crate::snapshots::{self, Served, Snapshots, WrongStore};
use crate::trust::{
    CertificateFileError, CredentialFiles, RootKey, RootKeyError, Serving, follow_join_token, write_join_token,
};
use crate::writer::Writer;
use crate::{Options, cache, listener, presence, readiness};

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
    Keys(#[from] orch_admission::UnreadableRecord),
}

/// A server that is ready. Its credentials are in its data folder, unless that is full.
pub struct Running {
    server: Arc<Server>,
    member: Member,
    local_url: ServerUrl,
    tasks: JoinSet<()>,
    announcing: AbortHandle,
    closing: watch::Sender<()>,
    _lock: File,
}

/// Waits for as long as it takes for etcd to answer. `metrics` holds those of the rest of the process.
pub async fn start(
    options: &Options,
    data_dir: &Path,
    process: &Process,
    metrics: Registry,
) -> Result<Running, StartError> {
    let unusable = |cause| StartError::DataFolder { path: data_dir.into(), cause };
    let lock = lock_folder(data_dir).map_err(|error| match error {
        TryLockError::WouldBlock => StartError::Locked(data_dir.into()),
        TryLockError::Error(cause) => unusable(cause),
    })?;
    let cannot_listen = |cause| StartError::Listen { address: options.listen(), cause };
    let socket = TcpListener::bind(options.listen()).await.map_err(cannot_listen)?;
    let addresses = options.addresses(socket.local_addr().map_err(cannot_listen)?, &process.host);

    let brought = options.certificate_files().map(|files| files.read()).transpose()?;
    let audit = Audit::open(data_dir, options.audit_log_size.0).map_err(unusable)?;

    let served = Served::read(options, data_dir).await?;
    let (store, root_key) = patiently(|| open_store(options, data_dir, &served)).await?;
    let serving = Serving::new(root_key.issuer()?, addresses.names, brought)?;
    let tls = Arc::new(Handshakes::new(serving.clone().config()?));
    let member = Member::new(Member::API_SERVER, process);
    let server = Arc::new(Server {
        store,
        cache: Default::default(),
        keys: Keys::new(&root_key),
        version: process.version.clone(),
        readiness: Default::default(),
        tokens: root_key.tokens.clone(),
        authority_der: root_key.authority_der.clone(),
        url: addresses.advertised,
        peers: Default::default(),
        hearing: Hearing::new(&member.metadata.name, options.heartbeat_ttl.0).into(),
        renewed_at: Instant::now().into(),
        summary_due: Default::default(),
        compaction_failure: Default::default(),
        started: Instant::now(),
        calls: Default::default(),
        snapshots: Snapshots::new(options, data_dir, root_key.fingerprint(), served),
        capacity: Capacity::new(options.max_watches as usize),
        audit,
        metrics: Metrics::new(metrics),
        census: Default::default(),
        plain_console: options.plain_console,
    });
    let (mut tasks, shared) = (JoinSet::new(), server.clone());
    tasks.spawn(async move { snapshots::mend(&shared).await });
    patiently(|| async { Ok(snapshots::recall(&server).await?) }).await?;
    patiently(|| check_fitness(&server, process)).await?;
    patiently(|| async { Ok(cache::load(&server.cache, &server.store, &server.keys).await?) }).await?;

    let shared = server.clone();
    tasks.spawn(async move { cache::follow(&shared.cache, &shared.store, &shared.keys).await });
    let has_built_ins = patiently(|| try_built_ins(&server)).await?;
    patiently(|| first_renewal(&server, &member)).await?;
    snapshots::keep_record(&server).await;
    let credentials = CredentialFiles::new(data_dir, &root_key, &server.url);
    let owes_credentials = match write_join_token(&server, data_dir).await.and(credentials.write().await) {
        Err(error) if is_out_of_space(&error) => {
            tracing::warn!(%error, "some credentials will be written to the data folder only once it has room");
            true
        }
        written => written.map(|()| false).map_err(unusable)?,
    };

    let (shared, announced, closing) = (server.clone(), member.clone(), watch::Sender::new(()));
    let policy = options.etcd_compaction.unwrap_or_default();
    tasks.spawn(async move {
        tokio::join!(readiness::probe(&shared), presence::compact(&shared, policy), shared.keys.follow_file());
    });
    let shared = server.clone();
    tasks.spawn(async move {
        let owed = async {
            if !has_built_ins {
                presence::create_built_ins_once_there_is_room(&shared).await;
            }
        };
        tokio::join!(snapshots::tend(&shared), owed);
    });
    let shared = server.clone();
    let announcing = tasks.spawn(async move {
        let refusal = presence::announce(&shared, &announced).await;
        tracing::error!("{refusal}");
    });
    let (shared, folder) = (server.clone(), data_dir.to_owned());
    tasks.spawn(async move {
        let owed = async {
            if owes_credentials {
                credentials.write_once_there_is_room().await;
            }
        };
        tokio::join!(shared.audit.keep_writing(), follow_join_token(&shared, &folder), owed);
    });
    if let Some(files) = options.certificate_files() {
        tasks.spawn(async move { serving.reload(files).await });
    }
    tasks.spawn(listener::serve(socket, tls, server.clone(), closing.subscribe()));
    tracing::info!(url = %server.url, "the API server is ready");
    Ok(Running { server, member, local_url: addresses.local, tasks, announcing, closing, _lock: lock })
}

fn lock_folder(data_dir: &Path) -> Result<File, TryLockError> {
    DirBuilder::new().recursive(true).mode(0o700).create(data_dir).map_err(TryLockError::Error)?;
    let lock = File::options().append(true).create(true).open(data_dir.join("server.lock"));
    let lock = lock.map_err(TryLockError::Error)?;
    lock.try_lock().map(|()| lock)
}

/// Repeats a step for as long as it fails only because the store is away or full.
async fn patiently<T, F: Future<Output = Result<T, StartError>>>(step: impl Fn() -> F) -> Result<T, StartError> {
    use StoreError::{Compacted, Full, OutcomeUnknown, Replaced, Unavailable};
    let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
    loop {
        match step().await {
            Err(
                error @ (StartError::Store(Unavailable(_) | OutcomeUnknown(_) | Compacted | Replaced | Full)
                | StartError::BuiltIns(Status { reason: Reason::ServiceUnavailable | Reason::Timeout, .. })),
            ) => tracing::warn!(%error, "waiting for the store"),
            outcome => return outcome,
        }
        backoff.wait().await;
    }
}

async fn open_store(options: &Options, data_dir: &Path, served: &Served) -> Result<(Store, RootKey), StartError> {
    let path = options.root_key_file.clone().unwrap_or_else(|| data_dir.join("root.key"));
    let connection = Connection::open(options.store_location(data_dir), &options.region).await?;
    served.check(&connection).await?;
    let is_empty = connection.pinned_fingerprint().await?.is_none();
    let root_key = match RootKey::read(&path)? {
        Some(root_key) => root_key,
        None if is_empty => RootKey::generate(&path)?,
        None => return Err(StartError::MissingRootKey(path)),
    };
    Ok((connection.claim(&root_key.fingerprint()).await?, root_key))
}

/// Comes before the rest is read, which a server that fails this might not understand.
async fn check_fitness(server: &Server, process: &Process) -> Result<(), StartError> {
    let only_record = async |plural: &str| {
        let page = server.store.scan(&format!("{plural}/")).await?.next_page().await?;
        Ok::<_, StoreError>(page.into_iter().flatten().next())
    };
    if let Some(record) = only_record(Cluster::INFO.plural).await?
        && let Ok(cluster) = serde_json::from_slice(&record.value)
    {
        orch_admission::check_version(&process.version, &cluster).map_err(StartError::Outdated)?;
    }
    if let Some(record) = only_record(Keyring::INFO.plural).await? {
        server.keys.checker()(&record.key, &record.value)?;
    }
    Ok(())
}

/// Returns false if they must wait: a cluster whose store is full must still be readable.
async fn try_built_ins(server: &Server) -> Result<bool, StartError> {
    let holds_a_cluster = server.cache.read().object::<Cluster>(&Cluster::key()).is_some();
    match presence::create_built_ins(server).await {
        Ok(()) => Ok(true),
        Err(status) if status.reason == Reason::StoreFull && holds_a_cluster => {
            tracing::warn!(%status, "some built-in objects will be written only once the store has room");
            Ok(false)
        }
        Err(status) => Err(StartError::BuiltIns(status)),
    }
}

async fn first_renewal(server: &Server, member: &Member) -> Result<(), StartError> {
    // A full store must still be readable. Nothing can advance its version either.
    match presence::renew(server, member).await {
        Err(status) if status.reason == Reason::Outdated => return Err(StartError::Outdated(status)),
        // An earlier attempt, whose answer was lost, has made it.
        Err(status) if status.reason == Reason::AlreadyExists => {}
        Err(status) if status.reason != Reason::StoreFull => return Err(StartError::BuiltIns(status)),
        _ => {}
    }
    Ok(server.catch_up_regardless().await?)
}

impl Running {
    /// The address that this server gives others.
    pub fn url(&self) -> &ServerUrl {
        &self.server.url
    }

    /// How the rest of this process reaches the cluster.
    pub fn local_config(&self) -> Config {
        Config::new(vec![self.local_url.clone()], self.server.authority_der.clone())
    }

    /// The same token as in the data folder, which may not have had room for it.
    pub fn token_of(&self, identity: Identity) -> String {
        self.server.tokens.issue(identity, None)
    }

    /// Resolves only if a task that must run for ever has panicked, or the cluster has left this server behind.
    pub async fn broken(&mut self) {
        self.tasks.join_next().await;
    }

    pub async fn stop(mut self) {
        self.server.capacity.drain().await;
        // No renewal may follow the farewell.
        self.announcing.abort();
        let stopped = serde_json::json!({"spec": {"stopped": true}});
        let farewell = Write::new(Action::Patch, Kind::Member, self.member.metadata.key(), &stopped);
        // If this fails, the record merely counts for longer.
        drop(tokio::time::timeout(Duration::from_secs(1), Writer::internal(&self.server).one(farewell)).await);
        self.tasks.shutdown().await;
        snapshots::keep_record(&self.server).await;
        self.server.turn_unready("it is shutting down".into());
        // An exec over a WebSocket has left its connection's care, and this lets its last words reach the client.
        tokio::time::sleep(Duration::from_millis(50)).await;
        self.closing.send_replace(());
        self.closing.closed().await;
        self.server.audit.flush().await;
    }
}
