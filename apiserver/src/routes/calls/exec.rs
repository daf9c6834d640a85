//! A command inside a task, for a caller that speaks WebSocket or frames.

use std::convert::Infallible;
use std::future::{pending, ready};
use std::pin::pin;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, stream};
use orch_api::wire::exec::{self, Decoder, Ending, Message};
use orch_api::wire::{CallRequest, ExecOptions};
use orch_api::{Reason, Status, Verb};
use tokio::sync::{Semaphore, mpsc};

use super::reach::{Callee, is_forwarded, reach};
use super::{Exchange, Subject, Target, websocket};
use crate::calls::Line;

pub(in crate::routes) async fn over_websocket(mut exchange: Exchange, target: Target) -> Result<Response, Status> {
    let (node, request) = prepare(&exchange, &target).await?;
    let (response, upgrade) = websocket::accept(&mut exchange)?;
    // kubectl hides why an upgrade was refused, so what the node says goes over the socket.
    tokio::spawn(async move {
        let Some((socket, mut incoming)) = upgrade.await else { return };
        let (outgoing, queued) = mpsc::channel(1);
        let session = async {
            let outgoing = outgoing;
            match reach(&exchange, &target, node, request).await {
                Ok(line) => relay(line, &mut incoming, outgoing, exchange.revoked()).await,
                Err(status) => drop(outgoing.send(Ending::Failed(status.message).message()).await),
            }
        };
        websocket::send_all(socket, queued, session).await;
        websocket::linger(incoming).await;
    });
    Ok(response)
}

pub(in crate::routes) async fn over_frames(exchange: Exchange, target: Target) -> Result<Response, Status> {
    let (node, request) = prepare(&exchange, &target).await?;
    if exchange.header("content-type") != exec::CONTENT_TYPE {
        return Err(Status::new(Reason::BadRequest, "exec needs a WebSocket; SPDY is not supported"));
    }
    let line = reach(&exchange, &target, node, request).await?;
    let (body, revoked) = (exchange.take_body(), exchange.revoked());
    let output = if is_forwarded(&exchange) {
        tokio::spawn(pass_on(body, line.input, revoked));
        line.output
    } else {
        let (outgoing, mut queued) = mpsc::channel::<Message>(1);
        tokio::spawn(relay(line, messages(body), outgoing, revoked));
        let frames = stream::poll_fn(move |context| queued.poll_recv(context));
        Body::from_stream(frames.map(|message| Ok::<_, Infallible>(message.frames().collect::<Vec<_>>().concat())))
    };
    Ok(([("content-type", exec::CONTENT_TYPE)], output).into_response())
}

async fn prepare(exchange: &Exchange, target: &Target) -> Result<(Callee, CallRequest), Status> {
    let subject = Subject::find(exchange, target, Verb::Create).await?;
    let query = &exchange.query;
    let options = ExecOptions {
        task: subject.one_task(exchange)?,
        command: query.all("command").map(String::from).collect(),
        stdin: query.flag("stdin")?,
        stdout: query.flag("stdout")?,
        stderr: query.flag("stderr")?,
        tty: query.flag("tty")?,
    };
    if options.command.first().is_none_or(String::is_empty) || options.command.iter().any(|word| word.contains('\0')) {
        return Err(Status::new(Reason::BadRequest, "exec needs a command, which cannot hold a NUL character"));
    }
    Ok((subject.callee(), CallRequest::Exec { allocation: subject.allocation.metadata.uid, options }))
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

/// For the server that the caller is connected to, which does the counting.
async fn pass_on(body: Body, input: mpsc::Sender<bytes::Bytes>, revoked: impl Future<Output = Status>) {
    let mut chunks = pin!(body.into_data_stream().take_until(revoked));
    while let Some(Ok(chunk)) = chunks.next().await {
        if input.send(chunk).await.is_err() {
            break;
        }
    }
}

/// Returns when the command has ended or the caller has gone. Dropping the line ends the command.
async fn relay(
    Line { output, input }: Line,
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

async fn carry_input(incoming: impl Stream<Item = Message>, input: mpsc::Sender<bytes::Bytes>, window: &Semaphore) {
    let mut incoming = pin!(incoming);
    while let Some(message) = incoming.next().await {
        for frame in message.frames() {
            window.acquire().await.into_iter().for_each(|place| place.forget());
            if input.send(frame.into()).await.is_err() {
                // The output says why.
                pending::<()>().await;
            }
        }
    }
}

async fn carry_output(output: Body, outgoing: &mpsc::Sender<Message>, window: &Semaphore) -> Ending {
    let (mut chunks, mut decoder) = (output.into_data_stream(), Decoder::default());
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
