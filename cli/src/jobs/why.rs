//! `orchctl why`.

use orch_api::{Allocation, Job, Kind, ObjectKey, Reason, Time};
use orch_client::Request;
use orch_diagnosis::{conflicts, routes, vault, why};
use serde_json::Value;

use super::{Named, inputs};
use crate::api::{take_array, typed};
use crate::session::Globals;
use crate::{CliError, Out, text, work};

/// Say what a job is waiting for
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl why shop
  orchctl why job/report -n staging")]
pub(crate) struct Why {
    job: String,
}

impl Why {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let mut named = Named::find(globals, &self.job).await?;
        named
            .await_briefly(why::PATIENCE, |job| job.is_observed() && !why::is_launcher_behind(job))
            .await?;
        // Nothing but its count shows that a status is out of date.
        let allocations = work::allocations_of(&named.job.metadata.key())
            .objects(&named.api)
            .await?;
        let allocations = allocations
            .iter()
            .map(typed::<Allocation>)
            .collect::<Result<Vec<_>, _>>()?;
        let version = named.job.metadata.resource_version;
        let is_stale = |job: &Job| job.metadata.resource_version == version && why::is_count_stale(job, &allocations);
        named.await_briefly(why::PATIENCE, |job| !is_stale(job)).await?;
        let job = &named.job;
        let mut related = Vec::<Job>::new();
        for name in why::related(job) {
            let found = named
                .api
                .find(Kind::Job, &ObjectKey::new(&job.metadata.namespace, name))
                .await?;
            related.extend(found.as_ref().map(typed::<Job>).transpose()?);
        }
        let path = Kind::Job.path(&job.metadata.key()) + "/conflicts";
        let found = match named.api.json::<Value>(|| Request::get(&path)).await {
            // A server of 0.1.0 has no such route.
            Err(error) if error.reason() == Some(Reason::NotFound) => Vec::new(),
            answer => take_array(&mut answer?, "conflicts")
                .iter()
                .map(text::of_value)
                .collect(),
        };
        let mut lines = why::explain(job, &related);
        match crate::routes::of_job(&named.api, job).await {
            Ok(overview) => lines = routes::added_to(lines, job, &overview, Time::now()),
            Err(error) => lines.push(format!("Whether its routes work is not known: {error}")),
        }
        let lines = vault::added_to(lines, job, vault::troubles(&allocations));
        let mut lines = conflicts::added_to(lines, job, found);
        if job.is_observed() && is_stale(job) {
            lines.insert(0, why::OUT_OF_DATE.into());
        }
        if job.is_observed() && !inputs::are_observed(&named.api, job).await? {
            lines.push(
                "A secret or config map that it reads has changed since, and no scheduler has acted on that yet."
                    .into(),
            );
        }
        for line in &lines {
            writeln!(out, "{}", text::printable(line))?;
        }
        Ok(())
    }
}
