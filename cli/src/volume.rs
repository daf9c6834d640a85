//! `orchctl volume move` and `release`.

use orch_api::{Folder, Kind, ObjectKey, Span, Volume};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::api::{Api, typed};
use crate::selection::{Form, Selection};
use crate::session::Globals;
use crate::text::{self, Progress};
use crate::watch::Watch;
use crate::{CliError, Out, edit, kinds, work};

/// Move an instance's data, or give it up
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl volume move db.main.data-0 --to b
  orchctl volume release db.main.0
  orchctl volume release db.main.0 --to b")]
pub(crate) struct VolumeCommand {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Move a local volume, and the others of its instance, to another node
    ///
    /// The instance stops, the files are copied and compared, and it starts on the new node. The old node keeps its
    /// copy until then. The move goes on if this command ends; to call it off, move the volume to where it still is.
    Move {
        volume: String,
        #[arg(long, value_name = "NODE")]
        to: String,
        /// Whether to wait until it has arrived
        #[arg(long, default_value_t = true, action = clap::ArgAction::Set, value_name = "BOOL")]
        #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        wait: bool,
        /// Fail after waiting this long; the move goes on [default: no limit]
        #[arg(long, value_name = "DURATION")]
        timeout: Option<Span>,
    },
    /// Leave a volume's data behind
    ///
    /// An instance is then free to start WITHOUT its local volume or host folders, on any node. Nothing is erased: a
    /// local volume stays listed until it is deleted. A CSI volume that is being deleted goes without its plugin.
    Release {
        volume: String,
        /// For host folders that you have copied: the instance goes to this node, and stays there
        #[arg(long, value_name = "NODE")]
        to: Option<String>,
        /// Makes a released local volume its instance's own again
        #[arg(long, conflicts_with = "to")]
        undo: bool,
    },
}

impl VolumeCommand {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let session = globals.connect()?;
        let (Action::Move { volume, .. } | Action::Release { volume, .. }) = &self.action;
        let api = &session.api;
        let named = work::named(&session, Kind::Volume, volume)?;
        match self.action {
            Action::Release { undo: true, .. } => {
                let patch =
                    |live: &Value| Ok((live["spec"]["released"] == true).then(|| json!({"spec": {"released": null}})));
                edit::each(api, &[named], "taken back", patch, out).await
            }
            Action::Release { to, .. } => {
                edit::each(
                    api,
                    &[named],
                    "released",
                    |live: &Value| release(live, to.as_deref()),
                    out,
                )
                .await
            }
            Action::Move {
                wait: false,
                timeout: Some(_),
                ..
            } => Err(CliError::usage("--timeout does nothing with --wait=false")),
            Action::Move { to, wait, timeout, .. } => {
                let volumes = of_same_instance(api, &named).await?;
                let patch = |live: &Value| {
                    Ok((live["spec"]["folder"]["node"] != *to).then(|| json!({"spec": {"folder": {"node": to}}})))
                };
                edit::each(api, &volumes, "moving", patch, out).await?;
                let deadline = timeout.map(|time| Instant::now() + time.0);
                if wait {
                    for volume in &volumes {
                        until_arrived(api, volume, &to, deadline, out).await?;
                    }
                }
                Ok(())
            }
        }
    }
}

fn release(live: &Value, to: Option<&str>) -> Result<Option<Value>, CliError> {
    let Volume { metadata, spec, .. } = typed(live)?;
    if let Some(to) = to {
        let folder = spec.folder.filter(|folder| !folder.is_local());
        let folder =
            folder.ok_or_else(|| CliError::usage("--to is for host folders; `volume move` copies a local volume"))?;
        let is_news = folder.node.0 != to || !folder.machine.is_empty();
        return Ok(is_news.then(|| json!({"spec": {"folder": {"node": to, "machine": null}}})));
    }
    if spec.folder.is_none() && metadata.deletion_timestamp.is_none() {
        return Err(CliError::Unmet(
            "it is a CSI volume that nobody has deleted; run `orchctl delete volume` first".into(),
        ));
    }
    Ok((!spec.released).then(|| json!({"spec": {"released": true}})))
}

/// An instance runs on one node, so its local volumes move together.
async fn of_same_instance(api: &Api, named: &Selection) -> Result<Vec<Selection>, CliError> {
    let nearby = Selection::new(Kind::Volume, ObjectKey::new(&named.key.namespace, ""))
        .objects(api)
        .await?;
    let nearby: Vec<Volume> = nearby.iter().map(typed).collect::<Result<_, _>>()?;
    let volume = nearby
        .iter()
        .find(|one| one.metadata.key() == named.key)
        .ok_or_else(|| named.not_found())?;
    let Some((folder, is)) = volume.folder() else {
        return Err(CliError::Unmet(
            "it is a CSI volume, which follows its job; `orchctl evict` moves that".into(),
        ));
    };
    let is_kept = |one: &Volume| !one.spec.released && one.metadata.deletion_timestamp.is_none();
    let is_of_slot =
        |other: &Folder| (&other.job, &other.group, other.index) == (&folder.job, &folder.group, folder.index);
    let is_beside = |one: &&Volume| {
        let is_near = one
            .folder()
            .is_some_and(|(other, lies)| is_of_slot(other) && (lies.node == is.node || other.node == folder.node));
        one.metadata.key() == named.key || (is_kept(volume) && is_kept(one) && is_near)
    };
    let together = Vec::from_iter(nearby.iter().filter(is_beside));
    if let Some(host) = together
        .iter()
        .find(|one| one.folder().is_some_and(|(folder, _)| !folder.is_local()))
    {
        let ObjectKey { namespace, name } = host.metadata.key();
        let advice =
            format!("copy that data yourself, and then run `orchctl volume release {name} --to NODE -n {namespace}`");
        return Err(CliError::Unmet(format!(
            "its instance stays with a host folder, which orch does not move; {advice}"
        )));
    }
    Ok(together
        .into_iter()
        .map(|one| Selection::new(Kind::Volume, one.metadata.key()))
        .collect())
}

async fn until_arrived(
    api: &Api,
    selection: &Selection,
    to: &str,
    deadline: Option<Instant>,
    out: Out<'_>,
) -> Result<(), CliError> {
    let reference = kinds::reference(Kind::Volume, &selection.key.name);
    let mut progress = Progress::new(out);
    let unmet = |what: &str| CliError::Unmet(format!("{reference} {what}"));
    let mut watch = Watch::start(api, selection, Form::Objects).await?;
    let mut shown = String::new();
    loop {
        let volume: Volume = typed(watch.items.values().next().ok_or_else(|| unmet("was deleted"))?)?;
        if volume.folder().is_none_or(|(folder, _)| folder.node.0 != to) {
            return Err(unmet("has not moved: someone called the move off"));
        }
        if !volume.is_moving() {
            progress.line(format_args!("{reference} is on {to}"));
            return Ok(progress.finish()?);
        }
        let message = text::printable(&volume.status.message);
        if !message.is_empty() && message != shown {
            progress.line(&message);
            shown = message;
        }
        match deadline {
            None => watch.next().await?,
            Some(deadline) => timeout_at(deadline, watch.next())
                .await
                .map_err(|_| unmet("has not arrived yet, and the move goes on"))??,
        };
    }
}
