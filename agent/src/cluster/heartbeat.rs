//! Heartbeats. They share no queue with the agent's other work.

use std::time::Duration;

use orch_api::wire::HeartbeatReply;
use orch_api::{Time, WithReceipt};
use orch_backoff::Backoff;
use orch_client::{ClientError, Request};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::causes::RetryLog;
use crate::health::SharedHealth;
use crate::session::{CredentialState, Session};

/// How long the first heartbeat waits for the first status report, which should precede the node's turning ready.
const INTRODUCTION: Duration = Duration::from_secs(1);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(2);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);

pub(super) async fn beat(health: SharedHealth, session: Session, introduced: CancellationToken) {
    let _ = timeout(INTRODUCTION, introduced.cancelled()).await;
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(1));
    let mut interval = DEFAULT_INTERVAL;
    let mut retry_log = RetryLog::default();
    loop {
        let sent_at = Instant::now();
        // Leaves room for three tries after the interval, which is at most a quarter of the TTL.
        let deadline = (interval * 9 / 10).max(Duration::from_millis(250));
        let heartbeat = WithReceipt {
            message: (),
            receipt: session.receipt.borrow().clone(),
        };
        let request = Request::post(format!("{}/heartbeat", session.node_path)).json(&heartbeat);
        let asking = async {
            let sent = session.client.send(request.repeatable().timeout(deadline)).await;
            let response = sent.inspect_err(|error| session.note(error))?;
            Ok::<_, ClientError>((response.date, response.json::<WithReceipt<HeartbeatReply>>().await?))
        };
        match asking.await {
            Ok((
                date,
                WithReceipt {
                    message: reply,
                    receipt,
                },
            )) => {
                health.change(|health| {
                    health.controllers_are_away = reply.controllers_are_away;
                    // A slow answer would look like a clock that is ahead.
                    if let Some(date) = date
                        && sent_at.elapsed() < Duration::from_secs(1)
                    {
                        health.compare_clock(date, Time::now());
                    }
                });
                session.receipt.send_replace(receipt);
                if retry_log.succeeded() {
                    tracing::info!("heartbeats reach the cluster again");
                }
                session.set_credential_state(if reply.location_is_unrecorded {
                    CredentialState::LocationUnrecorded
                } else if reply.credential_is_outdated {
                    CredentialState::Outdated
                } else {
                    CredentialState::Good
                });
                backoff.reset();
                interval = reply.interval.0.max(SHORTEST_INTERVAL);
                sleep_until(sent_at + interval).await;
            }
            Err(error) => {
                retry_log.failed("send a heartbeat", &error);
                tokio::time::sleep(backoff.next_delay().min(deadline)).await;
            }
        }
    }
}
