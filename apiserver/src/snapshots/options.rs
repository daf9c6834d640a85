use std::path::PathBuf;

use orch_api::Span;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct SnapshotOptions {
    /// Save a snapshot this often [default: never]
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    pub(super) snapshot_interval: Option<Span>,
    /// Where to save them [default: DIR/snapshots]
    #[arg(long, value_name = "DIR", requires = "snapshot_interval")]
    pub(super) snapshot_dir: Option<PathBuf>,
    /// How many to keep [default: 24]
    #[arg(long, value_name = "COUNT", requires = "snapshot_interval", value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) snapshot_keep: Option<u16>,
}

fn interval(text: &str) -> Result<Span, String> {
    // Files are named by the second.
    text.parse().and_then(|span| {
        if span < Span::seconds(1) {
            Err("must be at least 1s".into())
        } else {
            Ok(span)
        }
    })
}
