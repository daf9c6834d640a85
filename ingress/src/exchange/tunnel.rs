//! Passes bytes both ways, for a WebSocket or a route of plain TCP.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::attempts::Attempts;
use super::client::Client;
use super::record::Record;
use super::refusal::Refusal;
use crate::proxy::Proxy;
use crate::table::Target;
use crate::upstream::connect;

/// So long, a tunnel is waited for like a request, which it may well be carrying.
const YOUTH: Duration = Duration::from_secs(1);

pub(super) async fn after_upgrade([client, instance]: [OnUpgrade; 2], record: Record) {
    if let Ok((client, instance)) = tokio::try_join!(client, instance) {
        copy(TokioIo::new(client), TokioIo::new(instance), record).await;
    }
}

pub(crate) async fn pass_on(client: Client, socket: impl AsyncRead + AsyncWrite + Unpin, port: u16) {
    let client = Arc::new(client);
    let (open, _) = client.watch.begin_request();
    let mut record = Record::new(client.clone(), open, client.peer.address, None);
    match reach(&client.proxy, Target::Port(port), &mut record).await {
        Ok(instance) => {
            record.note_answer(StatusCode::OK, false);
            copy(socket, instance, record).await;
        }
        Err(refusal) => record.note_refusal(refusal),
    }
}

async fn reach(proxy: &Proxy, target: Target<'_>, record: &mut Record) -> Result<TcpStream, Refusal> {
    record.meter = proxy.table.read().backend(target).map(|backend| backend.meter.clone());
    let mut attempts = Attempts::new(proxy, target, record.began_at);
    loop {
        let lease = attempts.next().await?;
        match connect(lease.endpoint().address).await {
            Ok(stream) => {
                record.lease = Some(lease);
                return Ok(stream);
            }
            Err(error) => attempts.note_unreachable(&lease, &error),
        }
    }
}

async fn copy(
    mut client: impl AsyncRead + AsyncWrite + Unpin,
    mut instance: impl AsyncRead + AsyncWrite + Unpin,
    mut record: Record,
) {
    let mut copying = pin!(copy_bidirectional(&mut client, &mut instance));
    let copied = match timeout(YOUTH, &mut copying).await {
        Ok(copied) => copied,
        Err(_) => {
            if let Some(lease) = &mut record.lease {
                lease.load.let_go();
            }
            tokio::select! {
                copied = copying => copied,
                () = record.open.watch().expired() => return,
            }
        }
    };
    record.bytes = copied.map_or(0, |(_, to_client)| to_client);
}
