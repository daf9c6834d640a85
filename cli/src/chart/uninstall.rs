//! `orchctl chart uninstall`.

use orch_api::{Kind, Span};
use orch_chart_renderer::{Status, Target};
use tokio::time::Instant;

use super::history::History;
use super::hooks::{HookOptions, Hooks};
use super::objects::{self, Propagation};
use crate::selection::Selection;
use crate::session::Session;
use crate::text::Progress;
use crate::{CliError, Out, wait};

/// Recorded once the pre-delete hooks are done. helm records other words, and before them.
const UNDERWAY: &str = "Deletion in progress";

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
    #[command(flatten)]
    hook_options: HookOptions,
}

impl Uninstall {
    pub(super) async fn run(self, session: &Session, out: Out<'_>) -> Result<(), CliError> {
        let mut history = History::read(session, &self.name).await?;
        self.hook_options.check_timeout(self.wait, history.latest()?)?;
        remove(&mut history, self.hook_options, self.wait, out).await
    }
}

/// The history goes last, so that this can be run again.
pub(super) async fn remove(
    history: &mut History<'_>,
    hook_options: HookOptions,
    waits: bool,
    out: Out<'_>,
) -> Result<(), CliError> {
    let latest = history.latest()?;
    let has_begun = latest.info.status == Status::Uninstalling && latest.info.description == UNDERWAY;
    let skips_hooks = hook_options.no_hooks || latest.info.status == Status::Uninstalled;
    let hooks = if skips_hooks {
        Hooks::default()
    } else {
        Hooks::of(latest, &["delete"])?
    };
    CliError::check(hooks.errors(history.api, &[]).await?)?;
    // Once it has begun, what these hooks need may be gone.
    if !has_begun {
        hooks
            .run("pre-delete", history, hook_options.timeout(), out)
            .await
            .map_err(stays)?;
    }
    let count = history.revisions.len();
    history
        .mark(count - 1, Status::Uninstalling, Some(UNDERWAY.into()))
        .await?;
    remove_objects(
        history,
        (waits || hooks.has("post-delete")).then(|| hook_options.timeout()),
        out,
    )
    .await?;
    hooks
        .run("post-delete", history, hook_options.timeout(), out)
        .await
        .map_err(stays)?;
    history.forget(count).await?;
    Ok(writeln!(out, "release {} is uninstalled", history.name)?)
}

fn stays(cause: CliError) -> CliError {
    let advice = "the release is not uninstalled yet; run `orchctl chart uninstall` again, if need be with --no-hooks";
    match cause {
        CliError::Overtaken(_) => cause,
        _ => CliError::Several(vec![cause, CliError::Unmet(advice.into())]),
    }
}

async fn remove_objects(history: &History<'_>, timeout: Option<Span>, out: Out<'_>) -> Result<(), CliError> {
    let mut progress = Progress::new(out);
    let mut going = Vec::new();
    for object in objects::leftovers(history.releases(), &[])? {
        history.check_not_overtaken().await?;
        let propagation = if timeout.is_some() && object.kind == Kind::Job {
            Propagation::Foreground
        } else {
            Propagation::Background
        };
        if let Some(uid) = object.remove(history.api, propagation).await? {
            progress.line(format_args!("{} deleted", object.reference()));
            going.push((Selection::new(object.kind, object.key), uid));
        }
    }
    if let Some(deadline) = timeout.map(|timeout| Instant::now() + timeout.0) {
        for (object, uid) in going {
            wait::until_gone(history.api, &object, &uid, deadline).await?;
        }
    }
    Ok(())
}
