//! How the store's failures are told to whoever saves or restores.

use orch_api::{Reason, Status};
use orch_store::StoreError;

pub(super) fn status_of(error: StoreError) -> Status {
    let reason = match error {
        StoreError::Busy => Reason::Conflict,
        StoreError::Full => Reason::StoreFull,
        StoreError::OutcomeUnknown(_) => Reason::Timeout,
        StoreError::Unavailable(_) | StoreError::Replaced | StoreError::Compacted => Reason::ServiceUnavailable,
        _ => Reason::InternalError,
    };
    Status::new(reason, error.to_string())
}
