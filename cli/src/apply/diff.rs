//! `orchctl diff`.

use std::path::PathBuf;

use orch_apply::diff;

use super::steps::{Step, dry_run_all};
use crate::session::Globals;
use crate::text::Progress;
use crate::{CliError, Manifests, Out, text};

/// Show what `apply` would change
///
/// Exits with 0 if nothing would change, 1 if something would, and 2 on an error. A Secret's values are never shown.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl diff -f job.yaml
  orchctl diff -f manifests/ -n staging")]
pub(crate) struct Diff {
    /// A YAML, JSON or Nomad job file, a folder of them, or - for standard input
    #[arg(short, long, required = true, num_args = 1.., value_name = "FILE")]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    variables: crate::manifests::NomadVariables,
}

impl Diff {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        match self.print(globals, out).await {
            Ok(false) => Ok(()),
            Ok(true) => Err(CliError::Exit { code: 1, cause: None }),
            Err(error) => Err(CliError::Exit {
                code: 2,
                cause: Some(error.into()),
            }),
        }
    }

    /// Returns whether anything differs.
    async fn print(self, globals: &Globals, out: Out<'_>) -> Result<bool, CliError> {
        let manifests = Manifests::read_with(&self.filename, &self.variables, true)?;
        let session = globals.connect()?;
        let manifests = manifests.placed(&session.namespace, session.namespace_is_explicit)?;
        let steps = dry_run_all(&session.api, &manifests).await?;
        let differences: String = steps.iter().flatten().map(difference).collect();
        let mut progress = Progress::new(out);
        for line in differences.lines() {
            progress.line(text::printable(line));
        }
        match progress.finish() {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(!differences.is_empty()),
        }
    }
}

pub(super) fn difference(step: &Step) -> String {
    // The server cannot do a dry run of an object whose namespace is still to come.
    let after = step
        .result
        .as_ref()
        .or(step.live.as_ref())
        .unwrap_or(step.config.object());
    diff::of_object(step.kind, &step.key, step.live.as_ref(), after)
}
