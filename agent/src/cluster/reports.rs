//! Writes the status of each allocation that the cluster has wrong. Changes during one request share the next.

use std::collections::HashSet;
use std::time::Duration;

use orch_agent_core::DueReport;
use orch_api::wire::{Action, BATCH_PATH, Batch, BatchReply, Write};
use orch_api::{Kind, Reason};
use orch_backoff::Backoff;
use orch_client::Request;
use tokio::time::{Instant, sleep_until};

use crate::causes::RetryLog;
use crate::session::{REQUEST_TIMEOUT, Session};
use crate::table::SharedTable;

const REPORTS_PER_REQUEST: usize = 256;

pub(super) async fn report(table: SharedTable, session: Session) {
    let mut changes = table.changes();
    let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
    let mut retry_log = RetryLog::default();
    // Set aside, so that a report that is always refused delays no other.
    let mut refused = HashSet::new();
    let mut retry_at = Instant::now();
    loop {
        if Instant::now() >= retry_at {
            table.lock().touch(refused.drain());
        }
        changes.mark_unchanged();
        let reports = table.lock().take_reports(REPORTS_PER_REQUEST);
        if reports.is_empty() {
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep_until(retry_at), if !refused.is_empty() => {}
            }
            continue;
        }
        let version = table.lock().cluster_version().clone();
        let transactions = reports.iter().map(
            |DueReport {
                 number,
                 uid,
                 key,
                 report,
             }| {
                vec![
                    Write::new(
                        Action::PatchStatus,
                        Kind::Allocation,
                        key.clone(),
                        &report.patch(*number, &version),
                    )
                    .if_uid(*uid),
                ]
            },
        );
        let batch = Batch {
            fence: None,
            transactions: transactions.collect(),
        };
        let request = Request::post(BATCH_PATH)
            .json(&batch)
            .repeatable()
            .timeout(REQUEST_TIMEOUT);
        let uids = reports.into_iter().map(|due| due.uid);
        match session.ask::<BatchReply>(request).await {
            Ok(reply) => {
                let had_refusals = !refused.is_empty();
                for (uid, failure) in uids.zip(reply.failures) {
                    let Some(status) = failure else { continue };
                    // These only mean that the feed has news on its way.
                    if !matches!(status.reason, Reason::NotFound | Reason::Conflict) {
                        retry_log.failed("report an allocation", &status);
                    }
                    refused.insert(uid);
                }
                if refused.is_empty() {
                    backoff.reset();
                    retry_log.succeeded();
                } else if !had_refusals {
                    retry_at = Instant::now() + backoff.next_delay();
                }
            }
            Err(error) => {
                if !error.is_transient() {
                    retry_log.failed("report allocations", &error);
                }
                table.lock().touch(uids);
                backoff.wait().await;
            }
        }
    }
}
