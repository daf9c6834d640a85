//! Asks how a job's routes fare.

use orch_api::wire::ingress::Overview;
use orch_api::{Job, Kind};
use orch_client::{ClientError, Request};
use orch_diagnosis::routes;

use crate::api::Api;

/// A job without routes is not asked about, so a server of 0.1.0 never is.
pub(crate) async fn of_job(api: &Api, job: &Job) -> Result<Overview, ClientError> {
    if !routes::has_any(job) {
        return Ok(Overview::default());
    }
    let path = Kind::Job.path(&job.metadata.key()) + "/routes";
    api.json(|| Request::get(&path)).await
}
