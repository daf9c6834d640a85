//! Tries each object as a dry run, and then writes them.

use futures::future::join_all;
use http::Method;
use orch_api::{Kind, ObjectKey, Reason};
use orch_apply::patch::{self, AppliedConfig};
use orch_apply::sequence::{Planned, waves};
use orch_client::{ClientError, Request};
use orch_diagnosis::plan::problems_of;
use orch_manifest_parser::{Manifest, Problem, Problems};
use serde_json::Value;

use crate::api::{AT_ONCE, Api, Attempts};
use crate::text::Progress;
use crate::{CliError, Out, kinds};

/// One object on its way to the server.
pub(super) struct Step<'a> {
    manifest: &'a Manifest,
    pub(super) kind: Kind,
    pub(super) key: ObjectKey,
    pub(super) config: AppliedConfig,
    /// What the server had when last asked.
    pub(super) live: Option<Value>,
    /// What the server answered to the last write or dry run. None if there was none.
    pub(super) result: Option<Value>,
}

/// The namespaces and the other objects, once the server has found no fault in any.
pub(super) async fn dry_run_all<'a>(api: &Api, manifests: &'a [Manifest]) -> Result<[Vec<Step<'a>>; 2], CliError> {
    let (mut namespaces, mut others): (Vec<_>, Vec<_>) = manifests
        .iter()
        .map(Step::new)
        .partition(|step| step.kind == Kind::Namespace);
    check(api, &mut namespaces, &[]).await?;
    let coming: Vec<_> = namespaces
        .iter()
        .filter(|step| step.live.is_none())
        .map(|step| &*step.key.name)
        .collect();
    check(api, &mut others, &coming).await?;
    Ok([namespaces, others])
}

pub(crate) async fn all(api: &Api, manifests: &[Manifest], out: Out<'_>) -> Result<(), CliError> {
    let steps = dry_run_all(api, manifests).await?.into_iter().flatten().collect();
    let mut waves = waves(steps, |step: &Step| Planned {
        kind: step.kind,
        key: step.key.clone(),
        json: step.config.object(),
    });
    let mut progress = Progress::new(out);
    let mut applied = 0;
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
        CliError::check(failures).map_err(|cause| CliError::PartlyApplied {
            applied,
            total,
            cause: cause.into(),
        })?;
    }
    Ok(progress.finish()?)
}

/// Reads each object and tries its write as a dry run. `coming` are the namespaces that this input will create.
async fn check(api: &Api, steps: &mut [Step<'_>], coming: &[&str]) -> Result<(), CliError> {
    let mut problems = Vec::new();
    for steps in steps.chunks_mut(AT_ONCE) {
        let outcomes = join_all(steps.iter_mut().map(|step| step.dry_run(api))).await;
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
        let kind = manifest.object.kind();
        let key = manifest.object.metadata().key();
        Self {
            manifest,
            kind,
            key,
            config: AppliedConfig::new(manifest),
            live: None,
            result: None,
        }
    }

    pub(super) fn reference(&self) -> String {
        kinds::reference(self.kind, &self.key.name)
    }

    async fn dry_run(&mut self, api: &Api) -> Result<(), ClientError> {
        self.live = api.find(self.kind, &self.key).await?;
        self.write(api, true).await.map(drop)
    }

    /// What the write would do, going by its dry run.
    pub(super) fn dry_run_verb(&self) -> &'static str {
        match (&self.live, &self.result) {
            (None, _) => "created",
            (Some(live), Some(after)) if patch::differs(live, after) => "configured",
            _ => "unchanged",
        }
    }

    /// Safe to repeat: a second create is refused, and a second merge patch changes nothing.
    async fn write(&mut self, api: &Api, is_dry_run: bool) -> Result<&'static str, ClientError> {
        let finish = |request: Request| request.query("dryRun", if is_dry_run { "All" } else { "" });
        let mut may_have_created = false;
        let mut round = 1;
        loop {
            let outcome = match &self.live {
                None => {
                    let collection = self.kind.path(&ObjectKey::new(&self.key.namespace, ""));
                    let Attempts { outcome, in_doubt } = api
                        .attempt::<Value>(|| finish(Request::post(&collection).json(self.config.object())))
                        .await;
                    may_have_created |= in_doubt;
                    outcome.map(|after| ("created", Some(after)))
                }
                Some(live) => match self.config.patch(live) {
                    None => Ok(("unchanged", None)),
                    Some(patch) => {
                        let request =
                            || finish(Request::new(Method::PATCH, self.kind.path(&self.key)).merge_patch(&patch));
                        let after = api.json::<Value>(request).await;
                        after.map(|after| {
                            (
                                if patch::differs(live, &after) {
                                    "configured"
                                } else {
                                    "unchanged"
                                },
                                Some(after),
                            )
                        })
                    }
                },
            };
            let raced = if self.live.is_none() {
                Reason::AlreadyExists
            } else {
                Reason::NotFound
            };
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
            ClientError::Refused(status) => problems_of(self.manifest, &self.reference(), status),
            _ => vec![self.manifest.problem("", format!("{}: {error}", self.reference()))],
        }
    }
}
