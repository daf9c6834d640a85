//! Does what controllers need done outside the store.

use std::time::Duration;

use orch_api::wire::ingress::Overview;
use orch_api::{Kind, ObjectKey};
use orch_client::{Client, ClientError, Request};

use super::acme;
use crate::errand::{Errand, ErrandOutcome};

const TRAFFIC_TIMEOUT: Duration = Duration::from_secs(10);

/// `client` is the controller's own.
pub(super) async fn run(client: &Client, errand: Errand) -> ErrandOutcome {
    match errand {
        Errand::Traffic(job) => ErrandOutcome::Traffic(traffic(client, &job).await.ok()),
        Errand::Acme(request) => ErrandOutcome::Acme(acme::run(client, *request).await),
    }
}

pub(super) async fn traffic(client: &Client, job: &ObjectKey) -> Result<Overview, ClientError> {
    let request = Request::get(Kind::Job.path(job) + "/routes").timeout(TRAFFIC_TIMEOUT);
    client.send(request).await?.json().await
}
