//! Gets images.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bollard::auth::DockerCredentials;
use bollard::models::ImageInspect;
use bollard::query_parameters::CreateImageOptions;
use futures::StreamExt;
use orch_api::{Bytes, PullPolicy, Task};
use tokio::time::Instant;

use super::DockerDriver;
use super::engine::status;
use super::privacy::digests;
use crate::drivers::{Credentials, DriverError, Listing};

const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];
/// A pull may take any time, so long as it gets on.
const LONGEST_STALL: Duration = Duration::from_secs(300);
/// For the registry to say who may have an image that is already here.
const REGISTRY_PATIENCE: Duration = Duration::from_secs(10);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

type Progress<'a> = &'a (dyn Fn(String) + Send + Sync);

impl DockerDriver {
    pub(in crate::drivers) async fn pull(
        &self,
        namespace: &str,
        task: &Task,
        credentials: Option<&Credentials>,
        progress: Progress<'_>,
    ) -> Result<(), DriverError> {
        let image = &task.image;
        let reference = with_tag(image).ok_or(DriverError::Failed(format!("{image:?} cannot name an image")))?;
        let cached = self.image(image).await?;
        cached.iter().flat_map(|cached| &cached.id).for_each(|id| self.pulled.touch(id));
        let is_usable = cached.as_ref().is_some_and(|cached| self.may_run(namespace, image, cached));
        let is_anothers = cached.is_some() && !is_usable;
        let failed = |cause| Err(DriverError::Failed(cause));
        // Docker answers a pull of a digest that it has from its own store, whatever the login.
        let is_settled = cached.is_some() && reference.contains('@');
        match task.docker.pull {
            PullPolicy::Always if !is_settled => {}
            _ if is_usable => return Ok(()),
            PullPolicy::Never if is_anothers => return failed(format!("{}, and docker.pull is never", private(image))),
            PullPolicy::Never => return failed(format!("this node lacks the image {image}, and docker.pull is never")),
            _ => {}
        }
        progress(format!("pulling {image}"));
        // The node's own login is there for every namespace.
        let (earlier, is_private) = (cached.and_then(|cached| cached.id), !task.docker.pull_secret.is_empty());
        let claim = credentials.filter(|_| is_private).map(|_| self.claims.add(&reference, earlier.clone()));
        let claim = claim.transpose().map_err(DriverError::system("record the pull"))?;
        let pulled = match is_settled {
            true => self.ask_registry(&reference, credentials).await.map(drop),
            false => self.pull_patiently(&reference, credentials, progress).await,
        };
        match pulled {
            Ok(()) => {
                let Some(image) = self.image(&reference).await? else { return Ok(()) };
                if image.id != earlier {
                    self.pulled.add(&image);
                }
                self.classify(namespace, &reference, &image, claim.is_some()).await?
            }
            Err(DriverError::Failed(cause)) => {
                // It is settled later, in case the image has come all the same.
                self.needs_sweep.fetch_or(claim.is_some(), Ordering::Relaxed);
                let hint = if is_anothers { format!("; {}", private(image)) } else { String::new() };
                return failed(format!("cannot pull {image}: {cause}{hint}"));
            }
            Err(error) => return Err(error),
        }
        claim.inspect(|claim| self.claims.remove(claim));
        Ok(())
    }

