//! `orchctl chart uninstall`.

use orch_api::{Kind, Span};
use orch_chart::{Release, Status, Target};
use tokio::time::Instant;

use super::history::History;
use super::objects;
use crate::selection::Selection;
use crate::session::Session;
use crate::text::Progress;
use crate::{CliError, Out, jobs, wait};

/// Delete a release's objects, and then its history
///
/// An object with the annotation helm.sh/resource-policy: keep stays.
#[derive(clap::Args)]
pub(super) struct Uninstall {
    /// The release's name
    #[arg(value_parser = Target::parse_name)]
    name: String,
    /// Wait until the objects are gone and the jobs' tasks have stopped
    #[arg(long)]
    wait: bool,
    /// How long to wait [default: 15m]
    #[arg(long, requires = "wait", value_name = "DURATION")]
    timeout: Option<Span>,
}

impl Uninstall {
    pub(super) async fn run(self, session: &Session, out: Out<'_>) -> Result<(), CliError> {
        let mut history = History::read(session, &self.name).await?;
        remove(&mut history, self.wait.then(|| self.timeout.unwrap_or(jobs::DEFAULT_TIMEOUT)), out).await
    }
}

/// The history goes last, so that this can be run again.
pub(super) async fn remove(history: &mut History<'_>, patience: Option<Span>, out: Out<'_>) -> Result<(), CliError> {
    refuse_hooks(history.latest()?, "delete")?;
    let count = history.revisions.len();
    history.mark(count - 1, Status::Uninstalling, Some("Deletion in progress".into())).await?;
    let (mut progress, mut going) = (Progress::new(out), Vec::new());
    for object in objects::leftovers(history.releases(), &[])? {
        history.check_lead().await?;
        let propagation = if patience.is_some() && object.kind == Kind::Job { "Foreground" } else { "Background" };
        if let Some(uid) = object.remove(history.api, propagation).await? {
            progress.line(format_args!("{} deleted", object.reference()));
            going.push((Selection::new(object.kind, object.key), uid));
        }
    }
    if let Some(deadline) = patience.map(|patience| Instant::now() + patience.0) {
        for (object, uid) in going {
            wait::until_gone(history.api, &object, &uid, deadline).await?;
        }
    }
    history.forget(count).await?;
    progress.line(format_args!("release {} is uninstalled", history.name));
    Ok(progress.finish()?)
}

/// A release that helm installed may have them.
pub(super) fn refuse_hooks(release: &Release, action: &str) -> Result<(), CliError> {
    let refusal =
        |template| CliError::Unmet(format!("{template}: {action} hooks are not supported; use helm for this"));
    release.hook_for(action).map(refusal).map_or(Ok(()), Err)
}
