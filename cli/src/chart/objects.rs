//! The objects of a release in the cluster, marked and applied as helm does it.

use std::collections::BTreeSet;

use http::Method;
use orch_api::{Kind, ObjectKey};
use orch_apply::sequence::{Planned, waves};
use orch_chart_renderer::{Document, Hook, Release};
use orch_client::{ClientError, Request};
use serde_json::{Value, json};

use crate::api::{Api, key_of};
use crate::{CliError, kinds};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const POLICY: &str = "helm.sh/resource-policy";

/// Whether a deletion waits for what the object owns.
#[derive(Clone, Copy, serde::Serialize)]
pub(super) enum Propagation {
    Foreground,
    Background,
}

/// What to do about fields that something else has set.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Conflicts {
    Refuse,
    Force,
}

pub(super) struct Object {
    pub(super) kind: Kind,
    pub(super) key: ObjectKey,
    /// The template that made it.
    source: String,
    pub(super) body: Value,
}

impl Object {
    /// In the order of installation.
    pub(super) fn all_of(release: &Release) -> Result<Vec<Self>, CliError> {
        let mut objects = Vec::new();
        let mut seen = BTreeSet::new();
        for Document { source, object, .. } in orch_chart_renderer::documents(&release.manifest)? {
            let object = Self::new(&source, object, release)
                .map_err(|error| CliError::about(&source, CliError::Usage(error)))?;
            if !seen.insert(object.identity()) {
                return Err(CliError::usage(format!(
                    "{source}: the chart has {} twice",
                    object.reference()
                )));
            }
            objects.push(object);
        }
        Ok(waves(objects, |one| Planned {
            kind: one.kind,
            key: one.key.clone(),
            json: &one.body,
        })
        .into_iter()
        .flatten()
        .collect())
    }

    pub(super) fn of_hook(hook: &Hook, release: &Release) -> Result<Self, CliError> {
        Self::new(&hook.path, hook.object()?, release)
            .map_err(|error| CliError::about(&hook.path, CliError::Usage(error)))
    }

    fn new(source: &str, mut body: Value, release: &Release) -> Result<Self, String> {
        let is_meant = |kind: &Kind| body["kind"] == kind.info().name && body["apiVersion"] == kind.info().api_version;
        let kind = Kind::ALL.iter().copied().find(is_meant);
        let kind =
            kind.ok_or_else(|| format!("orch has no kind {} in apiVersion {}", body["kind"], body["apiVersion"]))?;
        let given = key_of(&body);
        let namespace = if given.namespace.is_empty() {
            &*release.namespace
        } else {
            &*given.namespace
        };
        let key = ObjectKey::new(if kind.info().namespaced { namespace } else { "" }, &given.name);
        if key.name.is_empty() {
            return Err("metadata.name must be a string, and not empty".into());
        }
        let marks = json!({"metadata": {
            "namespace": kind.info().namespaced.then_some(namespace),
            "labels": {MANAGED_BY: "Helm"},
            "annotations": {RELEASE_NAME: release.name, RELEASE_NAMESPACE: release.namespace},
        }});
        json_patch::merge(&mut body, &marks);
        Ok(Self {
            kind,
            key,
            source: source.into(),
            body,
        })
    }

    /// Stands for another object of the same kind, namespace and release.
    pub(super) fn beside(&self, name: &str) -> Self {
        let key = ObjectKey::new(&self.key.namespace, name);
        let body = json!({"metadata": self.body["metadata"]});
        Self {
            kind: self.kind,
            key,
            source: self.source.clone(),
            body,
        }
    }

    pub(super) fn identity(&self) -> (&'static str, ObjectKey) {
        (self.kind.info().name, self.key.clone())
    }

    pub(super) fn reference(&self) -> String {
        kinds::reference(self.kind, &self.key.name)
    }

    pub(super) fn error(&self, error: CliError) -> CliError {
        CliError::about(format!("{}: {}", self.source, self.reference()), error)
    }

    /// Whether it is valid as a new object, as far as that can be told without a server.
    pub(super) fn is_valid_alone(&self) -> bool {
        self.kind
            .decode(self.body.to_string().as_bytes())
            .is_ok_and(|object| object.validate(None).is_ok())
    }

