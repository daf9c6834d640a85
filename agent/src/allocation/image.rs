//! Gets a task's image onto the node: the one that its version's tag stands for, or else the one that it now does.

use std::time::Duration;

use orch_api::{EventType, ObjectKey, PullPolicy, Task};
use tokio::time::timeout;

use super::context::{Context, longest_wait};
use crate::causes::chain;
use crate::drivers::{Credentials, DriverError, Listing};
use crate::logins::node_login;
use crate::templates::registry_credentials;

/// For a registry and its login, when the node has a copy that would do.
const PATIENCE: Duration = Duration::from_secs(5);

struct Fetching<'a> {
    context: &'a Context,
    task: &'a Task,
    progress: &'a (dyn Fn(String) + Send + Sync),
}

/// Returns the image with its digest, or nothing if it is to run as the job writes it. `known` are the tags that have
/// been resolved, each with its digest. `progress` hears of the pull, and of any wait for its secret. A task that
/// `has_run` restarts with the image that it had, whatever the state of the registry and the API.
pub(super) async fn fetch(
    context: &Context,
    task: &Task,
    known: &[String],
    has_run: bool,
    progress: &(dyn Fn(String) + Send + Sync),
) -> Result<String, DriverError> {
    let fetching = Fetching {
        context,
        task,
        progress,
    };
    let tag = &*task.image;
    let policy = task.docker.pull;
    if !task.driver().runs_images() {
        return Ok(String::new());
    }
    if policy == PullPolicy::Never || tag.contains('@') {
        return fetching.ensure(tag).await.map(|()| String::new());
    }
    let digests = context
        .services
        .drivers
        .digests_of(&context.assignment.key.namespace, task)
        .await?;
    let is_its = |reference: &&String| reference.rsplit_once('@').is_some_and(|(name, _)| name == tag);
    let digest = match (known.iter().find(is_its), digests) {
        (Some(reference), copy) => return fetching.resolved(reference, copy).await,
        (None, Some(_)) if has_run => None,
        (None, Some(digests)) if policy != PullPolicy::Always => fetching.refresh(digests).await?,
        (None, _) => fetching.pull_tag().await?.into_iter().min(),
    };
    Ok(digest.map(|digest| format!("{tag}@{digest}")).unwrap_or_default())
}

impl Fetching<'_> {
    /// `copy` has the digests of the node's image of that tag, if it has one.
    async fn resolved(&self, reference: &str, copy: Option<Vec<String>>) -> Result<String, DriverError> {
        let cause = match self.ensure(reference).await {
            Err(cause @ DriverError::Failed(_)) => cause,
            outcome => return outcome.map(|()| reference.into()),
        };
        // A copy that was built or loaded here has no digest to go by.
        match copy {
            Some(digests) if digests.is_empty() || self.ask(reference).await == Listing::Absent => {
                let message = format!(
                    "task {} runs the node's own {}: {cause}",
                    self.task.name, self.task.image
                );
                self.context.record_event(EventType::Warning, "PullFailed", &message);
                Ok(String::new())
            }
            _ => Err(cause),
        }
    }

    /// The digest to run, given those of the node's copy. That copy will do if the registry does not help.
    async fn refresh(&self, digests: Vec<String>) -> Result<Option<String>, DriverError> {
        let Some(own) = digests.iter().min().cloned() else {
            return Ok(None);
        };
        Ok(match self.ask(&self.task.image).await {
            Listing::Digest(digest) if digests.contains(&digest) => Some(digest),
            Listing::Digest(digest) => {
                let pulled = self.pull_tag().await?;
                pulled.iter().min_by_key(|one| (**one != digest, *one)).cloned()
            }
            Listing::Absent => None,
            Listing::NoAnswer => Some(own),
        })
    }

    async fn ask(&self, reference: &str) -> Listing {
        let asking = async {
            let credentials = self.credentials().await.ok()?;
            Some(
                self.context
                    .services
                    .drivers
                    .ask_registry(self.task, reference, credentials.as_ref())
                    .await,
            )
        };
        timeout(PATIENCE, asking)
            .await
            .ok()
            .flatten()
            .unwrap_or(Listing::NoAnswer)
    }

    async fn pull_tag(&self) -> Result<Vec<String>, DriverError> {
        self.pull(&self.task.image, PullPolicy::Always, self.credentials().await?)
            .await?;
        Ok(self
            .context
            .services
            .drivers
            .digests_of(&self.context.assignment.key.namespace, self.task)
            .await?
            .unwrap_or_default())
    }

    /// It needs neither the registry nor the API if the node has the image.
    async fn ensure(&self, image: &str) -> Result<(), DriverError> {
        match self.pull(image, PullPolicy::Never, None).await {
            Err(error) if !error.is_transient() && self.task.docker.pull != PullPolicy::Never => {
                self.pull(image, PullPolicy::IfMissing, self.credentials().await?).await
            }
            outcome => outcome,
        }
    }

    async fn pull(&self, image: &str, policy: PullPolicy, credentials: Option<Credentials>) -> Result<(), DriverError> {
        let mut task = self.task.clone();
        task.image = image.into();
        task.docker.pull = policy;
        self.context
            .services
            .drivers
            .pull(
                &self.context.assignment.key.namespace,
                &task,
                credentials.as_ref(),
                self.progress,
            )
            .await
    }

    async fn credentials(&self) -> Result<Option<Credentials>, DriverError> {
        let services = &self.context.services;
        let assignment = &self.context.assignment;
        let Task { image, docker, .. } = self.task;
        if docker.pull_secret.is_empty() {
            let Some(config) = &services.docker_config else {
                return Ok(None);
            };
            return node_login(config, image).await.map_err(DriverError::Failed);
        }
        let secret = ObjectKey::new(&assignment.key.namespace, &docker.pull_secret);
        let finding = registry_credentials(&services.sources, assignment.cluster_id, secret, image, self.progress);
        let gave_up = |_| DriverError::Failed(format!("gave up waiting for the pull secret {:?}", docker.pull_secret));
        let found = timeout(longest_wait(self.task).unwrap_or(Duration::MAX), finding)
            .await
            .map_err(gave_up)?;
        found.map(Some).map_err(|error| DriverError::Failed(chain(&error)))
    }
}
