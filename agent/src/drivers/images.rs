//! The part of the interface that only a driver with images has.

use std::time::Duration;

use futures::future::BoxFuture;
use orch_api::Task;

use super::error::Call;

/// Is given lines for people.
pub(super) type Progress<'a> = &'a (dyn Fn(String) + Send + Sync);

pub(super) trait ImageStore: Send + Sync {
    /// Gets the task's image as its pull policy says, with a few retries. A copy that is private to other namespaces
    /// counts as none. `progress` gets a line at most every few seconds, and none if there is nothing to pull. Safe to
    /// cancel.
    fn pull<'a>(
        &'a self,
        namespace: &'a str,
        task: &'a Task,
        credentials: Option<&'a Credentials>,
        progress: Progress<'a>,
    ) -> Call<'a, ()>;

    /// The digests under which the node's copy came from that repository. None if the namespace has no copy.
    fn digests_of<'a>(&'a self, namespace: &'a str, image: &'a str) -> Call<'a, Option<Vec<String>>>;

    fn ask_registry<'a>(&'a self, image: &'a str, credentials: Option<&'a Credentials>) -> BoxFuture<'a, Listing>;

    /// Removes the images that this agent pulled, and that nothing has used for `unused_for`, but for `wanted`.
    fn remove_unused<'a>(&'a self, wanted: &'a [String], unused_for: Duration) -> Call<'a, ()>;

    /// Takes the driver's tasks that have run here, each after its namespace, to tell whose their images are after an
    /// upgrade.
    fn inherit(&self, tasks: &[(&str, &Task)]);
}

/// What a registry says of an image.
#[derive(PartialEq)]
pub(crate) enum Listing {
    Digest(String),
    /// It has none of that name, or none that it would show.
    Absent,
    NoAnswer,
}

/// For an image's registry.
#[derive(Clone)]
pub(crate) enum Credentials {
    Password {
        username: String,
        password: String,
    },
    /// What `docker login` stores for a registry that signs in with OAuth.
    IdentityToken(String),
}
