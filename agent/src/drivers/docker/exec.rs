//! Runs a command in a container.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bollard::Docker;
use bollard::container::LogOutput;
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use bollard::query_parameters::ResizeExecOptions;
use futures::{FutureExt, StreamExt};
use orch_backoff::Backoff;
use tokio_util::sync::CancellationToken;

use super::engine::{CONFLICT, NOT_FOUND, status};
use crate::drivers::{DriverError, Exec, ExecOptions, Output, Terminal};

#[derive(Clone)]
struct Command {
    client: Docker,
    id: String,
}

/// Kills the command, unless it was taken out.
struct Guard(Option<Command>);

pub(super) async fn start(client: Docker, container: &str, options: ExecOptions) -> Result<Exec, DriverError> {
    let ExecOptions {
        command, stdin, tty, ..
    } = options;
    let config = ExecConfig {
        cmd: Some(command),
        attach_stdin: Some(stdin),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        tty: Some(tty),
        ..ExecConfig::default()
    };
    let id = match client.create_exec(container, config).await {
        Err(error) if matches!(status(&error), Some(NOT_FOUND | CONFLICT)) => return Err(DriverError::NotRunning),
        created => created?.id,
    };
    let command = Command { client, id };
    let guard = Guard(Some(command.clone()));
    let options = StartExecOptions {
        tty,
        ..StartExecOptions::default()
    };
    let StartExecResults::Attached { output, input } = command.client.start_exec(&command.id, Some(options)).await?
    else {
        return Err(DriverError::Failed("Docker did not attach to the command".into()));
    };
    let silent = CancellationToken::new();
    let at_the_end = futures::stream::once(std::future::ready(silent.clone().drop_guard())).filter_map(async |_| None);
    let output = output.map(|piece| match piece.map_err(io::Error::other)? {
        LogOutput::StdErr { message } => Ok(Output::Stderr(message)),
        piece => Ok(Output::Stdout(piece.into_bytes())),
    });
    let resized = command.clone();
    let resize = move |columns: u16, rows: u16| resized.clone().resize(columns, rows).boxed();
    Ok(Exec {
        stdin: stdin.then_some(input),
        output: output.chain(at_the_end).boxed(),
        terminal: Terminal(tty.then(|| Arc::new(resize) as _)),
        exit: command.exit(silent, guard).boxed(),
    })
}

impl Command {
    /// Docker has no call that waits for a command, but ends its output when it does.
    async fn exit(self, silent: CancellationToken, mut guard: Guard) -> Result<i32, DriverError> {
        let mut backoff = Backoff::new(Duration::from_millis(5), Duration::from_secs(1));
        loop {
            let _ = tokio::time::timeout(Duration::from_secs(5), silent.cancelled()).await;
            let found = self.client.inspect_exec(&self.id).await?;
            if let Some(code) = found.exit_code
                && found.running != Some(true)
            {
                guard.0.take();
                return Ok(code.try_into().unwrap_or(-1));
            }
            backoff.wait().await;
        }
    }

    async fn resize(self, columns: u16, rows: u16) {
        let _ = self
            .client
            .resize_exec(
                &self.id,
                ResizeExecOptions {
                    w: columns.into(),
                    h: rows.into(),
                },
            )
            .await;
    }

    /// Docker has no call for this either, so it takes the right to signal the process.
    async fn kill(self) -> Option<()> {
        for _ in 0..100 {
            let found = self
                .client
                .inspect_exec(&self.id)
                .await
                .ok()
                .filter(|found| found.exit_code.is_none())?;
            if let Some(pid) = found.pid.and_then(|pid| u32::try_from(pid).ok()).filter(|pid| *pid > 0) {
                // The pid is the engine's, and may name another process here.
                let cgroups = std::fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
                cgroups.find(&found.container_id?)?;
                return tokio::task::spawn_blocking(move || orch_supervisor::kill_family(pid))
                    .await
                    .ok();
            }
            // It is still starting.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        None
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let (Some(command), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(command.kill());
        }
    }
}
