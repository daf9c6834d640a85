//! `orchctl node fence`.

use orch_api::{Kind, Node};
use serde_json::{Value, json};

use crate::api::typed;
use crate::session::Globals;
use crate::{CliError, Out, edit, work};

/// Tell the cluster what only you can know about a node
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl node fence a")]
pub(crate) struct NodeCommand {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Say that a silent node is switched off, so that its exclusive work and its volumes go elsewhere
    ///
    /// Make sure of it first: a node that is only cut off may still write, and two writers destroy a volume.
    /// The fence ends when the node is heard again.
    #[command(after_help = "Examples:
  orchctl node fence a")]
    Fence { node: String },
}

impl NodeCommand {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let Action::Fence { node } = self.action;
        if globals.namespace.is_some() {
            return Err(CliError::usage("nodes belong to no namespace; leave out -n"));
        }
        let session = globals.connect()?;
        let patch = |live: &Value| {
            let node: Node = typed(live)?;
            let heard =
                || CliError::Unmet("it is still heard, so it is not off; `orchctl drain` moves its work".into());
            let since = node.unheard_since().ok_or_else(heard)?;
            Ok((!node.is_fenced()).then(|| json!({"spec": {"fencedSilence": since}})))
        };
        edit::each(
            &session.api,
            &[work::named(&session, Kind::Node, &node)?],
            "fenced",
            patch,
            out,
        )
        .await
    }
}
