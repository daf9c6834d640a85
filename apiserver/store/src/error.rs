use std::{error::Error, io, path::PathBuf};

/// Why a call failed. A transaction that fails was not applied, unless the error is `OutcomeUnknown`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("a condition of the write does not hold")]
    Conflict,
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("the write may or may not have been applied: {0}")]
    OutcomeUnknown(String),
    #[error("the store is out of space")]
    Full,
    #[error("the write has {size} {unit}, and the limit is {limit}")]
    TooLarge {
        size: usize,
        limit: usize,
        unit: &'static str,
    },
    /// The history that a watch or a scan needs is gone. Scan again.
    #[error("that part of the store's history is no longer kept")]
    Compacted,
    /// Versions from before mean nothing now. Scan again; the same `Store` carries on.
    #[error("the store's contents were replaced")]
    Replaced,
    #[error("another restore is under way")]
    Busy,
    /// A store that was claimed has become empty. It works again once it is restored or claimed anew.
    #[error("the store was erased while in use; restore it, or restart this server to begin an empty cluster")]
    Erased,
    #[error("the store belongs to the root key with fingerprint {pinned}, but this server's key has {offered}")]
    WrongRootKey { pinned: String, offered: String },
    #[error("the store has format {found}, and this orch reads formats up to {supported}; run a newer orch")]
    NewerFormat { found: u32, supported: u32 },
    #[error("{} is in use by another process", path.display())]
    Locked { path: PathBuf },
    #[error("the store is damaged: {0}")]
    Corrupt(String),
    /// The options or the transaction make no sense, and trying again will not help.
    #[error("{0}")]
    Invalid(String),
}

/// Whether a write failed for want of room, on the disk or within a limit on its use.
pub fn is_out_of_space(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge
    )
}

/// An error and its causes on one line. `StoreError` is shared between callers, so it keeps causes as text.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
