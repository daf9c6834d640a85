//! Gets images.

use std::collections::HashMap;
use std::time::Duration;

use bollard::auth::DockerCredentials;
use bollard::query_parameters::CreateImageOptions;
use futures::StreamExt;
use orch_api::{Bytes, PullPolicy, Task};
use tokio::time::Instant;

use super::DockerDriver;
use super::engine::{NOT_FOUND, status};
use crate::drivers::{Credentials, DriverError};

const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];
/// A pull may take any time, so long as it gets on.
const LONGEST_STALL: Duration = Duration::from_secs(300);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

type Progress<'a> = &'a (dyn Fn(String) + Send + Sync);

impl DockerDriver {
    pub(in crate::drivers) async fn pull(
        &self,
        task: &Task,
        credentials: Option<&Credentials>,
        progress: Progress<'_>,
    ) -> Result<(), DriverError> {
        let image = &task.image;
        let reference = with_tag(image).ok_or(DriverError::Failed(format!("{image:?} cannot name an image")))?;
        if task.docker.pull != PullPolicy::Always && self.has_image(image).await? {
            return Ok(());
        }
        if task.docker.pull == PullPolicy::Never {
            return Err(DriverError::Failed(format!("this node lacks the image {image}, and docker.pull is never")));
        }
        progress(format!("pulling {image}"));
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            match (self.pull_once(&reference, credentials, progress).await, pauses.next()) {
                (Err(DriverError::Failed(_)), Some(pause)) => tokio::time::sleep(pause).await,
                (Err(DriverError::Failed(cause)), None) => {
                    return Err(DriverError::Failed(format!("cannot pull {image}: {cause}")));
                }
                (outcome, _) => return outcome,
            }
        }
    }

    pub(super) async fn has_image(&self, image: &str) -> Result<bool, DriverError> {
        match self.engine.client()?.inspect_image(image).await {
            Err(error) if status(&error) == Some(NOT_FOUND) => Ok(false),
            outcome => Ok(outcome.map(|_| true)?),
        }
    }

    async fn pull_once(
        &self,
        reference: &str,
        credentials: Option<&Credentials>,
        progress: Progress<'_>,
    ) -> Result<(), DriverError> {
        let credentials = credentials.cloned().map(|Credentials { username, password }| DockerCredentials {
            username: Some(username),
            password: Some(password),
            ..DockerCredentials::default()
        });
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

/// Without a tag Docker would pull every one. None for text that would mean something else within a URL.
fn with_tag(image: &str) -> Option<String> {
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
