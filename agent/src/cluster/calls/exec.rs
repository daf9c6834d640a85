//! Joins a command inside a task to its caller.

use std::future::pending;
use std::pin::Pin;

use futures::StreamExt;
use futures::stream::BoxStream;
use orch_agent_core::TaskId;
use orch_api::wire::ExecOptions;
use orch_api::wire::exec::{self, Decoder, Ending, Message, TerminalSize};
use orch_client::{ClientError, Response};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use super::reply::{Output, ReplyStream};
use crate::causes::chain;
use crate::drivers::{self, Drivers, Exec, Terminal};

type Stdin = Option<Pin<Box<dyn AsyncWrite + Send>>>;

pub(super) async fn run(
    drivers: &Drivers,
    task: &TaskId,
    options: ExecOptions,
    mut reply: ReplyStream,
) -> Result<(), ClientError> {
    let ExecOptions {
        ref command,
        stdin,
        tty,
        ..
    } = options;
    let ending = match drivers
        .exec(
            task,
            drivers::ExecOptions {
                command: command.clone(),
                stdin,
                tty,
                leaves_nothing: false,
            },
        )
        .await
    {
        Err(error) => Ending::Failed(chain(&error)),
        Ok(Exec {
            mut stdin,
            output,
            terminal,
            exit,
        }) => {
            let (queue, queued) = mpsc::channel(exec::INPUT_WINDOW);
            let finished = async { tokio::join!(exit, carry_output(output, &options, &reply.output)) };
            // `stdin` outlives this, so a command whose caller has gone is killed before it sees its input end.
            tokio::select! {
                (code, carried) = finished => match (code, carried) {
                    (Ok(code), Ok(())) => Ending::Exited(code),
                    (Err(error), _) => Ending::Failed(chain(&error)),
                    (_, Err(error)) => Ending::Failed(format!("cannot read the command's output: {error}")),
                },
                outcome = receive(&mut reply.input, queue) => return outcome,
                ending = carry_input(queued, &mut stdin, &terminal, &reply.output) => ending,
            }
        }
    };
    send(&reply.output, ending.message()).await;
    reply.finish().await
}

async fn send(output: &Output, message: Message) {
    for frame in message.frames() {
        output.send(frame).await;
    }
}

/// Never waits for the command, so it sees at once when the caller has gone.
async fn receive(input: &mut Response, queue: mpsc::Sender<Message>) -> Result<(), ClientError> {
    let mut decoder = Decoder::default();
    while let Some(chunk) = input.chunk().await? {
        decoder.push(&chunk);
        while let Some(message) = decoder.pop() {
            queue
                .try_send(message)
                .map_err(|_| ClientError::Malformed("input came faster than it was taken".into()))?;
        }
    }
    Ok(())
}

/// Never returns.
async fn carry_input(
    mut queued: mpsc::Receiver<Message>,
    stdin: &mut Stdin,
    terminal: &Terminal,
    output: &Output,
) -> Ending {
    while let Some(Message { channel, data }) = queued.recv().await {
        match (channel, stdin.as_mut()) {
            (exec::STDIN, Some(pipe)) => {
                // A command may close its input and run on.
                let is_closed = pipe.write_all(&data).await.is_err() || pipe.flush().await.is_err();
                if is_closed {
                    *stdin = None;
                }
            }
            (exec::CLOSE, Some(pipe)) if data == [exec::STDIN] => {
                let _ = pipe.shutdown().await;
                *stdin = None;
            }
            (exec::RESIZE, _) => {
                if let Ok(TerminalSize { width, height }) = serde_json::from_slice(&data) {
                    terminal.resize(width, height).await;
                }
            }
            _ => {}
        }
        send(output, Message::new(exec::ACKNOWLEDGE, [])).await;
    }
    pending().await
}

async fn carry_output(
    mut printed: BoxStream<'static, std::io::Result<drivers::Output>>,
    options: &ExecOptions,
    output: &Output,
) -> std::io::Result<()> {
    while let Some(piece) = printed.next().await {
        match piece? {
            drivers::Output::Stdout(bytes) if options.stdout => send(output, Message::new(exec::STDOUT, bytes)).await,
            drivers::Output::Stderr(bytes) if options.stderr => send(output, Message::new(exec::STDERR, bytes)).await,
            _ => {}
        }
    }
    Ok(())
}
