//! The `orch` command: wires the API server, the controllers, the agent and the ingress into processes.

mod command;
mod control_plane;
mod dev;
mod dev_ingress;
mod dev_output;
mod logging;
mod root_key;
mod settings;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Context;
use orch_agent::Lifetime;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;

use self::command::{Command, Orch};

pub fn main() -> ExitCode {
    match settings::parse().and_then(run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // With stderr closed there is nobody left to tell.
            drop(writeln!(std::io::stderr(), "error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(
    Orch {
        command,
        log_level,
        log_format,
        ..
    }: Orch,
) -> anyhow::Result<()> {
    let mut listeners = None;
    let mut runtime = match &command {
        // It forks, and must stay small: no runtime, and no threads.
        Command::Supervisor { directory } => return Ok(orch_supervisor::serve(directory)?),
        Command::Launcher { socket } => return Ok(orch_supervisor::serve_launches(socket)?),
        Command::NetworkKeeper { directory } => return Ok(orch_agent::keep_network(directory)?),
        Command::Agent(_) | Command::Inspect(_) => tokio::runtime::Builder::new_current_thread(),
        Command::Ingress(options) => {
            listeners = Some(orch_ingress::Listeners::open(options)?);
            tokio::runtime::Builder::new_multi_thread()
        }
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let limiter = logging::start(
        log_level.unwrap_or(if matches!(command, Command::Dev(_)) {
            Level::WARN
        } else {
            Level::INFO
        }),
        log_format,
    );
    let runtime = runtime.enable_all().build().context("cannot start the runtime")?;
    runtime.spawn(limiter.tell_of_omissions());
    let outcome = runtime.block_on(async {
        let shutdown = on_signal().context("cannot handle signals")?;
        match command {
            Command::Dev(options) => dev::run(options, shutdown).await,
            Command::Server(options) => control_plane::server(options, true, shutdown).await,
            Command::Apiserver(options) => control_plane::server(options, false, shutdown).await,
            Command::Controller(options) => control_plane::controllers(options, shutdown).await,
            Command::Agent(options) => Ok(orch_agent::run(options, Lifetime::Independent, shutdown).await?),
            Command::Ingress(options) => {
                allow_many_connections();
                Ok(orch_ingress::run(options, listeners.context("no port is open")?, shutdown).await?)
            }
            Command::CsiPlugin(options) => Ok(shutdown
                .run_until_cancelled(orch_csi::folders::serve(options))
                .await
                .unwrap_or(Ok(()))?),
            Command::RootKey(command) => command.run().await,
            Command::Inspect(inspection) => Ok(shutdown
                .run_until_cancelled(orch_agent::inspect(inspection))
                .await
                .unwrap_or(Ok(()))?),
            Command::Supervisor { .. } | Command::Launcher { .. } | Command::NetworkKeeper { .. } => Ok(()),
        }
    });
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    outcome
}

fn on_signal() -> std::io::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let shutdown = CancellationToken::new();
    let guard = shutdown.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        drop(guard);
    });
    Ok(shutdown)
}

/// Each node or client holds a connection, and the usual soft limit is 1,024.
fn allow_many_connections() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    ) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}
