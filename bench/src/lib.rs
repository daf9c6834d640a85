//! Measures a real `orch server` under simulated agents. bench/README.md explains the figures.

mod agent;
mod churn;
mod cluster;
mod fleet;
mod observer;
mod options;
mod place;
mod placements;
mod plane;
mod probe;
mod report;
mod shapes;
mod soak;
mod usage;

use std::io::Write;

use anyhow::{Context, anyhow};

use self::options::Options;
use self::report::Report;
pub use self::report::progress;

/// Starts an orch server in a temporary folder, loads it, checks the result and prints figures
#[derive(Debug, clap::Parser)]
#[command(name = "orch-bench", version)]
pub struct Command {
    #[command(subcommand)]
    benchmark: Benchmark,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, clap::Subcommand)]
enum Benchmark {
    /// Submit many jobs at once, and time their placement
    Place(place::Place),
    /// Hold a cluster steady, then kill nodes and restart the server
    Soak(soak::Soak),
    /// Update, complete and delete jobs steadily, and sample what the control plane keeps
    Churn(churn::Churn),
}

/// Writes the figures to `output` as they come. Fails if the cluster did something wrong, or did not finish.
pub fn run(Command { benchmark, options }: &Command, output: &mut dyn Write) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let folder = tempfile::Builder::new()
        .prefix("orch-bench-")
        .tempdir()
        .context("cannot make a temporary folder")?;
    let path = folder.path();
    let report = &mut Report::new(output, options.json);
    let outcome = runtime.block_on(async {
        let benchmark = async {
            match benchmark {
                Benchmark::Place(place) => place.run(options, path, report).await,
                Benchmark::Soak(soak) => soak.run(options, path, report).await,
                Benchmark::Churn(churn) => churn.run(options, path, report).await,
            }
        };
        tokio::select! {
            outcome = benchmark => outcome,
            outcome = interrupted() => outcome.and(Err(anyhow!("interrupted"))),
        }
    });
    if (options.keep || outcome.is_err()) && path.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        progress(format_args!("the logs and the data are in {}", folder.keep().display()));
    }
    outcome
}

/// Dying of the signal would leave the server running.
async fn interrupted() -> anyhow::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}
