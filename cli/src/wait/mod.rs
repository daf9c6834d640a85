//! `orchctl wait`.

mod goal;
mod json_path;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use orch_api::{ObjectKey, Span};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use self::goal::{Goal, Verdict};
use crate::api::Api;
use crate::selection::{Form, Selection, Targets};
use crate::session::Globals;
use crate::text::Progress;
use crate::watch::Watch;
use crate::{CliError, Manifests, Out, kinds};

/// The first look gets this long even with no time left, so that `--timeout=0` checks once.
const FIRST_LOOK: Duration = Duration::from_secs(5);

/// Wait until objects reach a state
///
/// A condition counts only once the object's status describes its latest spec.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl wait job/hello --for=condition=Ready
  orchctl wait job report --for=condition=Complete --timeout=10m
  orchctl wait allocations -l orch.dev/job=hello --for=jsonpath='{.status.phase}'=Running
  orchctl wait allocations -l orch.dev/job=hello --for=delete")]
pub(crate) struct Wait {
    #[command(flatten)]
    targets: Targets,
    /// Wait for the objects in a file, a folder, or - for standard input
    #[arg(short, long, num_args = 1.., value_name = "FILE")]
    #[arg(conflicts_with_all = ["words", "selector", "field_selector", "all_namespaces", "all"])]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    variables: crate::manifests::NomadVariables,
    /// Every object of the kind
    #[arg(long)]
    all: bool,
    /// condition=NAME[=False], delete, or jsonpath='{PATH}'[=VALUE]
    #[arg(long = "for", value_name = "GOAL")]
    goal: Goal,
    /// How long to wait for all of them; 0 checks once
    #[arg(long, default_value = "30s", value_name = "DURATION")]
    timeout: Span,
}

impl Wait {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let session = globals.connect()?;
        let selections = if self.filename.is_empty() {
            self.targets.resolve_narrowly(&session, self.all)?
        } else {
            let manifests = Manifests::read_with(&self.filename, &self.variables, true)?
                .placed(&session.namespace, session.namespace_is_explicit)?;
            manifests
                .iter()
                .map(|one| Selection::new(one.object.kind(), one.object.metadata().key()))
                .collect()
        };
        for selection in &selections {
            self.goal.check_possible(selection.kind)?;
        }
        let deadline = Instant::now() + self.timeout.0;
        let mut progress = Progress::new(out);
        let mut failures = Vec::new();
        let mut has_found = false;
        for selection in &selections {
            let watch = start(&session.api, selection, deadline).await?;
            if watch.items.is_empty() && selection.is_named() && self.goal != Goal::Deleted {
                return Err(selection.not_found());
            }
            has_found |= !watch.items.is_empty();
            let pending = watch
                .items
                .iter()
                .map(|(key, object)| (key.clone(), object["metadata"]["uid"].clone()));
            let pending = pending.collect();
            let met =
                |name: &str| progress.line(format_args!("{} condition met", kinds::reference(selection.kind, name)));
            failures.extend(until(watch, selection, pending, &self.goal, deadline, met).await.err());
        }
        if !has_found
            && self.goal != Goal::Deleted
            && let Some(first) = selections.first()
        {
            return Err(first.not_found());
        }
        CliError::check(failures)?;
        Ok(progress.finish()?)
    }
}

/// Waits until the named object with this uid no longer exists.
pub(crate) async fn until_gone(api: &Api, object: &Selection, uid: &Value, deadline: Instant) -> Result<(), CliError> {
    let pending = BTreeMap::from([(object.key.clone(), uid.clone())]);
    until(
        start(api, object, deadline).await?,
        object,
        pending,
        &Goal::Deleted,
        deadline,
        |_| {},
    )
    .await
}

async fn start(api: &Api, selection: &Selection, deadline: Instant) -> Result<Watch, CliError> {
    let listed = timeout_at(
        deadline.max(Instant::now() + FIRST_LOOK),
        Watch::start(api, selection, Form::Objects),
    );
    Ok(listed
        .await
        .map_err(|_| CliError::Unmet("timed out before the server answered".into()))??)
}

/// `pending` holds the uid of each object that has yet to reach the goal.
async fn until(
    mut watch: Watch,
    selection: &Selection,
    mut pending: BTreeMap<ObjectKey, Value>,
    goal: &Goal,
    deadline: Instant,
    mut met: impl FnMut(&str),
) -> Result<(), CliError> {
    let unmet = |key: &ObjectKey, what: &str, state: String| {
        let hint = format!(
            "see `orchctl describe {}/{}`",
            selection.kind.info().name.to_lowercase(),
            key.name
        );
        CliError::Unmet(format!(
            "{} {what}: {state}; {hint}",
            kinds::reference(selection.kind, &key.name)
        ))
    };
    let mut changed: Vec<_> = pending.keys().cloned().collect();
    loop {
        for key in changed {
            let Some(uid) = pending.get(&key) else { continue };
            // A later object of the same name is not the one whose deletion is awaited.
            let object = watch
                .items
                .get(&key)
                .filter(|object| *goal != Goal::Deleted || object["metadata"]["uid"] == *uid);
            match (object.map(|object| goal.judge(object)), goal) {
                (Some(Verdict::NotYet(_)), _) => {}
                (Some(Verdict::Met), _) | (None, Goal::Deleted) => {
                    pending.remove(&key);
                    met(&key.name);
                }
                (Some(Verdict::Never(state)), _) => return Err(unmet(&key, "will not get there", state)),
                (None, _) => {
                    let reference = kinds::reference(selection.kind, &key.name);
                    return Err(CliError::Unmet(format!(
                        "{reference} was deleted, or no longer matches the selector"
                    )));
                }
            }
        }
        if pending.is_empty() {
            return Ok(());
        }
        match timeout_at(deadline, watch.next()).await {
            Ok(change) => changed = vec![change?.key],
            Err(_) => break,
        }
    }
    let states = pending
        .keys()
        .filter_map(|key| match goal.judge(watch.items.get(key)?) {
            Verdict::NotYet(state) | Verdict::Never(state) => Some(unmet(key, "timed out", state)),
            Verdict::Met => None,
        });
    CliError::check(states.collect())
}
