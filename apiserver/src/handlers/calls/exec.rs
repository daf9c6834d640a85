//! A command inside a task, for a caller that speaks WebSocket or frames.

use std::convert::Infallible;
use std::future::{Ready, pending, ready};
use std::pin::pin;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse;
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use hyper::upgrade::OnUpgrade;
use orch_api::wire::exec::{self, Decoder, Ending, Message};
use orch_api::wire::{CallRequest, ExecOptions};
use orch_api::{Reason, Status, Verb};
use tokio::sync::{Semaphore, mpsc};
use tracing::Instrument;

use super::dialer::{Callee, Dialer, is_forwarded};
use super::subject::Subject;
use super::websocket;
use crate::calls::{CallStream, pass_on};
use crate::reader::Reader;
use crate::request::{RequestContext, Target};
use crate::response::Reply;

/// The later only adds a way to end the input.
const PROTOCOLS: [&str; 2] = ["v5.channel.k8s.io", "v4.channel.k8s.io"];

pub(crate) async fn over_websocket(
    State(reader): State<Arc<Reader>>,
    State(dialer): State<Arc<Dialer>>,
    upgrade: Option<Extension<OnUpgrade>>,
    context: RequestContext,
    target: Target,
) -> Reply {
    let (node, request) = prepare(&reader, &context, &target).await?;
    let (response, upgrade) = websocket::accept(&context, upgrade.map(|Extension(upgrade)| upgrade), &PROTOCOLS)?;
    // kubectl hides why an upgrade was refused, so what the node says goes over the socket.
    let serving = async move {
        let Some((socket, mut incoming)) = upgrade.await else {
            return;
        };
        let (outgoing, queued) = mpsc::channel(1);
        let session = async {
            let outgoing = outgoing;
            let messages = incoming.by_ref().filter_map(from_websocket);
            match dialer.dial(&context, &target, node, request).await {
                Ok(call) => relay(call, messages, outgoing, context.caller.clone().revoked()).await,
                Err(status) => drop(outgoing.send(Ending::Failed(status.message).message()).await),
            }
        };
        websocket::send_all(socket, queued, to_websocket, session).await;
        websocket::linger(incoming).await;
    };
    tokio::spawn(serving.in_current_span());
    Ok(response)
}

fn from_websocket(bytes: Bytes) -> Ready<Option<Message>> {
    ready(bytes.split_first().map(|(channel, data)| Message::new(*channel, data)))
}

fn to_websocket(Message { channel, data }: Message) -> Bytes {
    [&[channel], &data[..]].concat().into()
}

pub(crate) async fn over_frames(
    State(reader): State<Arc<Reader>>,
    State(dialer): State<Arc<Dialer>>,
    context: RequestContext,
    target: Target,
    body: Body,
) -> Reply {
    let (node, request) = prepare(&reader, &context, &target).await?;
    if context.header("content-type") != exec::CONTENT_TYPE {
        return Err(Status::new(Reason::BadRequest, "exec needs a WebSocket; SPDY is not supported").into());
    }
    let call = dialer.dial(&context, &target, node, request).await?;
    let revoked = context.caller.clone().revoked();
    let output = if is_forwarded(&context) {
        // The server that the caller is connected to does the counting.
        tokio::spawn(pass_on(body, call.input, revoked));
        call.output
    } else {
        let (outgoing, mut queued) = mpsc::channel::<Message>(1);
        tokio::spawn(relay(call, messages(body), outgoing, revoked));
        let frames = stream::poll_fn(move |context| queued.poll_recv(context));
        Body::from_stream(frames.map(|message| Ok::<_, Infallible>(message.frames().collect::<Vec<_>>().concat())))
    };
    Ok(([("content-type", exec::CONTENT_TYPE)], output).into_response())
}

async fn prepare(reader: &Reader, context: &RequestContext, target: &Target) -> Result<(Callee, CallRequest), Status> {
    let subject = Subject::find(reader, context, target, Verb::Create).await?;
    let query = &context.query;
    let options = ExecOptions {
        task: subject.one_task(context)?,
        command: query.all("command").map(String::from).collect(),
        stdin: query.flag("stdin")?,
        stdout: query.flag("stdout")?,
        stderr: query.flag("stderr")?,
        tty: query.flag("tty")?,
    };
    if options.command.first().is_none_or(String::is_empty) || options.command.iter().any(|word| word.contains('\0')) {
        return Err(Status::new(
            Reason::BadRequest,
            "exec needs a command, which cannot hold a NUL character",
        ));
    }
    Ok((
        subject.callee(),
        CallRequest::Exec {
            allocation: subject.allocation.metadata.uid,
            options,
        },
    ))
}

/// A body that ends whole ends only the input. One that breaks off ends the stream.
fn messages(body: Body) -> impl Stream<Item = Message> {
    let mut decoder = Decoder::default();
    let batches = body.into_data_stream().map(move |chunk| {
        decoder.push(&chunk.ok()?);
        Some(std::iter::from_fn(|| decoder.pop()).collect::<Vec<_>>())
    });
    let end = stream::iter([Some(vec![Message::new(exec::CLOSE, [exec::STDIN])])]).chain(stream::pending());
    batches
        .chain(end)
        .take_while(|batch| ready(batch.is_some()))
        .flat_map(|batch| stream::iter(batch.unwrap_or_default()))
}

/// Returns when the command has ended or the caller has gone. Dropping the stream ends the command.
async fn relay(
    CallStream { output, input }: CallStream,
    incoming: impl Stream<Item = Message>,
    outgoing: mpsc::Sender<Message>,
    revoked: impl Future<Output = Status>,
) {
    let window = Semaphore::new(exec::INPUT_WINDOW);
    let ending = tokio::select! {
        status = revoked => Ending::Failed(status.message),
        ending = carry_output(output, &outgoing, &window) => ending,
        () = carry_input(incoming, input, &window) => return,
        () = outgoing.closed() => return,
    };
    // A socket that closes without this would mean success to kubectl.
    let _ = outgoing.send(ending.message()).await;
}

async fn carry_input(incoming: impl Stream<Item = Message>, input: mpsc::Sender<Bytes>, window: &Semaphore) {
    let mut incoming = pin!(incoming);
    while let Some(message) = incoming.next().await {
        for frame in message.frames() {
            if let Ok(permit) = window.acquire().await {
                permit.forget();
            }
            if input.send(frame.into()).await.is_err() {
                // The output says why.
                pending::<()>().await;
            }
        }
    }
}

async fn carry_output(output: Body, outgoing: &mpsc::Sender<Message>, window: &Semaphore) -> Ending {
    let mut chunks = output.into_data_stream();
    let mut decoder = Decoder::default();
    while let Some(chunk) = chunks.next().await {
        match chunk {
            Ok(chunk) => decoder.push(&chunk),
            Err(error) => return Ending::Failed(format!("the session was cut off: {error}")),
        }
        while let Some(message) = decoder.pop() {
            match message.channel {
                exec::STATUS => return Ending::parse(&message.data),
                exec::ACKNOWLEDGE => window.add_permits(1),
                _ => drop(outgoing.send(message).await),
            }
        }
    }
    Ending::Failed("the node ended the session before the command had ended".into())
}
