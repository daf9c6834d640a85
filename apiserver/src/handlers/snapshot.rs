//! Snapshots over HTTP.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse;
use futures::{StreamExt, stream};
use orch_api::{Identity, Reason, Status};
use tokio::sync::mpsc;
use tracing::Instrument;

use crate::request::Caller;
use crate::response::{Reply, json};
use crate::snapshots::{Restorer, Saver, rewind};
use crate::trust::CredentialFiles;

/// A reader that takes no page in this time has gone.
const READER_TIMEOUT: Duration = Duration::from_secs(60);

/// A snapshot holds every object, and a restore rewrites every role, so no role grants either.
fn authorize(caller: &Caller) -> Result<(), Status> {
    if *caller.identity() == Identity::Admin {
        return Ok(());
    }
    Err(Status::new(
        Reason::Forbidden,
        format!("{} may not save or restore snapshots", caller.name()),
    ))
}

pub(crate) async fn save(State(saver): State<Arc<Saver>>, caller: Caller) -> Reply {
    authorize(&caller)?;
    let (sender, mut receiver) = mpsc::channel(1);
    let saving = async move {
        let sender = &sender;
        let send = |item| async move {
            let gone = |_| Status::new(Reason::Timeout, "the snapshot's reader has gone, or is too slow");
            sender.send_timeout(item, READER_TIMEOUT).await.map_err(gone)
        };
        if let Err(status) = saver.save(|chunk| send(Ok(chunk))).await {
            tracing::warn!(%status, "a snapshot was not finished");
            drop(send(Err(status)).await);
        }
    };
    tokio::spawn(saving.in_current_span());
    // A failure at the start is an answer of its own. A later one breaks off the body, which then has no checksum.
    let first = receiver.recv().await.transpose()?;
    let chunks = stream::iter(first.map(Ok)).chain(stream::poll_fn(move |context| receiver.poll_recv(context)));
    Ok((
        [("content-type", "application/octet-stream")],
        Body::from_stream(chunks),
    )
        .into_response())
}

pub(crate) async fn restore(
    State(restorer): State<Arc<Restorer>>,
    State(files): State<Arc<CredentialFiles>>,
    caller: Caller,
    body: Body,
) -> Reply {
    authorize(&caller)?;
    restorer.restore(body).await?;
    // The snapshot may know of a revocation that this cluster did not. If this fails, the server keeps trying.
    drop(files.write().await);
    Ok(json(&serde_json::json!({})))
}

pub(crate) async fn reconcile(State(restorer): State<Arc<Restorer>>, caller: Caller) -> Reply {
    authorize(&caller)?;
    rewind::reconcile(&restorer).await?;
    Ok(json(&serde_json::json!({})))
}
