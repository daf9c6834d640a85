//! Gets a task's image onto the node.

use orch_api::{ObjectKey, PullPolicy, Task};

use super::context::Context;
use crate::drivers::{Credentials, DriverError};
use crate::error::chain;
use crate::templates::{RegistryCredentials, registry_credentials};

/// `progress` hears of the pull, and of any wait for its secret. A task that `has_run` restarts with the image that it
/// had, whatever the state of the registry and the API.
pub(super) async fn pull(
    context: &Context,
    task: &Task,
    has_run: bool,
    progress: &(dyn Fn(String) + Send + Sync),
) -> Result<(), DriverError> {
    let (Context { agent, assignment, .. }, docker) = (context, &task.docker);
    if !task.is_container() {
        return Ok(());
    }
    if has_run || docker.pull != PullPolicy::Always {
        let mut unpulled = task.clone();
        unpulled.docker.pull = PullPolicy::Never;
        match agent.drivers.pull(&assignment.key.namespace, &unpulled, None, progress).await {
            Err(error) if !error.is_transient() && docker.pull != PullPolicy::Never => {}
            outcome => return outcome,
        }
    }
    let mut credentials = None;
    if !docker.pull_secret.is_empty() {
        let secret = ObjectKey::new(&assignment.key.namespace, &docker.pull_secret);
        let found = registry_credentials(agent, assignment.cluster_id, secret, &task.image, progress).await;
        let RegistryCredentials { username, password } = found.map_err(|error| DriverError::Failed(chain(&error)))?;
        credentials = Some(Credentials { username, password });
    }
    agent.drivers.pull(&assignment.key.namespace, task, credentials.as_ref(), progress).await
}
