//! `orchctl apply`: checks every object with the server, then writes them.

mod diff;
mod plan;

use std::path::PathBuf;

use futures::future::join_all;
use http::Method;
use orch_api::{Kind, Namespace, ObjectKey, Reason, Span};
use orch_apply::patch::{self, Wish};
use orch_apply::sequence::waves;
use orch_client::{ClientError, Request};
use orch_diagnosis::plan::objections;
use orch_manifest_parser::{Manifest, Problem, Problems};
use serde_json::Value;

pub(crate) use self::diff::Diff;
pub(crate) use self::plan::Plan;
use crate::api::{AT_ONCE, Api, Attempts};
use crate::create::DryRun;
use crate::session::Globals;
use crate::text::Progress;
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
                writeln!(out, "{} is valid (dry run)", kinds::reference(object.kind(), &object.metadata().name))?;
            }
            return Ok(());
        }
        let session = globals.connect()?;
        let manifests = manifests.placed(&session.namespace, session.namespace_is_explicit)?;
        if self.dry_run.is_some() {
            for step in rehearse_all(&session.api, &manifests).await?.iter().flatten() {
                writeln!(out, "{} {} (dry run)", step.reference(), step.foreseen())?;
            }
            return Ok(());
        }
        match all(&session.api, &manifests, out).await {
            // A closed pipe must not pass for a rollout that succeeded.
            Ok(()) | Err(CliError::Output(_)) if self.wait => {}
            outcome => return outcome,
        }
        let objects = manifests.iter().map(|manifest| &manifest.object);
        let keys =
            jobs::concerned(&session.api, objects.map(|one| (one.kind(), one.metadata().key())).collect()).await?;
        jobs::until_settled(&session.api, &keys, self.timeout.unwrap_or(jobs::DEFAULT_TIMEOUT), out).await
    }
}

/// One object on its way to the server.
struct Step<'a> {
    manifest: &'a Manifest,
    kind: Kind,
    key: ObjectKey,
    wish: Wish,
    /// What the server had when last asked.
    live: Option<Value>,
    /// What the server answered to the last write or dry run. None if there was none.
    result: Option<Value>,
}

/// The namespaces and the other objects, once the server has found no fault in any.
async fn rehearse_all<'a>(api: &Api, manifests: &'a [Manifest]) -> Result<[Vec<Step<'a>>; 2], CliError> {
    let (mut namespaces, mut others): (Vec<_>, Vec<_>) =
        manifests.iter().map(Step::new).partition(|step| step.kind == Kind::Namespace);
    check(api, &mut namespaces, &[]).await?;
    let coming: Vec<_> = namespaces.iter().filter(|step| step.live.is_none()).map(|step| &*step.key.name).collect();
    check(api, &mut others, &coming).await?;
    Ok([namespaces, others])
}

pub(crate) async fn all(api: &Api, manifests: &[Manifest], out: Out<'_>) -> Result<(), CliError> {
    let steps = rehearse_all(api, manifests).await?.into_iter().flatten().collect();
    let mut waves = waves(steps, |step: &Step| (step.kind, step.key.clone(), step.wish.object()));
    let (mut progress, mut applied) = (Progress::new(out), 0);
    for steps in waves.iter_mut().flat_map(|wave| wave.chunks_mut(AT_ONCE)) {
        let outcomes = join_all(steps.iter_mut().map(|step| step.write(api, false))).await;
        let mut failures = Vec::new();
        for (step, outcome) in steps.iter().zip(outcomes) {
            match outcome {
                Ok(verb) => {
                    progress.line(format_args!("{} {verb}", step.reference()));
                    applied += 1;
                }
                Err(error) => failures.push(CliError::about(step.reference(), error)),
            }
        }
        let total = manifests.len();
        CliError::check(failures).map_err(|cause| CliError::PartlyApplied { applied, total, cause: cause.into() })?;
    }
    Ok(progress.finish()?)
}

