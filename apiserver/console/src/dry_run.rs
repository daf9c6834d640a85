//! Tries submitted manifests as a dry run, and then applies them as `orchctl apply` would.

use http::Method;
use orch_api::wire::JobPlan;
use orch_api::{Job, Kind, Namespace, ObjectKey, Reason, Status};
use orch_apply::patch::AppliedConfig;
use orch_apply::{diff, sequence};
use orch_diagnosis::plan;
use orch_manifest_parser::{Manifest, Problem};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::PageContext;
use crate::context::internal;

/// Each takes up to four requests, one after the other, while the browser waits.
const MOST_OBJECTS: usize = 100;

/// What applying one object would come to.
pub(crate) struct Step {
    pub(crate) kind: Kind,
    pub(crate) key: ObjectKey,
    pub(crate) is_new: bool,
    /// Empty if nothing would change.
    pub(crate) diff: String,
    /// What would start and stop, for a job.
    pub(crate) plan: Vec<String>,
    pub(crate) fits: bool,
    desired: AppliedConfig,
    live: Option<Value>,
}

/// In the order of writing. `namespace` is for objects that name none.
pub(crate) async fn dry_run(context: &PageContext, yaml: &str, namespace: &str) -> Result<Vec<Step>, Vec<Problem>> {
    let text = yaml.to_owned();
    let reading = context
        .host
        .summaries()
        .compute(move || orch_manifest_parser::read("", text.as_bytes()))
        .await;
    let mut manifests = reading
        .map_err(|error| whole(error.to_string()))?
        .map_err(|problems| problems.0)?;
    match manifests.len() {
        0 => return Err(whole("there is no object in it".into())),
        1..=MOST_OBJECTS => {}
        _ => {
            return Err(whole(format!(
                "the console takes at most {MOST_OBJECTS} objects at once; use orchctl apply"
            )));
        }
    }
    for Manifest { object, .. } in &mut manifests {
        if object.kind().info().namespaced && object.metadata().namespace.is_empty() {
            object.metadata_mut().namespace = if namespace.is_empty() {
                Namespace::DEFAULT
            } else {
                namespace
            }
            .into();
        }
    }
    orch_manifest_parser::check_distinct(&manifests).map_err(|problems| problems.0)?;
    let waves = sequence::waves(manifests, |one| sequence::Planned {
        kind: one.object.kind(),
        key: one.object.metadata().key(),
        json: &one.written,
    });
    let mut steps = Vec::new();
    let mut problems = Vec::new();
    for manifest in waves.iter().flatten() {
        match Step::dry_run(context, manifest, &steps).await {
            Ok(step) => steps.push(step),
            Err(refusal) => problems.extend(plan::problems_of(manifest, &manifest.object.metadata().name, &refusal)),
        }
    }
    if problems.is_empty() { Ok(steps) } else { Err(problems) }
}

/// A problem with the input as a whole.
pub(crate) fn whole(message: String) -> Vec<Problem> {
    vec![Problem {
        file: String::new(),
        line: 0,
        field: String::new(),
        message,
    }]
}

impl Step {
    async fn dry_run(context: &PageContext, manifest: &Manifest, earlier: &[Self]) -> Result<Self, Status> {
        let kind = manifest.object.kind();
        let key = manifest.object.metadata().key();
        let desired = AppliedConfig::new(manifest);
        // Through the API, so that reading a Secret is audited.
        let live = match context.send::<Value>(Method::GET, &kind.path(&key), &()).await {
            Err(status) if status.reason == Reason::NotFound => None,
            found => Some(found?),
        };
        let is_coming = earlier
            .iter()
            .any(|it| it.kind == Kind::Namespace && it.is_new && it.key.name == key.namespace);
        let mut step = Self {
            kind,
            key,
            is_new: live.is_none(),
            diff: String::new(),
            plan: Vec::new(),
            fits: true,
            desired,
            live,
        };
        let after = if is_coming {
            step.desired.object().clone()
        } else {
            step.write(context, "?dryRun=All").await?
        };
        let key = step.key.clone();
        let live = step.live.clone();
        let wanted = after.clone();
        step.diff = context
            .host
            .summaries()
            .compute(move || diff::of_object(kind, &key, live.as_ref(), &wanted))
            .await?;
        if kind == Kind::Job && is_coming {
            step.plan
                .push("It cannot be planned until its namespace exists.".into());
        } else if kind == Kind::Job {
            let body = json!({"metadata": step.key, "spec": after["spec"]});
            match context
                .send::<JobPlan>(Method::POST, &(kind.path(&step.key) + "/plan"), &body)
                .await
            {
                Ok(planned) => {
                    step.plan = plan::describe(&Job::deserialize(&after).map_err(internal)?, &planned);
                    step.fits = plan::fits(&planned);
                }
                // Such as for a job that is too large to plan, which may still be applied.
                Err(refusal) => step.plan.push(format!("There is no plan: {refusal}.")),
            }
        }
        Ok(step)
    }

    pub(crate) async fn apply(&self, context: &PageContext) -> Result<(), Status> {
        self.write(context, "").await.map(drop)
    }

    /// Returns the object as it is afterwards.
    async fn write(&self, context: &PageContext, query: &str) -> Result<Value, Status> {
        let Some(live) = &self.live else {
            let collection = self.kind.path(&ObjectKey::new(&self.key.namespace, ""));
            return context
                .send(Method::POST, &(collection + query), self.desired.object())
                .await;
        };
        match self.desired.patch(live) {
            Some(patch) => {
                context
                    .send(Method::PATCH, &(self.kind.path(&self.key) + query), &patch)
                    .await
            }
            None => Ok(live.clone()),
        }
    }
}
