//! Sends the allocations' events, many in one request.

use std::time::Duration;

use orch_api::wire::{BATCH_PATH, Batch, BatchReply, Write};
use orch_api::{NodeName, Reason};
use orch_backoff::Backoff;
use orch_client::Request;

use crate::causes::RetryLog;
use crate::session::{REQUEST_TIMEOUT, Session};
use crate::table::SharedTable;

const EVENTS_PER_REQUEST: usize = 256;
/// Lets the status go first, and the events of one start or stop share a commit.
const GATHERING: Duration = Duration::from_millis(250);

pub(super) async fn send(table: SharedTable, node: NodeName, session: Session) {
    let mut retry_log = RetryLog::default();
    loop {
        tokio::time::sleep(GATHERING).await;
        let events = table.lock().take_events(EVENTS_PER_REQUEST, &node);
        if events.is_empty() {
            table.event_queued().await;
            continue;
        }
        let batch = Batch {
            fence: None,
            transactions: events.iter().map(|event| vec![Write::create(event)]).collect(),
        };
        let mut backoff = Backoff::new(GATHERING, Duration::from_secs(5));
        // An event has its name already, so sending it again makes no second one.
        let outcome = loop {
            let request = Request::post(BATCH_PATH)
                .json(&batch)
                .repeatable()
                .timeout(REQUEST_TIMEOUT);
            match session.ask::<BatchReply>(request).await {
                Err(error) if error.is_transient() => backoff.wait().await,
                outcome => break outcome,
            }
        };
        match outcome {
            Ok(reply) => {
                // Its allocation or its namespace may be gone by now.
                if let Some(refusal) = reply
                    .failures
                    .into_iter()
                    .flatten()
                    .find(|one| one.reason != Reason::AlreadyExists)
                {
                    tracing::debug!(%refusal, "an event was refused");
                }
                retry_log.succeeded();
            }
            Err(error) => retry_log.failed("send events", &error),
        }
    }
}
