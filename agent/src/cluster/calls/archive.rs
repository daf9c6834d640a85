//! A local volume that is moving away.

use orch_api::wire::ArchivePart;
use orch_client::ClientError;

use super::reply::{ReplyStream, hang_up};
use crate::local::Sending;

pub(super) async fn send(sending: Sending, part: ArchivePart, mut reply: ReplyStream) -> Result<(), ClientError> {
    let output = &reply.output;
    let sent = tokio::select! {
        sent = sending.send(part, |chunk| output.send(chunk)) => sent,
        outcome = hang_up(&mut reply.input) => return outcome,
    };
    match sent {
        Ok(()) => reply.finish().await,
        Err(error) => {
            tracing::warn!("cannot send a local volume to its end: {error}");
            Ok(())
        }
    }
}
