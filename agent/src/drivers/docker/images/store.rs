//! Decides whether a task's image must be pulled, and whose it is afterwards.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bollard::models::ImageInspect;
use futures::future::BoxFuture;
use orch_api::{PullPolicy, Task};

use super::claims::Claims;
use super::names::{digests, with_tag};
use super::privacy::{Privacy, private_message};
use super::pulled::Pulled;
use super::registry;
use crate::drivers::docker::engine::Engine;
use crate::drivers::error::Call;
use crate::drivers::images::{ImageStore, Progress};
use crate::drivers::{Credentials, DriverError, Listing};
use crate::host::Host;

pub(in crate::drivers::docker) struct Images {
    engine: Arc<Engine>,
    privacy: Privacy,
    pulled: Pulled,
    /// Every namespace may run every image.
    are_shared: bool,
}

impl Images {
    pub(in crate::drivers::docker) fn open(engine: Arc<Engine>, data_dir: &Path, host: &Host) -> io::Result<Self> {
        Ok(Self {
            privacy: Privacy {
                engine: engine.clone(),
                claims: Claims::open(data_dir.join("images.json"))?,
            },
            pulled: Pulled::open(data_dir.join("pulled.json")),
            are_shared: host.share_images,
            engine,
        })
    }

    pub(in crate::drivers::docker) fn may_run(&self, namespace: &str, name: &str, image: &ImageInspect) -> bool {
        self.are_shared || self.privacy.claims.allow(namespace, name, image)
    }

    pub(in crate::drivers::docker) async fn settle_claims(&self) -> Result<(), DriverError> {
        self.privacy.settle_claims().await
    }

    async fn ensure(
        &self,
        namespace: &str,
        task: &Task,
        credentials: Option<&Credentials>,
        progress: Progress<'_>,
    ) -> Result<(), DriverError> {
        let image = &task.image;
        let reference = with_tag(image).ok_or(DriverError::Failed(format!("{image:?} cannot name an image")))?;
        let cached = self.engine.image(image).await?;
        if let Some(id) = cached.as_ref().and_then(|cached| cached.id.as_ref()) {
            self.pulled.touch(id);
        }
        let is_usable = cached
            .as_ref()
            .is_some_and(|cached| self.may_run(namespace, image, cached));
        let is_anothers = cached.is_some() && !is_usable;
        let failed = |cause| Err(DriverError::Failed(cause));
        // Docker answers a pull of a digest that it has from its own store, whatever the login.
        let is_settled = cached.is_some() && reference.contains('@');
        match task.docker.pull {
            PullPolicy::Always if !is_settled => {}
            _ if is_usable => return Ok(()),
            PullPolicy::Never if is_anothers => {
                return failed(format!("{}, and docker.pull is never", private_message(image)));
            }
            PullPolicy::Never => return failed(format!("this node lacks the image {image}, and docker.pull is never")),
            _ => {}
        }
        progress(format!("pulling {image}"));
        // The node's own login is there for every namespace.
        let earlier = cached.and_then(|cached| cached.id);
        let is_private = !task.docker.pull_secret.is_empty();
        let claim = if is_private && credentials.is_some() {
            let added = self.privacy.claims.add(&reference, earlier.clone());
            Some(added.map_err(DriverError::system("record the pull"))?)
        } else {
            None
        };
        let pulled = if is_settled {
            registry::digest(&self.engine, &reference, credentials).await.map(drop)
        } else {
            registry::pull(&self.engine, &reference, credentials, progress).await
        };
        match pulled {
            Ok(()) => {
                let Some(image) = self.engine.image(&reference).await? else {
                    return Ok(());
                };
                if image.id != earlier {
                    self.pulled.add(&image);
                }
                self.classify(namespace, &reference, &image, claim.is_some()).await?
            }
            Err(DriverError::Failed(cause)) => {
                // It is settled later, in case the image has come all the same.
                if claim.is_some() {
                    self.engine.request_sweep();
                }
                let hint = if is_anothers {
                    format!("; {}", private_message(image))
                } else {
                    String::new()
                };
                return failed(format!("cannot pull {image}: {cause}{hint}"));
            }
            Err(error) => return Err(error),
        }
        if let Some(claim) = claim {
            self.privacy.claims.remove(&claim);
        }
        Ok(())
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
        if !had_login
            || registry::digest(&self.engine, reference, None)
                .await
                .is_ok_and(is_this_one)
        {
            self.privacy.mark_public(reference, image).await
        } else {
            self.privacy.mark_private(namespace, reference, image).await
        }
    }
}

impl ImageStore for Images {
    fn pull<'a>(
        &'a self,
        namespace: &'a str,
        task: &'a Task,
        credentials: Option<&'a Credentials>,
        progress: Progress<'a>,
    ) -> Call<'a, ()> {
        Box::pin(self.ensure(namespace, task, credentials, progress))
    }

    fn digests_of<'a>(&'a self, namespace: &'a str, name: &'a str) -> Call<'a, Option<Vec<String>>> {
        Box::pin(async move {
            with_tag(name).ok_or(DriverError::Failed(format!("{name:?} cannot name an image")))?;
            let usable = self
                .engine
                .image(name)
                .await?
                .filter(|image| self.may_run(namespace, name, image));
            Ok(usable.map(|image| digests(&image, name).map(Into::into).collect()))
        })
    }

    fn ask_registry<'a>(&'a self, image: &'a str, credentials: Option<&'a Credentials>) -> BoxFuture<'a, Listing> {
        Box::pin(registry::listing(&self.engine, image, credentials))
    }

    fn remove_unused<'a>(&'a self, wanted: &'a [String], unused_for: Duration) -> Call<'a, ()> {
        Box::pin(self.pulled.remove_unused(&self.engine, wanted, unused_for))
    }

    fn inherit(&self, tasks: &[(&str, &Task)]) {
        self.privacy.claims.inherit(tasks);
        self.engine.request_sweep();
    }
}
