//! A command that runs inside a task: with its user, environment, limits, files and network.

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use tokio::io::AsyncWrite;

use super::DriverError;

#[derive(Clone, Debug, Default)]
pub(crate) struct ExecOptions {
    pub command: Vec<String>,
    pub stdin: bool,
    /// With a terminal, all output is [`Output::Stdout`].
    pub tty: bool,
    /// What it leaves running in its process group is killed when it ends. A check would otherwise pile those up.
    pub leaves_nothing: bool,
}

pub(crate) enum Output {
    Stdout(Bytes),
    Stderr(Bytes),
}

/// The parts can be used side by side.
pub(crate) struct Exec {
    /// There if it was asked for. Shut it down and drop it to end the input.
    pub stdin: Option<Pin<Box<dyn AsyncWrite + Send>>>,
    /// Read it to its end, or the command may block.
    pub output: BoxStream<'static, io::Result<Output>>,
    pub terminal: Terminal,
    /// The exit code, or 128 plus a signal. Dropping this before it is ready kills the command.
    pub exit: BoxFuture<'static, Result<i32, DriverError>>,
}

type Resize = dyn Fn(u16, u16) -> BoxFuture<'static, ()> + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Terminal(pub(super) Option<Arc<Resize>>);

impl Terminal {
    /// Does nothing without a terminal.
    pub(crate) async fn resize(&self, columns: u16, rows: u16) {
        if let Some(resize) = &self.0 {
            resize(columns, rows).await;
        }
    }
}

impl Exec {
    /// Waits for the exit code, and keeps the first `limit` bytes of output. The caller sets the deadline.
    pub(crate) async fn finish(self, limit: usize) -> Result<(i32, String), DriverError> {
        let Self {
            stdin,
            mut output,
            exit,
            ..
        } = self;
        drop(stdin);
        let reading = async {
            let mut kept = Vec::new();
            while let Some(Ok(Output::Stdout(bytes) | Output::Stderr(bytes))) = output.next().await {
                kept.extend(bytes.iter().take(limit - kept.len()));
            }
            String::from_utf8_lossy(&kept).into_owned()
        };
        let (code, text) = tokio::join!(exit, reading);
        Ok((code?, text))
    }
}