    /// Whether a hook may take the place of `live`. The hooks that helm makes bear no marks of their release.
    pub(super) fn may_replace(&self, live: &Value) -> bool {
        self.owns(live) || (is_hook(live) && live["metadata"]["annotations"][RELEASE_NAME].is_null())
    }

    /// Whether `live` bears the marks of this object's release.
    pub(super) fn owns(&self, live: &Value) -> bool {
        let marks = [
            ("labels", MANAGED_BY),
            ("annotations", RELEASE_NAME),
            ("annotations", RELEASE_NAMESPACE),
        ];
        marks
            .iter()
            .all(|(field, name)| live["metadata"][field][name] == self.body["metadata"][field][name])
    }

    pub(super) async fn apply(&self, api: &Api, conflicts: Conflicts) -> Result<Value, ClientError> {
        api.json(|| self.apply_request(conflicts)).await
    }

    pub(super) async fn dry_run(&self, api: &Api, conflicts: Conflicts) -> Result<Value, ClientError> {
        api.json(|| self.apply_request(conflicts).query("dryRun", "All")).await
    }

    fn apply_request(&self, conflicts: Conflicts) -> Request {
        Request::new(Method::PATCH, self.kind.path(&self.key))
            .query("fieldManager", "helm")
            .query("force", conflicts == Conflicts::Force)
            .header("content-type", "application/apply-patch+yaml")
            .bytes(self.body.to_string())
    }

    /// Its uid, if it was there, still the release's, and neither to be kept nor by now a hook.
    pub(super) async fn remove(&self, api: &Api, propagation: Propagation) -> Result<Option<Value>, CliError> {
        self.remove_if(api, propagation, |live| {
            live["metadata"]["annotations"][POLICY] != "keep"
        })
        .await
    }

    /// Another has taken over its work, which is what it was kept for.
    pub(super) async fn retire(&self, api: &Api) -> Result<Option<Value>, CliError> {
        self.remove_if(api, Propagation::Background, |_| true).await
    }

    async fn remove_if(
        &self,
        api: &Api,
        propagation: Propagation,
        may_go: fn(&Value) -> bool,
    ) -> Result<Option<Value>, CliError> {
        let is_due = |live: &Value| self.owns(live) && !is_hook(live) && may_go(live);
        let Some(live) = api.find(self.kind, &self.key).await?.filter(is_due) else {
            return Ok(None);
        };
        delete(api, self.kind, &self.key, &live["metadata"]["uid"], propagation).await?;
        Ok(Some(live["metadata"]["uid"].clone()))
    }
}

fn is_hook(live: &Value) -> bool {
    live["metadata"]["annotations"][Hook::ANNOTATION].is_string()
}

/// What any of the revisions may have left, without `wanted`, in the order of removal.
/// A failed or interrupted revision counts too, as it may have come halfway.
pub(super) fn leftovers<'a>(
    releases: impl DoubleEndedIterator<Item = &'a Release>,
    wanted: &[Object],
) -> Result<Vec<Object>, CliError> {
    let mut seen: BTreeSet<_> = wanted.iter().map(Object::identity).collect();
    let mut leftovers = Vec::new();
    for release in releases.rev() {
        let documents = orch_chart_renderer::documents(&release.manifest)?.into_iter().rev();
        // What is no object of orch's cannot be there.
        let objects = documents.filter_map(|document| Object::new(&document.source, document.object, release).ok());
        leftovers.extend(objects.filter(|object| seen.insert(object.identity())));
    }
    leftovers.sort_by_key(|object| object.kind == Kind::Namespace);
    Ok(leftovers)
}

/// Names the uid, so that a repeat cannot take a newer object of the same name.
pub(super) async fn delete(
    api: &Api,
    kind: Kind,
    key: &ObjectKey,
    uid: &Value,
    propagation: Propagation,
) -> Result<(), CliError> {
    let options = json!({"preconditions": {"uid": uid}, "propagationPolicy": propagation});
    match api
        .json::<Value>(|| Request::new(Method::DELETE, kind.path(key)).json(&options))
        .await
    {
        Err(error)
            if api
                .find(kind, key)
                .await?
                .is_some_and(|live| live["metadata"]["uid"] == *uid) =>
        {
            Err(CliError::about(kinds::reference(kind, &key.name), error))
        }
        _ => Ok(()),
    }
}
