//! The revisions of a release, each in a Secret as helm keeps it.

use http::Method;
use jiff::Timestamp;
use orch_api::{Kind, ObjectKey, Reason};
use orch_chart_renderer::{Release, Status};
use orch_client::Request;
use serde_json::{Value, json};

use super::objects::{self, Propagation};
use crate::api::{Api, Attempts, key_of, take_array};
use crate::session::Session;
use crate::{CliError, kinds};

/// As many as helm keeps.
const KEPT: usize = 10;

pub(super) struct Revision {
    pub(super) release: Release,
    /// Of its Secret, as last seen.
    metadata: Value,
}

pub(super) struct History<'a> {
    pub(super) api: &'a Api,
    pub(super) name: String,
    pub(super) namespace: String,
    /// The oldest first.
    pub(super) revisions: Vec<Revision>,
}

/// Sorted by namespace, name and number. An empty `namespace` means all.
pub(super) async fn revisions(api: &Api, namespace: &str, labels: &str) -> Result<Vec<Revision>, CliError> {
    let path = Kind::Secret.path(&ObjectKey::new(namespace, ""));
    let mut list = api
        .json(|| Request::get(&path).query("labelSelector", format!("owner=helm,{labels}")))
        .await?;
    let mut revisions = Vec::new();
    for mut secret in take_array(&mut list, "items") {
        let release = Release::decode(secret["data"]["release"].as_str().unwrap_or_default());
        let release =
            release.map_err(|error| CliError::about(kinds::reference(Kind::Secret, &key_of(&secret).name), error))?;
        revisions.push(Revision {
            release,
            metadata: secret["metadata"].take(),
        });
    }
    revisions
        .sort_by_key(|Revision { release, .. }| (release.namespace.clone(), release.name.clone(), release.revision));
    Ok(revisions)
}

impl<'a> History<'a> {
    pub(super) async fn read(session: &'a Session, name: &str) -> Result<Self, CliError> {
        let revisions = revisions(&session.api, &session.namespace, &format!("name={name}")).await?;
        Ok(Self {
            api: &session.api,
            name: name.into(),
            namespace: session.namespace.clone(),
            revisions,
        })
    }

    pub(super) fn releases(&self) -> impl DoubleEndedIterator<Item = &Release> {
        self.revisions.iter().map(|revision| &revision.release)
    }

    pub(super) fn latest(&self) -> Result<&Release, CliError> {
        self.releases().next_back().ok_or_else(|| CliError::NotFound {
            what: format!("release {:?}", self.name),
            list_command: format!("orchctl chart list -n {}", self.namespace),
        })
    }

    pub(super) fn deployed(&self) -> Option<&Release> {
        self.releases().rfind(|release| release.info.status == Status::Deployed)
    }

    pub(super) fn next_number(&self) -> u32 {
        self.latest().map_or(1, |release| release.revision.saturating_add(1))
    }

    fn key(&self, release: &Release) -> ObjectKey {
        ObjectKey::new(
            &self.namespace,
            &format!("sh.helm.release.v1.{}.v{}", self.name, release.revision),
        )
    }

    fn overtaken(&self) -> CliError {
        CliError::Overtaken(self.name.clone())
    }

    /// Of two commands that want the same number, one fails here.
    pub(super) async fn append(&mut self, mut release: Release) -> Result<(), CliError> {
        let now = Timestamp::now();
        release.revision = self.next_number();
        release.info.last_deployed = now;
        release.info.first_deployed = self.latest().map_or(now, |latest| latest.info.first_deployed);
        // Users may have given helm labels for the release.
        let mut labels = self
            .revisions
            .last()
            .map_or(json!({}), |latest| latest.metadata["labels"].clone());
        labels["createdAt"] = now.as_second().to_string().into();
        let metadata = json!({"name": self.key(&release).name, "namespace": self.namespace, "labels": labels});
        let metadata = self.write(&release, metadata).await?;
        self.revisions.push(Revision { release, metadata });
        Ok(())
    }

