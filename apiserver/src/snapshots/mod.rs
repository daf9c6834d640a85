//! Taking snapshots, restoring them, and noticing that the store was restored by other means or is the wrong one.

mod memory;
mod options;
mod restore;
mod rewind;
mod save;
mod schedule;
mod served;

use std::path::{Path, PathBuf};

use orch_api::{Reason, Status};
use orch_store::StoreError;
use tokio::sync::{Notify, Semaphore};

pub(crate) use self::memory::recall;
pub(crate) use self::options::SnapshotOptions;
pub(crate) use self::restore::restore;
pub(crate) use self::rewind::{check_receipt, mend, receipt, reconcile};
pub(crate) use self::save::save;
pub(crate) use self::served::{Served, WrongStore, keep_record};
use crate::server::Server;

/// Each holds a page of the store in memory, and on the embedded store keeps old pages from being reused.
const SAVES_AT_ONCE: usize = 4;

pub(crate) struct Snapshots {
    options: SnapshotOptions,
    data_dir: PathBuf,
    region: String,
    fingerprint: String,
    saves: Semaphore,
    restores: Semaphore,
    sweep_due: Notify,
    pub(crate) served: Served,
}

impl Snapshots {
    pub(crate) fn new(options: &crate::Options, data_dir: &Path, fingerprint: String, served: Served) -> Self {
        Self {
            options: options.snapshots.clone(),
            data_dir: data_dir.into(),
            region: options.region.clone(),
            fingerprint,
            saves: Semaphore::new(SAVES_AT_ONCE),
            restores: Semaphore::new(1),
            sweep_due: Notify::new(),
            served,
        }
    }
}

/// The background work of a server that is ready. Never returns.
pub(crate) async fn tend(server: &Server) {
    tokio::join!(memory::remember(server), served::follow(server), restore::sweep(server), schedule::run(server));
}

fn status_of(error: StoreError) -> Status {
    let reason = match error {
        StoreError::Busy => Reason::Conflict,
        StoreError::Full => Reason::StoreFull,
        StoreError::OutcomeUnknown(_) => Reason::Timeout,
        StoreError::Unavailable(_) | StoreError::Replaced | StoreError::Compacted => Reason::ServiceUnavailable,
        _ => Reason::InternalError,
    };
    Status::new(reason, error.to_string())
}
