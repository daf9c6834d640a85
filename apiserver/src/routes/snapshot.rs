//! Snapshots over HTTP.

use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use orch_api::{Identity, Reason, Status};
use tokio::sync::mpsc;

use super::exchange::{Exchange, json};
use crate::snapshots;

/// A reader that takes no page in this time has gone.
const READER_PATIENCE: Duration = Duration::from_secs(60);

/// A snapshot holds every object, and a restore rewrites every role, so no role grants either.
fn authorize(exchange: &Exchange) -> Result<(), Status> {
    if exchange.caller == Identity::Admin {
        return Ok(());
    }
    Err(Status::new(Reason::Forbidden, format!("{} may not save or restore snapshots", exchange.caller)))
}

pub(super) async fn save(exchange: Exchange) -> Result<Response, Status> {
    authorize(&exchange)?;
    let (sender, mut receiver) = mpsc::channel(1);
    let server = exchange.server.clone();
    tokio::spawn(async move {
        let sender = &sender;
        let send = |item| async move {
            let gone = |_| Status::new(Reason::Timeout, "the snapshot's reader has gone, or is too slow");
            sender.send_timeout(item, READER_PATIENCE).await.map_err(gone)
        };
        if let Err(status) = snapshots::save(&server, |chunk| send(Ok(chunk))).await {
            tracing::warn!(%status, "a snapshot was not finished");
            drop(send(Err(status)).await);
        }
    });
    // A failure at the start is an answer of its own. A later one breaks off the body, which then has no checksum.
    let first = receiver.recv().await.transpose()?;
    let chunks = stream::iter(first.map(Ok)).chain(stream::poll_fn(move |context| receiver.poll_recv(context)));
    Ok(([("content-type", "application/octet-stream")], Body::from_stream(chunks)).into_response())
}

pub(super) async fn restore(exchange: Exchange) -> Result<Response, Status> {
    authorize(&exchange)?;
    snapshots::restore(exchange.server.clone(), exchange.take_body()).await?;
    Ok(json(&serde_json::json!({})))
}

pub(super) async fn reconcile(exchange: Exchange) -> Result<Response, Status> {
    authorize(&exchange)?;
    snapshots::reconcile(&exchange.server).await?;
    Ok(json(&serde_json::json!({})))
}