    pub(in crate::drivers) async fn digests_of(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Vec<String>>, DriverError> {
        with_tag(name).ok_or(DriverError::Failed(format!("{name:?} cannot name an image")))?;
        let usable = self.image(name).await?.filter(|image| self.may_run(namespace, name, image));
        Ok(usable.map(|image| digests(&image, name).map(Into::into).collect()))
    }

    pub(in crate::drivers) async fn listing(&self, image: &str, credentials: Option<&Credentials>) -> Listing {
        let Some((client, reference)) = self.engine.client().ok().zip(with_tag(image)) else {
            return Listing::NoAnswer;
        };
        match client.inspect_registry_image(&reference, credentials.map(for_docker)).await {
            Ok(found) => found.descriptor.digest.map_or(Listing::NoAnswer, Listing::Digest),
            Err(error) if matches!(status(&error), Some(401 | 403 | 404)) => Listing::Absent,
            Err(_) => Listing::NoAnswer,
        }
    }

    /// Notes whom an image that was just pulled is for. A login is often given only to raise a registry's limits.
    async fn classify(
        &self,
        namespace: &str,
        reference: &str,
        image: &ImageInspect,
        had_login: bool,
    ) -> Result<(), DriverError> {
        let is_this_one = |digest: String| image.repo_digests.iter().flatten().any(|name| name.ends_with(&digest));
        if !had_login || self.ask_registry(reference, None).await.is_ok_and(is_this_one) {
            self.mark_public(reference, image).await
        } else {
            self.mark_private(namespace, reference, image).await
        }
    }

    /// The image's digest, if the registry shows it to these credentials.
    async fn ask_registry(&self, reference: &str, credentials: Option<&Credentials>) -> Result<String, DriverError> {
        let client = self.engine.client()?;
        let asking = client.inspect_registry_image(reference, credentials.map(for_docker));
        let silent = |_| DriverError::Failed("the registry does not answer".into());
        let found = tokio::time::timeout(REGISTRY_PATIENCE, asking).await.map_err(silent)??;
        found.descriptor.digest.ok_or(DriverError::Failed("the registry names no digest".into()))
    }

    async fn pull_patiently(
        &self,
        reference: &str,
        credentials: Option<&Credentials>,
        progress: Progress<'_>,
    ) -> Result<(), DriverError> {
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            match (self.pull_once(reference, credentials, progress).await, pauses.next()) {
                (Err(DriverError::Failed(_)), Some(pause)) => tokio::time::sleep(pause).await,
                (outcome, _) => return outcome,
            }
        }
    }

    async fn pull_once(
        &self,
        reference: &str,
        credentials: Option<&Credentials>,
        progress: Progress<'_>,
    ) -> Result<(), DriverError> {
        let credentials = credentials.map(for_docker);
        let options = CreateImageOptions { from_image: Some(reference.into()), ..CreateImageOptions::default() };
        let mut news =
            self.engine.client()?.with_timeout(LONGEST_STALL * 2).create_image(Some(options), None, credentials);
        let (mut layers, mut told_at) = (HashMap::new(), Instant::now());
        let stalled = |_| DriverError::Failed(format!("nothing came for {} s", LONGEST_STALL.as_secs()));
        while let Some(item) = tokio::time::timeout(LONGEST_STALL, news.next()).await.map_err(stalled)? {
            let item = item?;
            if let (Some("Downloading"), Some(detail)) = (item.status.as_deref(), item.progress_detail) {
                layers.insert(item.id, detail.current.unwrap_or(0).unsigned_abs());
            }
            if told_at.elapsed() > PROGRESS_INTERVAL {
                told_at = Instant::now();
                progress(format!("pulling {reference}: {} so far", Bytes(layers.values().sum()).approximate()));
            }
        }
        Ok(())
    }
}

fn for_docker(credentials: &Credentials) -> DockerCredentials {
    match credentials.clone() {
        Credentials::Password { username, password } => {
            DockerCredentials { username: Some(username), password: Some(password), ..Default::default() }
        }
        Credentials::IdentityToken(token) => DockerCredentials { identitytoken: Some(token), ..Default::default() },
    }
}

pub(super) fn private(image: &str) -> String {
    format!("the node's copy of {image} is private, and takes a docker.pullSecret of this namespace")
}

/// Without a tag Docker would pull every one. None for text that would mean something else within a URL.
pub(super) fn with_tag(image: &str) -> Option<String> {
    let is_plain = image.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c));
    let is_name = is_plain && image.split('/').all(|part| !part.is_empty() && !part.starts_with('.'));
    let has_tag = image.rsplit('/').next()?.contains(':');
    is_name.then(|| if has_tag { image.into() } else { format!("{image}:latest") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pull_names_one_image() {
        for (image, reference) in [
            ("redis", Some("redis:latest")),
            ("registry.example:5000/shop", Some("registry.example:5000/shop:latest")),
            ("shop:1.4", Some("shop:1.4")),
            ("shop@sha256:00ff", Some("shop@sha256:00ff")),
            ("../containers/x", None),
            ("shop?all=1", None),
            ("/shop", None),
        ] {
            assert_eq!(with_tag(image).as_deref(), reference, "{image}");
        }
    }
}
