//! `orchctl delete`.

use std::path::PathBuf;
use std::time::Duration;

use futures::future::join_all;
use http::Method;
use orch_api::{Kind, Reason, Span};
use orch_client::{ClientError, Request};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::api::{AT_ONCE, Api, key_of};
use crate::create::DryRun;
use crate::selection::{Selection, Targets, note_none_found};
use crate::session::{Globals, Session};
use crate::text::Progress;
use crate::{CliError, Manifests, Out, kinds, nodes, wait};

/// Delete objects
///
/// A job goes at once, and its allocations stop afterwards. A running allocation goes once its node has stopped it,
/// and a namespace once it is empty; the command waits for those.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl delete job hello
  orchctl delete -f job.yaml --ignore-not-found
  orchctl delete jobs -l team=web --dry-run")]
pub(crate) struct Delete {
    #[command(flatten)]
    targets: Targets,
    /// Delete the objects in a file, a folder, or - for standard input
    #[arg(short, long, num_args = 1.., value_name = "FILE")]
    #[arg(conflicts_with_all = ["words", "selector", "field_selector", "all_namespaces", "all"])]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    variables: crate::manifests::NomadVariables,
    /// Every object of the kind
    #[arg(long)]
    all: bool,
    /// An object that does not exist is no error
    #[arg(long)]
    ignore_not_found: bool,
    /// Whether to wait until the objects are gone
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    wait: bool,
    /// How long to wait [default: 1m]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// Only say what would go. With =server, the cluster also checks that you may delete it
    #[arg(long, conflicts_with_all = ["wait", "timeout"], value_name = "WHERE")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: Option<DryRun>,
}

struct Chosen {
    /// One selection for each.
    objects: Vec<Selection>,
    /// By the user, so that one which is absent is an error.
    were_named: bool,
}

enum Outcome {
    Absent,
    Gone,
    /// Marked, with this uid.
    Going(Value),
}

impl Delete {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        if !self.wait && self.timeout.is_some() {
            return Err(CliError::usage("--timeout does nothing with --wait=false"));
        }
        let session = globals.connect()?;
        let Chosen { objects, were_named } = self.objects(&session).await?;
        for node in objects.iter().filter(|object| object.kind == Kind::Node) {
            nodes::note_deletion(&session.api, &node.key).await;
        }
        // A namespace would take its contents with it, and they would then count as missing.
        let (namespaces, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(|one| one.kind == Kind::Namespace);
        let mut progress = Progress::new(out);
        let mut failures = Vec::new();
        let mut going = Vec::new();
        for objects in others.chunks(AT_ONCE).chain(namespaces.chunks(AT_ONCE)) {
            let outcomes = join_all(objects.iter().map(|object| delete(&session.api, object, self.dry_run))).await;
            let is_cut_off = outcomes
                .iter()
                .any(|outcome| outcome.as_ref().is_err_and(|error| error.is_transient()));
            for (object, outcome) in objects.iter().zip(outcomes) {
                match outcome {
                    Err(error) => {
                        failures.push(CliError::about(kinds::reference(object.kind, &object.key.name), error))
                    }
                    Ok(Outcome::Absent) if self.ignore_not_found || !were_named => {}
                    Ok(Outcome::Absent) => failures.push(object.not_found()),
                    Ok(outcome) => {
                        let kind = kinds::qualified(object.kind);
                        let note = if self.dry_run.is_some() { " (dry run)" } else { "" };
                        progress.line(format_args!("{kind} {:?} deleted{note}", object.key.name));
                        if let Outcome::Going(uid) = outcome {
                            going.push((object, uid));
                        }
                    }
                }
            }
            if is_cut_off {
                return CliError::check(failures);
            }
        }
        let deadline = Instant::now() + self.timeout.map_or(Duration::from_secs(60), |timeout| timeout.0);
        if self.wait && self.dry_run.is_none() {
            for (object, uid) in going {
                failures.extend(wait::until_gone(&session.api, object, &uid, deadline).await.err());
            }
        }
        CliError::check(failures)?;
        Ok(progress.finish()?)
    }

    async fn objects(&self, session: &Session) -> Result<Chosen, CliError> {
        if !self.filename.is_empty() {
            let manifests = Manifests::read_with(&self.filename, &self.variables, true)?
                .placed(&session.namespace, session.namespace_is_explicit)?;
            let objects = manifests.iter().map(|manifest| &manifest.object);
            let objects = objects
                .map(|object| Selection::new(object.kind(), object.metadata().key()))
                .collect();
            return Ok(Chosen {
                objects,
                were_named: true,
            });
        }
        let selections = self.targets.resolve_narrowly(session, self.all)?;
        if selections.iter().all(Selection::is_named) {
            return Ok(Chosen {
                objects: selections,
                were_named: true,
            });
        }
        let mut objects = Vec::new();
        for selection in &selections {
            let found = selection.objects(&session.api).await?;
            objects.extend(
                found
                    .iter()
                    .map(|object| Selection::new(selection.kind, key_of(object))),
            );
        }
        if objects.is_empty() {
            note_none_found(&selections);
        }
        Ok(Chosen {
            objects,
            were_named: false,
        })
    }
}

/// Names the uid, so that a repeat after a lost answer cannot take a newer object of the same name.
async fn delete(api: &Api, object: &Selection, dry_run: Option<DryRun>) -> Result<Outcome, ClientError> {
    let Some(live) = api.find(object.kind, &object.key).await? else {
        return Ok(Outcome::Absent);
    };
    let uid = &live["metadata"]["uid"];
    let mut options = json!({"preconditions": {"uid": uid}});
    match dry_run {
        Some(DryRun::Client) => return Ok(Outcome::Gone),
        Some(DryRun::Server) => options["dryRun"] = json!(["All"]),
        None => {}
    }
    match api
        .json::<Value>(|| Request::new(Method::DELETE, object.kind.path(&object.key)).json(&options))
        .await
    {
        Ok(marked) if marked["metadata"]["deletionTimestamp"].is_string() => Ok(Outcome::Going(uid.clone())),
        Ok(_) => Ok(Outcome::Gone),
        Err(error) if matches!(error.reason(), Some(Reason::NotFound | Reason::Conflict)) => {
            let remains = api
                .find(object.kind, &object.key)
                .await?
                .is_some_and(|now| now["metadata"]["uid"] == *uid);
            if remains { Err(error) } else { Ok(Outcome::Gone) }
        }
        Err(error) => Err(error),
    }
}
