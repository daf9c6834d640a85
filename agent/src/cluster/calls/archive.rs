//! A local volume that is moving away.

use orch_api::wire::ArchivePart;
use orch_client::ClientError;

use super::line::{Line, hang_up};
use crate::local::Sending;

pub(super) async fn send(sending: Sending, part: ArchivePart, mut line: Line) -> Result<(), ClientError> {
    let output = &line.output;
    let sent = tokio::select! {
        sent = sending.send(part, |chunk| output.send(chunk)) => sent,
        outcome = hang_up(&mut line.input) => return outcome,
    };
    match sent {
        Ok(()) => line.finish().await,
        Err(error) => {
            tracing::warn!("cannot send a local volume to its end: {error}");
            Ok(())
        }
    }
}
