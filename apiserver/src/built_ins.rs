//! Writes the objects that every cluster has, and keeps its built-in roles current.

use std::time::Duration;

use orch_api::{Reason, Status};
use tokio::time::sleep;

use crate::reader::Reader;
use crate::writer::Writer;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) async fn create(reader: &Reader, writer: &Writer) -> Result<(), Status> {
    let outdated = orch_authorization::outdated_roles(&reader.state());
    for write in outdated {
        match writer.as_server().one(write).await {
            Err(status) if is_transient(&status) => return Err(status),
            // Another server or an administrator may get there first.
            Err(status) => tracing::warn!(%status, "cannot update a built-in role"),
            Ok(_) => {}
        }
    }
    let writes: Vec<_> = orch_admission::missing_built_ins(&reader.state())
        .into_iter()
        .map(|write| vec![write])
        .collect();
    let mut failures = writer
        .as_server()
        .all(&writes)
        .await
        .into_iter()
        .filter_map(Result::err);
    failures
        .find(|status| status.reason != Reason::AlreadyExists)
        .map_or(Ok(()), Err)
}

/// For a server that has started on a full store.
pub(crate) async fn create_once_there_is_room(reader: &Reader, writer: &Writer) {
    while let Err(status) = create(reader, writer).await {
        if !is_transient(&status) {
            return tracing::error!(%status, "cannot write the built-in objects");
        }
        sleep(RETRY_INTERVAL).await;
    }
}

fn is_transient(status: &Status) -> bool {
    matches!(
        status.reason,
        Reason::ServiceUnavailable | Reason::Timeout | Reason::StoreFull
    )
}
