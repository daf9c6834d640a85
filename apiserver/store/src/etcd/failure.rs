//! Sorts etcd's errors by what they let us conclude.

use std::error::Error;

use tonic::{Code, ConnectError, Status};

use crate::StoreError;
use crate::error::describe;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// The request never reached etcd's log, so even a write may be sent again.
    #[error("{0}")]
    NotAccepted(String),
    /// etcd will not take the request as it is.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unknown(String),
    /// Says nothing about the write: etcd also answers so after applying the one that crosses its quota.
    #[error("out of space")]
    NoSpace,
    #[error("the revision is compacted")]
    Compacted,
    #[error("the revision is in the future")]
    FutureRevision,
    #[error("the reply is too large")]
    ReplyTooLarge,
}

impl Failure {
    pub(super) fn of_read(self) -> StoreError {
        match self {
            Self::Compacted => StoreError::Compacted,
            Self::FutureRevision => StoreError::Replaced,
            Self::NoSpace => StoreError::Full,
            other => StoreError::Unavailable(other.to_string()),
        }
    }
}

impl From<etcd_client::Error> for Failure {
    fn from(error: etcd_client::Error) -> Self {
        match error {
            etcd_client::Error::GRpcStatus(status) => classify(&status),
            other => Self::Unknown(other.to_string()),
        }
    }
}

fn classify(status: &Status) -> Failure {
    let text = status.source().map_or_else(|| status.message().to_owned(), describe);
    if std::iter::successors(status.source(), |&cause| cause.source()).any(|cause| cause.is::<ConnectError>()) {
        return Failure::NotAccepted(text);
    }
    // etcd gives many errors one code. Their texts are part of its protocol: its own client matches on them.
    match (status.code(), status.message().strip_prefix("etcdserver: ")) {
        (_, Some("no leader" | "too many requests")) => Failure::NotAccepted(text),
        (_, Some("mvcc: database space exceeded")) => Failure::NoSpace,
        (_, Some("mvcc: required revision has been compacted")) => Failure::Compacted,
        (_, Some("mvcc: required revision is a future revision")) => Failure::FutureRevision,
        (Code::OutOfRange, None) => Failure::ReplyTooLarge,
        (Code::InvalidArgument | Code::PermissionDenied | Code::Unauthenticated, _) => Failure::Refused(text),
        _ => Failure::Unknown(text),
    }
}
