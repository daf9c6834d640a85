//! Brings a server up, in the order that its checks need.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use orch_api::{Cluster, Keyring, Process, Reason, Resource, Status};
use orch_backoff::Backoff;
use orch_store::{Connection, Store, StoreError, is_out_of_space};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::audit::AuditLog;
use crate::error::StartError;
use crate::handshakes::Handshakes;
use crate::keyring::Keys;
use crate::listener::Listener;
use crate::membership::Membership;
use crate::options::Options;
use crate::reader::Reader;
use crate::running::Running;
use crate::snapshots::{Served, highest_version, rewind, schedule};
use crate::trust::{RootKey, Serving};
use crate::wiring::{Inputs, Wiring};
use crate::writer::Writer;
use crate::{built_ins, cache, compaction, probe, router, sign_on};

/// Waits for as long as it takes for etcd to answer. `metrics` holds those of the rest of the process.
pub async fn start(
    options: &Options,
    data_dir: &Path,
    process: &Process,
    metrics: Registry,
) -> Result<Running, StartError> {
    let unusable = |cause| StartError::DataFolder {
        path: data_dir.into(),
        cause,
    };
    let lock = lock_folder(data_dir).map_err(|error| match error {
        TryLockError::WouldBlock => StartError::Locked(data_dir.into()),
        TryLockError::Error(cause) => unusable(cause),
    })?;
    let cannot_listen = |cause| StartError::Listen {
        address: options.listen(),
        cause,
    };
    let socket = TcpListener::bind(options.listen()).await.map_err(cannot_listen)?;
    let addresses = options.addresses(socket.local_addr().map_err(cannot_listen)?, &process.host);

    let custom = options.certificate_files().map(|files| files.read()).transpose()?;
    let audit_log = AuditLog::open(data_dir, options.audit_log_size.0).map_err(unusable)?;

    let served = Served::read(options, data_dir).await?;
    let (store, root_key) = retry(|| open_store(options, data_dir, &served)).await?;
    let url = addresses.advertised;
    let parts = Wiring::new(Inputs {
        options,
        data_dir,
        process,
        url,
        store,
        root_key,
        served,
        audit_log,
        metrics,
    });
    let serving = Serving::new(parts.trust.authorities.clone(), addresses.names, custom)?;
    let handshakes = Handshakes::new(serving.clone().config()?);

    let mut tasks = JoinSet::new();
    let release = process.version.clone();
    tasks.spawn(task(&parts, |parts| async move {
        rewind::repair(&parts.restorer, &release).await
    }));
    retry(|| async { Ok(highest_version::check(&parts.store, data_dir).await?) }).await?;
    retry(|| check_compatibility(&parts.store, &parts.keys, process)).await?;
    retry(|| async { Ok(cache::load(&parts.cache, &parts.store, &parts.keys).await?) }).await?;
    tasks.spawn(task(&parts, |parts| async move {
        cache::follow(&parts.cache, &parts.store, &parts.keys).await
    }));

    let has_built_ins = retry(|| try_built_ins(&parts.reader, &parts.writer)).await?;
    retry(|| first_renewal(&parts.membership, &parts.reader)).await?;
    parts.served.update(&parts.store, &parts.cache).await;
    match parts
        .join_tokens
        .write_file(&parts.cache, data_dir)
        .await
        .and(parts.credential_files.write().await)
    {
        Err(error) if is_out_of_space(&error) => {
            tracing::warn!(%error, "some credentials will be written to the data folder only once it has room");
        }
        written => written.map_err(unusable)?,
    }

    spawn_upkeep(&mut tasks, &parts, options, data_dir);
    // A task that ends means a broken server, so this one stays once it is done.
    if !has_built_ins {
        tasks.spawn(task(&parts, |parts| async move {
            built_ins::create_once_there_is_room(&parts.reader, &parts.writer).await;
            std::future::pending().await
        }));
    }
    let renewing = tasks.spawn(task(&parts, |parts| async move {
        let refusal = parts.membership.keep_renewing().await;
        tracing::error!("{refusal}");
    }));
    if let Some(files) = options.certificate_files() {
        tasks.spawn(async move { serving.reload(files).await });
    }

    let router::Services { with_tls, without_tls } = router::services(&parts);
    let listener = Listener {
        handshakes,
        limits: parts.limits.clone(),
        metrics: parts.metrics.listener.clone(),
        service: with_tls,
        plain_service: without_tls,
        plain_console: options.plain_console(),
    };
    let closing = watch::Sender::new(());
    tasks.spawn(listener.serve(socket, closing.subscribe()));
    tracing::info!(url = %parts.peers.own_url, "the API server is ready");
    Ok(Running {
        parts,
        local_url: addresses.local,
        tasks,
        renewing,
        closing,
        _lock: lock,
    })
}