/// Reads each object and tries its write as a dry run. `coming` are the namespaces that this input will create.
async fn check(api: &Api, steps: &mut [Step<'_>], coming: &[&str]) -> Result<(), CliError> {
    let mut problems = Vec::new();
    for steps in steps.chunks_mut(AT_ONCE) {
        let outcomes = join_all(steps.iter_mut().map(|step| step.rehearse(api))).await;
        for (step, outcome) in steps.iter().zip(outcomes) {
            match outcome {
                Ok(()) => {}
                Err(error) if error.is_transient() || error.reason() == Some(Reason::Unauthorized) => {
                    return Err(error.into());
                }
                Err(error) if error.reason() == Some(Reason::NotFound) && coming.contains(&&*step.key.namespace) => {}
                Err(error) => problems.extend(step.problems(&error)),
            }
        }
    }
    Ok(Problems::check(problems)?)
}

impl<'a> Step<'a> {
    /// Each round means that someone else created or deleted the object in the meantime.
    const ROUNDS: usize = 5;

    fn new(manifest: &'a Manifest) -> Self {
        let (kind, key) = (manifest.object.kind(), manifest.object.metadata().key());
        Self { manifest, kind, key, wish: Wish::new(manifest), live: None, result: None }
    }

    fn reference(&self) -> String {
        kinds::reference(self.kind, &self.key.name)
    }

    async fn rehearse(&mut self, api: &Api) -> Result<(), ClientError> {
        self.live = api.find(self.kind, &self.key).await?;
        self.write(api, true).await.map(drop)
    }

    /// What the write would do, going by its rehearsal.
    fn foreseen(&self) -> &'static str {
        match (&self.live, &self.result) {
            (None, _) => "created",
            (Some(live), Some(after)) if patch::differs(live, after) => "configured",
            _ => "unchanged",
        }
    }

    /// Safe to repeat: a second create is refused, and a second merge patch changes nothing.
    async fn write(&mut self, api: &Api, is_dry_run: bool) -> Result<&'static str, ClientError> {
        let finish = |request: Request| request.query("dryRun", if is_dry_run { "All" } else { "" });
        let (mut may_have_created, mut round) = (false, 1);
        loop {
            let outcome = match &self.live {
                None => {
                    let collection = self.kind.path(&ObjectKey::new(&self.key.namespace, ""));
                    let Attempts { outcome, in_doubt } =
                        api.attempt::<Value>(|| finish(Request::post(&collection).json(self.wish.object()))).await;
                    may_have_created |= in_doubt;
                    outcome.map(|after| ("created", Some(after)))
                }
                Some(live) => match self.wish.patch(live) {
                    None => Ok(("unchanged", None)),
                    Some(patch) => {
                        let request =
                            || finish(Request::new(Method::PATCH, self.kind.path(&self.key)).merge_patch(&patch));
                        let after = api.json::<Value>(request).await;
                        after.map(|after| {
                            (if patch::differs(live, &after) { "configured" } else { "unchanged" }, Some(after))
                        })
                    }
                },
            };
            let raced = if self.live.is_none() { Reason::AlreadyExists } else { Reason::NotFound };
            match outcome {
                Err(error)
                    if round < Self::ROUNDS && [Some(raced), Some(Reason::Conflict)].contains(&error.reason()) =>
                {
                    self.live = api.find(self.kind, &self.key).await?;
                }
                Ok((verb, result)) => {
                    self.result = result;
                    return Ok(if may_have_created { "created" } else { verb });
                }
                Err(error) => return Err(error),
            }
            round += 1;
        }
    }

    fn problems(&self, error: &ClientError) -> Vec<Problem> {
        match error {
            ClientError::Refused(status) => objections(self.manifest, &self.reference(), status),
            _ => vec![self.manifest.problem("", format!("{}: {error}", self.reference()))],
        }
    }
}
