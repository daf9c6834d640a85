//! Has the engine pull from a registry, or ask it about an image.

use std::collections::HashMap;
use std::time::Duration;

use bollard::auth::DockerCredentials;
use bollard::query_parameters::CreateImageOptions;
use futures::StreamExt;
use orch_api::Bytes;
use tokio::time::Instant;

use super::names::with_tag;
use crate::drivers::docker::engine::{Engine, status};
use crate::drivers::images::Progress;
use crate::drivers::{Credentials, DriverError, Listing};

const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];
/// A pull may take any time, so long as it gets on.
const LONGEST_STALL: Duration = Duration::from_secs(300);
/// For the registry to say who may have an image that is already here.
const REGISTRY_PATIENCE: Duration = Duration::from_secs(10);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

pub(super) async fn listing(engine: &Engine, image: &str, credentials: Option<&Credentials>) -> Listing {
    let Some((client, reference)) = engine.client().ok().zip(with_tag(image)) else {
        return Listing::NoAnswer;
    };
    match client
        .inspect_registry_image(&reference, credentials.map(for_docker))
        .await
    {
        Ok(found) => found.descriptor.digest.map_or(Listing::NoAnswer, Listing::Digest),
        Err(error) if matches!(status(&error), Some(401 | 403 | 404)) => Listing::Absent,
        Err(_) => Listing::NoAnswer,
    }
}

/// The image's digest, if the registry shows it to these credentials.
pub(super) async fn digest(
    engine: &Engine,
    reference: &str,
    credentials: Option<&Credentials>,
) -> Result<String, DriverError> {
    let client = engine.client()?;
    let asking = client.inspect_registry_image(reference, credentials.map(for_docker));
    let silent = |_| DriverError::Failed("the registry does not answer".into());
    let found = tokio::time::timeout(REGISTRY_PATIENCE, asking)
        .await
        .map_err(silent)??;
    found
        .descriptor
        .digest
        .ok_or(DriverError::Failed("the registry names no digest".into()))
}

pub(super) async fn pull(
    engine: &Engine,
    reference: &str,
    credentials: Option<&Credentials>,
    progress: Progress<'_>,
) -> Result<(), DriverError> {
    let mut pauses = RETRY_PAUSES.into_iter();
    loop {
        match (pull_once(engine, reference, credentials, progress).await, pauses.next()) {
            (Err(DriverError::Failed(_)), Some(pause)) => tokio::time::sleep(pause).await,
            (outcome, _) => return outcome,
        }
    }
}

async fn pull_once(
    engine: &Engine,
    reference: &str,
    credentials: Option<&Credentials>,
    progress: Progress<'_>,
) -> Result<(), DriverError> {
    let credentials = credentials.map(for_docker);
    let options = CreateImageOptions {
        from_image: Some(reference.into()),
        ..CreateImageOptions::default()
    };
    let mut news = engine
        .client()?
        .with_timeout(LONGEST_STALL * 2)
        .create_image(Some(options), None, credentials);
    let mut layers = HashMap::new();
    let mut told_at = Instant::now();
    let stalled = |_| DriverError::Failed(format!("nothing came for {} s", LONGEST_STALL.as_secs()));
    while let Some(item) = tokio::time::timeout(LONGEST_STALL, news.next())
        .await
        .map_err(stalled)?
    {
        let item = item?;
        if let (Some("Downloading"), Some(detail)) = (item.status.as_deref(), item.progress_detail) {
            layers.insert(item.id, detail.current.unwrap_or(0).unsigned_abs());
        }
        if told_at.elapsed() > PROGRESS_INTERVAL {
            told_at = Instant::now();
            progress(format!(
                "pulling {reference}: {} so far",
                Bytes(layers.values().sum()).approximate()
            ));
        }
    }
    Ok(())
}

fn for_docker(credentials: &Credentials) -> DockerCredentials {
    match credentials.clone() {
        Credentials::Password { username, password } => DockerCredentials {
            username: Some(username),
            password: Some(password),
            ..Default::default()
        },
        Credentials::IdentityToken(token) => DockerCredentials {
            identitytoken: Some(token),
            ..Default::default()
        },
    }
}
