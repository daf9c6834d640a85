//! Remembers which images this agent brought to the engine, and removes those that nothing uses any more.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use bollard::models::ImageInspect;
use bollard::query_parameters::{ListContainersOptions, RemoveImageOptions};
use orch_api::V0_2;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::names::{own_tags, with_tag};
use crate::drivers::DriverError;
use crate::drivers::docker::engine::Engine;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-since" = V0_2))]
struct Saved {
    format: u32,
    /// By id, the tags that each came with.
    images: BTreeMap<String, Vec<String>>,
}

/// Losing this only leaves images in place, so no failure to read or write it is an error.
pub(super) struct Pulled {
    file: PathBuf,
    /// By id.
    images: Mutex<BTreeMap<String, Image>>,
}

#[derive(Clone)]
struct Image {
    /// Those that it came with.
    tags: Vec<String>,
    /// When it was last seen in use, or else when the agent started.
    used_at: Instant,
}

impl Pulled {
    pub(super) fn open(file: PathBuf) -> Self {
        let saved = std::fs::read(&file)
            .ok()
            .and_then(|json| serde_json::from_slice::<Saved>(&json).ok());
        let images = saved
            .into_iter()
            .filter(|saved| saved.format == FORMAT)
            .flat_map(|saved| saved.images);
        Self {
            file,
            images: Mutex::new(
                images
                    .map(|(id, tags)| {
                        (
                            id,
                            Image {
                                tags,
                                used_at: Instant::now(),
                            },
                        )
                    })
                    .collect(),
            ),
        }
    }

    /// An image that has a second tag was here before, and is not ours to remove.
    pub(super) fn add(&self, image: &ImageInspect) {
        let Some(id) = image.id.clone() else { return };
        let tags = own_tags(image);
        let mut images = self.images.lock();
        if tags.len() <= 1 || images.contains_key(&id) {
            images.insert(
                id,
                Image {
                    tags,
                    used_at: Instant::now(),
                },
            );
            self.save(&images);
        }
    }

    pub(super) fn touch(&self, id: &str) {
        self.images
            .lock()
            .entry(id.into())
            .and_modify(|image| image.used_at = Instant::now());
    }

    fn forget(&self, id: &str) {
        let mut images = self.images.lock();
        images.remove(id);
        self.save(&images);
    }

    fn save(&self, images: &BTreeMap<String, Image>) {
        let saved = Saved {
            format: FORMAT,
            images: images
                .iter()
                .map(|(id, image)| (id.clone(), image.tags.clone()))
                .collect(),
        };
        if let Ok(json) = serde_json::to_vec(&saved) {
            let _ = orch_files::write_private(&self.file, &json);
        }
    }

    pub(super) async fn remove_unused(
        &self,
        engine: &Engine,
        wanted: &[String],
        unused_for: Duration,
    ) -> Result<(), DriverError> {
        if self.images.lock().is_empty() {
            return Ok(());
        }
        // Those of other agents, and of people, count too.
        let options = ListContainersOptions {
            all: true,
            ..Default::default()
        };
        let containers = engine.client()?.list_containers(Some(options)).await?;
        let mut in_use: HashSet<_> = containers
            .into_iter()
            .filter_map(|container| container.image_id)
            .collect();
        for name in wanted.iter().filter_map(|name| with_tag(name)) {
            match engine.image(&name).await {
                Err(error) if !error.is_transient() => {}
                found => in_use.extend(found?.and_then(|image| image.id)),
            }
        }
        for id in &in_use {
            self.touch(id);
        }
        let ids = Vec::from_iter(self.images.lock().keys().cloned());
        let mut outcome = Ok(());
        for id in ids.iter().filter(|id| !in_use.contains(*id)) {
            let image = engine.image(id).await?;
            let is_idle = |image: &Image| image.used_at.elapsed() >= unused_for;
            let Some(Image { tags, .. }) = self.images.lock().get(id).cloned().filter(is_idle) else {
                continue;
            };
            // Whoever has given it another tag means to keep it.
            if image.is_some_and(|image| own_tags(&image).iter().all(|tag| tags.contains(tag))) {
                let options = RemoveImageOptions {
                    force: true,
                    ..Default::default()
                };
                if let Err(error) = engine.client()?.remove_image(id, Some(options), None).await {
                    outcome = Err(error.into());
                    continue;
                }
                tracing::info!(id, ?tags, "removed an image that nothing uses");
            }
            self.forget(id);
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with_since::<Saved>("pulled", "0.2.0")
            .assert_compatible("agent-pulled");
    }
}
