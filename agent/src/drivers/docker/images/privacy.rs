//! Keeps an image that took a login to the namespaces that have shown one.
//!
//! The image itself says who they are, with a tag `orch.invalid/private/NAMESPACE:REPOSITORY-IMAGE` for each, of which
//! the last two are hashes. So it holds however the image is named, for every agent of the engine, and after the loss
//! of a data folder. Between a pull and its tag, a claim in the agent's `images.json` stands in for the tag.

use std::sync::Arc;

use bollard::models::ImageInspect;
use bollard::query_parameters::{RemoveImageOptions, TagImageOptions};

use super::claims::Claims;
use super::names::{MARKS, full_name, marks, source_of};
use crate::drivers::DriverError;
use crate::drivers::docker::engine::{Engine, NOT_FOUND, status};
use crate::hash::short_hash;

pub(super) struct Privacy {
    pub engine: Arc<Engine>,
    pub claims: Claims,
}

impl Privacy {
    pub(super) async fn mark_private(
        &self,
        namespace: &str,
        name: &str,
        image: &ImageInspect,
    ) -> Result<(), DriverError> {
        let id = image.id.as_deref().unwrap_or(name);
        let repo = format!("{MARKS}{namespace}");
        let tag = format!("{}-{}", source_of(name), short_hash(id));
        Ok(self
            .engine
            .client()?
            .tag_image(
                id,
                Some(TagImageOptions {
                    repo: Some(repo),
                    tag: Some(tag),
                }),
            )
            .await?)
    }

    /// For an image that the registry has given out without a login.
    pub(super) async fn mark_public(&self, name: &str, image: &ImageInspect) -> Result<(), DriverError> {
        for mark in marks(image).filter(|mark| mark.source == source_of(name)) {
            match self
                .engine
                .client()?
                .remove_image(mark.tag, None::<RemoveImageOptions>, None)
                .await
            {
                Err(error) if status(&error) != Some(NOT_FOUND) => return Err(error.into()),
                _ => {}
            }
        }
        for claim in self
            .claims
            .covering(image)
            .iter()
            .filter(|claim| claim.name == full_name(name))
        {
            self.claims.remove(claim);
        }
        Ok(())
    }

    /// Turns the claims of no pull that is under way into tags.
    pub(super) async fn settle_claims(&self) -> Result<(), DriverError> {
        for claim in self.claims.idle() {
            let image = match self.engine.image(&claim.name).await {
                // It is no name that an image could have.
                Err(error) if !error.is_transient() => None,
                found => found?,
            };
            if let Some(image) = image.filter(|image| claim.covers(image)) {
                self.mark_private(&claim.namespace, &claim.name, &image).await?;
            }
            self.claims.remove(&claim);
        }
        Ok(())
    }
}

pub(in crate::drivers::docker) fn private_message(image: &str) -> String {
    format!("the node's copy of {image} is private, and takes a docker.pullSecret of this namespace")
}
