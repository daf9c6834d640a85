//! The flags that all benchmarks take.

use std::path::PathBuf;

use orch_api::Span;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// The orch to measure [default: the one beside this program]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) orch: Option<PathBuf>,
    /// Keep state in an etcd, started from PATH, and not in the embedded store
    #[arg(long, global = true)]
    pub(crate) etcd: bool,
    /// Print the figures of each phase as one line of JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Give up when a wait makes no progress for this long
    #[arg(long, global = true, value_name = "DURATION", default_value = "2m")]
    pub(crate) patience: Span,
    /// Keep the folder with the logs and the data, as after a failure
    #[arg(long, global = true)]
    pub(crate) keep: bool,
}

/// A count on the command line.
pub(crate) fn positive() -> impl clap::builder::TypedValueParser<Value = usize> {
    clap::builder::RangedU64ValueParser::<usize>::new().range(1..=100_000_000)
}
