//! The calls about images. [`ImageStore`] has their promises.

use std::time::Duration;

use futures::future::join_all;
use orch_api::Task;

use super::drivers::Drivers;
use crate::drivers::DriverError;
use crate::drivers::driver::Driver;
use crate::drivers::images::{Credentials, ImageStore, Listing, Progress};

impl Drivers {
    fn images_for(&self, task: &Task) -> Result<&dyn ImageStore, DriverError> {
        let lacking = || DriverError::Forbidden(format!("the driver {} has no images", task.driver().as_str()));
        self.drivers.usable_for(task)?.images().ok_or_else(lacking)
    }

    pub(crate) async fn pull(
        &self,
        namespace: &str,
        task: &Task,
        credentials: Option<&Credentials>,
        progress: Progress<'_>,
    ) -> Result<(), DriverError> {
        if !task.driver().runs_images() {
            return Ok(());
        }
        self.images_for(task)?
            .pull(namespace, task, credentials, progress)
            .await
    }

    pub(crate) async fn digests_of(&self, namespace: &str, task: &Task) -> Result<Option<Vec<String>>, DriverError> {
        self.images_for(task)?.digests_of(namespace, &task.image).await
    }

    pub(crate) async fn ask_registry(&self, task: &Task, image: &str, credentials: Option<&Credentials>) -> Listing {
        let Ok(images) = self.images_for(task) else {
            return Listing::NoAnswer;
        };
        images.ask_registry(image, credentials).await
    }

    pub(crate) async fn remove_unused_images(
        &self,
        wanted: &[String],
        unused_for: Duration,
    ) -> Result<(), DriverError> {
        let stores = self.drivers.all().filter_map(Driver::images);
        join_all(stores.map(|images| images.remove_unused(wanted, unused_for)))
            .await
            .into_iter()
            .collect()
    }

    /// Takes the tasks that have run here, each after its namespace.
    pub(crate) fn inherit_images<'a>(&self, tasks: impl Iterator<Item = (&'a str, &'a Task)>) {
        let tasks: Vec<_> = tasks.collect();
        for (registration, driver) in self.drivers.registered() {
            if let Some(images) = driver.images() {
                let own = tasks.iter().filter(|(_, task)| task.driver() == registration.name);
                images.inherit(&own.copied().collect::<Vec<_>>());
            }
        }
    }
}