    /// Fails if another command has changed that revision since this one saw it.
    pub(super) async fn mark(
        &mut self,
        index: usize,
        status: Status,
        description: Option<String>,
    ) -> Result<(), CliError> {
        self.change(index, |release| {
            release.info.status = status;
            if let Some(description) = description {
                release.info.description = description;
            }
        })
        .await
    }

    /// Changes the latest revision, and fails likewise.
    pub(super) async fn amend(&mut self, change: impl FnOnce(&mut Release)) -> Result<(), CliError> {
        self.latest()?;
        self.change(self.revisions.len() - 1, change).await
    }

    async fn change(&mut self, index: usize, change: impl FnOnce(&mut Release)) -> Result<(), CliError> {
        let mut release = self.revisions[index].release.clone();
        let mut metadata = self.revisions[index].metadata.clone();
        change(&mut release);
        metadata["labels"]["modifiedAt"] = Timestamp::now().as_second().to_string().into();
        let metadata = self.write(&release, metadata).await?;
        self.revisions[index] = Revision { release, metadata };
        Ok(())
    }

    /// Fails if another command has closed the latest revision.
    pub(super) async fn check_not_overtaken(&self) -> Result<(), CliError> {
        let live = self.api.find(Kind::Secret, &self.key(self.latest()?)).await?;
        let seen = self.revisions.last().map(|latest| &latest.metadata["resourceVersion"]);
        if live.as_ref().map(|live| &live["metadata"]["resourceVersion"]) == seen {
            Ok(())
        } else {
            Err(self.overtaken())
        }
    }

    async fn write(&self, release: &Release, mut metadata: Value) -> Result<Value, CliError> {
        let status = release.info.status.to_string();
        let version = release.revision.to_string();
        for (label, value) in [
            ("name", &*self.name),
            ("owner", "helm"),
            ("status", &status),
            ("version", &version),
        ] {
            metadata["labels"][label] = value.into();
        }
        let key = self.key(release);
        let is_new = metadata["resourceVersion"].is_null();
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": metadata,
            "type": "helm.sh/release.v1", "data": {"release": release.encode()?},
        });
        let request = || {
            if is_new {
                Request::post(Kind::Secret.path(&ObjectKey::new(&key.namespace, ""))).json(&secret)
            } else {
                Request::new(Method::PUT, Kind::Secret.path(&key)).json(&secret)
            }
        };
        let Attempts { outcome, in_doubt } = self.api.attempt::<Value>(request).await;
        let lost = if is_new {
            [Reason::AlreadyExists; 2]
        } else {
            [Reason::Conflict, Reason::NotFound]
        };
        match outcome {
            Ok(mut written) => Ok(written["metadata"].take()),
            Err(error) if error.reason().is_some_and(|reason| lost.contains(&reason)) => {
                // The rival may have been this very write, whose answer was lost.
                let live = self
                    .api
                    .find(Kind::Secret, &key)
                    .await?
                    .filter(|live| in_doubt && live["data"] == secret["data"]);
                live.map(|mut live| live["metadata"].take())
                    .ok_or_else(|| self.overtaken())
            }
            Err(error) => Err(CliError::about("cannot record the release", error)),
        }
    }

    pub(super) async fn trim(&mut self) -> Result<(), CliError> {
        self.forget(self.revisions.len().saturating_sub(KEPT)).await
    }

    /// Deletes that many of the oldest revisions.
    pub(super) async fn forget(&mut self, count: usize) -> Result<(), CliError> {
        for Revision { release, metadata } in &self.revisions[..count] {
            objects::delete(
                self.api,
                Kind::Secret,
                &self.key(release),
                &metadata["uid"],
                Propagation::Background,
            )
            .await?;
        }
        self.revisions.drain(..count);
        Ok(())
    }
}
