//! `orchctl version` and `orchctl schema`.

use orch_api::Release;
use orch_client::Request;
use serde_json::Value;

use crate::session::Globals;
use crate::{CliError, Out, text};

/// Print the versions of orchctl and of the server
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl version
  orchctl version --client")]
pub(crate) struct Version {
    /// Only orchctl's, which needs no cluster
    #[arg(long)]
    client: bool,
}

impl Version {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        writeln!(out, "orchctl: {}", Release::current())?;
        if self.client {
            return Ok(());
        }
        out.flush()?;
        let answer: Value = globals.connect()?.api.json(|| Request::get("/version")).await?;
        // For kubectl's sake, it starts with a version of Kubernetes.
        let version = text::of_value(&answer["gitVersion"]);
        match version.split_once("+orch.") {
            Some((_, release)) => Ok(writeln!(out, "server: {}", text::printable(release))?),
            None => Err(CliError::Unmet(format!(
                "the server is not orch, but {version}; check --kubeconfig"
            ))),
        }
    }
}

/// Print the JSON Schema of manifests, for an editor
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl schema > orch.schema.json")]
pub(crate) struct Schema {}

impl Schema {
    pub(crate) fn run(self, out: Out) -> Result<(), CliError> {
        Ok(writeln!(out, "{:#}", orch_manifest_parser::editor_schema())?)
    }
}
