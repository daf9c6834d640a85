//! `orchctl apply`: checks every object with the server, then writes them.

mod diff;
mod plan;
mod steps;

use std::path::PathBuf;

use orch_api::{Namespace, Span};
use orch_manifest_parser::Manifest;

pub(crate) use self::diff::Diff;
pub(crate) use self::plan::Plan;
pub(crate) use self::steps::all;
use self::steps::dry_run_all;
use crate::create::DryRun;
use crate::session::Globals;
use crate::{CliError, Manifests, Out, jobs, kinds};

/// Create or update objects from files
///
/// What was removed from a file is removed from its object; labels and annotations that others set stay.
/// If any object is bad, none is applied.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl apply -f job.yaml
  orchctl apply -f manifests/ -n staging
  orchctl apply -f job.yaml --wait --timeout 5m
  orchctl apply -f -")]
pub(crate) struct Apply {
    /// A YAML, JSON or Nomad job file, a folder of them, or - for standard input
    #[arg(short, long, required = true, num_args = 1.., value_name = "FILE")]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    variables: crate::manifests::NomadVariables,
    /// Apply a Nomad job file even where it would behave differently than on Nomad
    #[arg(long)]
    allow_differences: bool,
    /// Show progress until each job is ready or complete, and fail if one fails
    #[arg(long)]
    wait: bool,
    /// How long to wait [default: 15m]
    #[arg(long, requires = "wait", value_name = "DURATION")]
    timeout: Option<Span>,
    /// Store nothing, and only check the files. With `server`, the cluster checks them too
    #[arg(long, conflicts_with = "wait", value_name = "WHERE")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: Option<DryRun>,
}

impl Apply {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let manifests = Manifests::read_with(&self.filename, &self.variables, self.allow_differences)?;
        if self.dry_run == Some(DryRun::Client) {
            let namespace = globals.namespace.as_deref();
            for Manifest { object, .. } in
                manifests.placed(namespace.unwrap_or(Namespace::DEFAULT), namespace.is_some())?
            {
                writeln!(
                    out,
                    "{} is valid (dry run)",
                    kinds::reference(object.kind(), &object.metadata().name)
                )?;
            }
            return Ok(());
        }
        let session = globals.connect()?;
        let manifests = manifests.placed(&session.namespace, session.namespace_is_explicit)?;
        if self.dry_run.is_some() {
            for step in dry_run_all(&session.api, &manifests).await?.iter().flatten() {
                writeln!(out, "{} {} (dry run)", step.reference(), step.dry_run_verb())?;
            }
            return Ok(());
        }
        match all(&session.api, &manifests, out).await {
            // A closed pipe must not pass for a rollout that succeeded.
            Ok(()) | Err(CliError::Output(_)) if self.wait => {}
            outcome => return outcome,
        }
        let objects = manifests.iter().map(|manifest| &manifest.object);
        let keys = jobs::concerned(
            &session.api,
            objects.map(|one| (one.kind(), one.metadata().key())).collect(),
        )
        .await?;
        jobs::until_settled(&session.api, &keys, self.timeout.unwrap_or(jobs::DEFAULT_TIMEOUT), out).await
    }
}
