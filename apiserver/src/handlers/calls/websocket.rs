//! The WebSocket that Kubernetes clients open for exec and port forwarding.

use std::future::ready;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::stream::{BoxStream, SplitSink};
use futures::{SinkExt, StreamExt};
use http::StatusCode;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use orch_api::{Reason, Status};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message as Frame};

use crate::request::RequestContext;

const LONGEST_MESSAGE: usize = 1 << 20;
/// While the task ignores its input, the socket is not read. Writing then shows both ends that the other is there.
const KEEP_ALIVE: Duration = Duration::from_secs(2);
/// How long a caller has to read what is left once the session is over.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(300);
const CLOSING: Duration = Duration::from_secs(30);

type Writer = SplitSink<WebSocketStream<TokioIo<Upgraded>>, Frame>;
type Reader = BoxStream<'static, Bytes>;

/// The response that accepts the socket, and what gives the socket once that has been sent.
pub(super) fn accept(
    context: &RequestContext,
    upgrade: Option<OnUpgrade>,
    protocols: &[&'static str],
) -> Result<(Response, impl Future<Output = Option<(Writer, Reader)>> + use<>), Status> {
    let offers = context.headers.get_all("sec-websocket-protocol").iter();
    let offered: Vec<_> = offers
        .filter_map(|list| list.to_str().ok())
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .collect();
    let protocol = protocols.iter().copied().find(|protocol| offered.contains(protocol));
    let key = context.header("sec-websocket-key").to_owned();
    let is_websocket = context.header("upgrade").eq_ignore_ascii_case("websocket")
        && context.header("sec-websocket-version") == "13"
        && !key.is_empty();
    let (true, Some(protocol), Some(upgrade)) = (is_websocket, protocol, upgrade) else {
        let message = format!(
            "this needs a WebSocket over HTTP/1.1, with the protocol {}",
            protocols.join(" or ")
        );
        return Err(Status::new(Reason::BadRequest, message));
    };
    let proof = derive_accept_key(key.as_bytes());
    let headers = [
        ("connection", "upgrade"),
        ("upgrade", "websocket"),
        ("sec-websocket-accept", proof.as_str()),
        ("sec-websocket-protocol", protocol),
    ];
    Ok((
        (StatusCode::SWITCHING_PROTOCOLS, headers).into_response(),
        open(upgrade),
    ))
}

async fn open(upgrade: OnUpgrade) -> Option<(Writer, Reader)> {
    let limit = Some(LONGEST_MESSAGE);
    let config = WebSocketConfig::default()
        .read_buffer_size(32 << 10)
        .max_message_size(limit)
        .max_frame_size(limit);
    let stream = TokioIo::new(upgrade.await.ok()?);
    let (writer, reader) = WebSocketStream::from_raw_socket(stream, Role::Server, Some(config))
        .await
        .split();
    let frames = reader.take_while(|frame| ready(frame.as_ref().is_ok_and(|frame| !frame.is_close())));
    Some((writer, frames.filter_map(|frame| ready(message(frame))).boxed()))
}

fn message(frame: tungstenite::Result<Frame>) -> Option<Bytes> {
    let frame = frame.ok().filter(|frame| frame.is_binary() || frame.is_text());
    frame.map(Frame::into_data)
}

/// Runs `session`, and sends what it queues. If the socket fails, the session is dropped.
pub(super) async fn send_all<Message>(
    mut writer: Writer,
    mut queued: mpsc::Receiver<Message>,
    encode: fn(Message) -> Bytes,
    session: impl Future<Output = ()>,
) {
    let sending = async {
        loop {
            let frame = match timeout(KEEP_ALIVE, queued.recv()).await {
                Ok(Some(message)) => Frame::Binary(encode(message)),
                Ok(None) => break,
                Err(_) => Frame::Pong(Default::default()),
            };
            writer.send(frame).await?;
        }
        writer
            .send(Frame::Close(Some(CloseFrame {
                code: CloseCode::Normal,
                reason: "".into(),
            })))
            .await
    };
    let overdue = async {
        session.await;
        sleep(DRAIN_TIMEOUT).await;
    };
    tokio::select! {
        _ = sending => {}
        () = overdue => {}
    }
}

/// Closing a socket that has unread input resets it, and the caller could lose the end of the output.
pub(super) async fn linger(reader: Reader) {
    let _ = timeout(CLOSING, reader.count()).await;
}