/// The background work of a server that is ready. None of it ends.
fn spawn_upkeep(tasks: &mut JoinSet<()>, parts: &Wiring, options: &Options, data_dir: &Path) {
    tasks.spawn(task(parts, |parts| async move {
        probe::run(&parts.reader, &parts.calls).await
    }));
    tasks.spawn(task(parts, |parts| async move { parts.issuer.keep_tidy().await }));
    tasks.spawn(task(parts, |parts| async move {
        tokio::join!(
            parts.keys.follow_file(&parts.trust),
            parts.trust.keep_advancing(&parts.reader, &parts.writer),
            parts.credential_files.keep_current(parts.cache.credentials()),
        );
    }));
    tasks.spawn(task(parts, |parts| async move { parts.audit_log.keep_writing().await }));
    tasks.spawn(task(parts, |parts| async move { parts.restorer.sweep().await }));
    tasks.spawn(task(parts, |parts| async move {
        let own_url = parts.peers.own_url.to_string();
        sign_on::keep_reporting(&parts.providers, &parts.reader, &parts.writer, &own_url).await
    }));
    tasks.spawn(task(parts, |parts| async move {
        parts.served.keep_updating(&parts.store, &parts.cache).await
    }));

    let policy = options.etcd_compaction.unwrap_or_default();
    tasks.spawn(task(parts, |parts| async move {
        compaction::run(parts.store.clone(), policy, &parts.compaction).await
    }));

    let snapshots = options.snapshots.clone();
    let data_dir = data_dir.to_owned();
    tasks.spawn(task(parts, |parts| async move {
        tokio::join!(
            highest_version::keep_recording(&parts.cache, &data_dir),
            schedule::run(&snapshots, &data_dir, &parts.saver, &parts.cache, &parts.writer),
            parts.join_tokens.keep_file_current(&parts.cache, &data_dir),
        );
    }));
}

/// Gives `work` a handle of its own on the parts.
fn task<F: Future<Output = ()>>(parts: &Wiring, work: impl FnOnce(Wiring) -> F) -> F {
    work(parts.clone())
}

fn lock_folder(data_dir: &Path) -> Result<File, TryLockError> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(data_dir)
        .map_err(TryLockError::Error)?;
    let lock = File::options()
        .append(true)
        .create(true)
        .open(data_dir.join("server.lock"));
    let lock = lock.map_err(TryLockError::Error)?;
    lock.try_lock().map(|()| lock)
}

/// Repeats a step for as long as it fails only because the store is away or full.
async fn retry<T, F: Future<Output = Result<T, StartError>>>(step: impl Fn() -> F) -> Result<T, StartError> {
    use StoreError::{Compacted, Full, OutcomeUnknown, Replaced, Unavailable};
    let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
    loop {
        match step().await {
            Err(
                error @ (StartError::Store(Unavailable(_) | OutcomeUnknown(_) | Compacted | Replaced | Full)
                | StartError::BuiltIns(Status {
                    reason: Reason::ServiceUnavailable | Reason::Timeout,
                    ..
                })),
            ) => tracing::warn!(%error, "waiting for the store"),
            outcome => return outcome,
        }
        backoff.wait().await;
    }
}

async fn open_store(options: &Options, data_dir: &Path, served: &Served) -> Result<(Store, RootKey), StartError> {
    let path = options
        .root_key_file
        .clone()
        .unwrap_or_else(|| data_dir.join("root.key"));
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
async fn check_compatibility(store: &Store, keys: &Keys, process: &Process) -> Result<(), StartError> {
    let only_record = async |plural: &str| {
        let page = store.scan(&format!("{plural}/")).await?.next_page().await?;
        Ok::<_, StoreError>(page.into_iter().flatten().next())
    };
    if let Some(record) = only_record(Cluster::INFO.plural).await?
        && let Ok(cluster) = serde_json::from_slice(&record.value)
    {
        orch_admission::check_version(&process.version, &cluster).map_err(StartError::Outdated)?;
    }
    if let Some(record) = only_record(Keyring::INFO.plural).await? {
        keys.checker()(&record.key, &record.value)?;
    }
    Ok(())
}

/// Returns false if they must wait: a cluster whose store is full must still be readable.
async fn try_built_ins(reader: &Reader, writer: &Writer) -> Result<bool, StartError> {
    let holds_a_cluster = reader.state().object::<Cluster>(&Cluster::key()).is_some();
    match built_ins::create(reader, writer).await {
        Ok(()) => Ok(true),
        Err(status) if status.reason == Reason::StoreFull && holds_a_cluster => {
            tracing::warn!(%status, "some built-in objects will be written only once the store has room");
            Ok(false)
        }
        Err(status) => Err(StartError::BuiltIns(status)),
    }
}

async fn first_renewal(membership: &Membership, reader: &Reader) -> Result<(), StartError> {
    // A full store must still be readable. Nothing can advance its version either.
    match membership.renew().await {
        Err(status) if status.reason == Reason::Outdated => return Err(StartError::Outdated(status)),
        // An earlier attempt, whose answer was lost, has made it.
        Err(status) if status.reason == Reason::AlreadyExists => {}
        Err(status) if status.reason != Reason::StoreFull => return Err(StartError::BuiltIns(status)),
        _ => {}
    }
    Ok(reader.catch_up_even_if_unready().await?)
}
