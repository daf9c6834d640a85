//! Pulls the images of the version that is about to replace an allocation, while that still serves.

use std::time::Duration;

use orch_agent_core::{Event, Fetch, Version, VersionKey};
use orch_api::{EventType, Prefetch};
use orch_backoff::Backoff;

use super::context::Context;
use super::image;
use crate::causes::chain;

/// Tries until it succeeds.
pub(super) async fn prefetch(context: Context, key: VersionKey, images: Vec<String>) {
    let name = &key.object.name;
    let post = |failure| {
        context.send(Event::Prefetched(Prefetch {
            version: name.to_string(),
            failure,
        }))
    };
    let mut fetch = context.services.versions.subscribe(&key, None);
    let version = loop {
        match fetch.borrow_and_update().clone() {
            Fetch::Done(version) => break version,
            Fetch::Failed(cause) => post(cause),
            Fetch::UnderWay => {}
        }
        if fetch.changed().await.is_err() {
            return;
        }
    };
    let mut backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(60));
    while let Err(cause) = pull_all(&context, &version, &images).await {
        context.record_event(EventType::Warning, "PullFailed", &format!("for {name}: {cause}"));
        post(cause);
        backoff.wait().await;
    }
    post(String::new());
}

async fn pull_all(context: &Context, version: &Version, images: &[String]) -> Result<(), String> {
    let progress = |line| {
        context.record_event(
            EventType::Normal,
            "Pulling",
            &format!("for {}: {line}", version.key.object.name),
        )
    };
    for task in version
        .spec
        .group(&context.assignment.spec.group)
        .iter()
        .flat_map(|group| &group.tasks)
    {
        image::fetch(context, task, images, false, &progress)
            .await
            .map_err(|error| chain(&error))?;
    }
    Ok(())
}
