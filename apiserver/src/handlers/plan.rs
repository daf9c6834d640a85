//! `jobs/NAME/plan`: what applying a job would come to, found by the scheduler's own code on a copy of the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use orch_api::wire::{Action, GroupPlan, JobPlan, Write};
use orch_api::{
    Allocation, Job, JobName, JobVersion, Kind, Node, ObjectKey, Reason, Resource, Status, Time, Verb, Volume,
};
use orch_field_management::{PatchFormat, WriteOptions};
use orch_scheduling::{Capacity, GroupPreview, Preview, preview};
use orch_state::{Entry, Filter};
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::write_options::is_dry_run;
use crate::reader::Reader;
use crate::request::{LimitedBody, RequestContext, Target, parse};
use crate::response::{Reply, json};
use crate::writer::Writer;

const BODY_BYTES: usize = 3 << 20;
const MOST_INSTANCES: u64 = 20_000;
/// Each is decoded, and held until the plan is made.
const MOST_ALLOCATIONS: usize = 250_000;
const LONGEST_QUEUEING: Duration = Duration::from_secs(5);
/// Stands for every namespace but the job's. No real one can have this name.
const ELSEWHERE: &str = "(another namespace)";

/// A plan decodes much of the cluster, so one is made at a time.
pub(crate) struct Planner(Arc<Semaphore>);

impl Planner {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Semaphore::new(1)))
    }

    async fn permit(&self) -> Result<OwnedSemaphorePermit, Status> {
        match tokio::time::timeout(LONGEST_QUEUEING, self.0.clone().acquire_owned()).await {
            Ok(Ok(permit)) => Ok(permit),
            _ => Err(Status::new(
                Reason::TooManyRequests,
                "this server is busy with other plans; try again",
            )),
        }
    }
}

/// The body is the job. It goes through a dry run first, so the caller needs the right to write it.
pub(crate) async fn job(
    State(reader): State<Arc<Reader>>,
    State(writer): State<Arc<Writer>>,
    State(planner): State<Arc<Planner>>,
    context: RequestContext,
    target: Target,
    body: LimitedBody<BODY_BYTES>,
) -> Reply {
    context.caller.authorize(target.access(Verb::Create)).await?;
    let key = target.key;
    context.audit.write(&key.name, true);
    let body: Value = parse(&body.json(&context).await?)?;
    reader.catch_up().await?;
    let exists = reader.state().get(Kind::Job, &key).is_some();
    // An update would need a resourceVersion, which the scheduler keeps changing.
    let write = if exists {
        Write::new(
            Action::Patch,
            Kind::Job,
            key,
            &json!([{"op": "add", "path": "/spec", "value": body["spec"]}]),
        )
    } else {
        Write::new(Action::Create, Kind::Job, key, &body)
    };
    let options = WriteOptions {
        patch: PatchFormat::Json,
        ..WriteOptions::default()
    };
    // The parameter changes nothing, but one that makes no sense is refused as on any write.
    is_dry_run(context.query.text("dryRun"))?;
    let written = writer
        .as_caller(context.caller.identity())
        .dry_run(true)
        .one_with(write, &options)
        .await?;
    let job = Job::from_json(&written.json()).map_err(|error| Status::new(Reason::InternalError, error.to_string()))?;
    check_size(&reader.state(), &job)?;

    let permit = planner.permit().await?;
    let cluster = ClusterCopy::of(&reader.state(), &job);
    let planning = tokio::task::spawn_blocking(move || {
        // The permit goes with the work, which does not end when the caller hangs up.
        let _permit = permit;
        cluster.plan(job)
    });
    Ok(json(&planning.await.map_err(|error| {
        Status::new(Reason::InternalError, error.to_string())
    })?))
}

fn check_size(state: &orch_state::State, job: &Job) -> Result<(), Status> {
    let instances = if job.spec.r#type.is_per_node() {
        (state.count(Kind::Node) * job.spec.groups.len()) as u64
    } else {
        job.spec.count()
    };
    let limit = if instances > MOST_INSTANCES {
        format!("a job of at most {MOST_INSTANCES} instances")
    } else if state.count(Kind::Allocation) > MOST_ALLOCATIONS {
        format!("a cluster of at most {MOST_ALLOCATIONS} allocations")
    } else {
        return Ok(());
    };
    Err(Status::new(
        Reason::BadRequest,
        format!("a plan can be made only for {limit}"),
    ))
}

/// Taken under the cache's lock, and decoded after it.
struct ClusterCopy {
    nodes: Vec<Arc<Entry>>,
    volumes: Vec<Arc<Entry>>,
    jobs: Vec<Arc<Entry>>,
    allocations: Vec<Arc<Entry>>,
    versions: Vec<Arc<Entry>>,
}

impl ClusterCopy {
    fn of(state: &orch_state::State, job: &Job) -> Self {
        let entries = |filter: Filter| state.select(&filter).cloned().collect::<Vec<_>>();
        let versions = Filter::all(Kind::JobVersion).with("spec.job", &job.metadata.name);
        Self {
            nodes: entries(Filter::all(Kind::Node)),
            volumes: entries(
                Filter::all(Kind::Volume).with(orch_api::FieldSelector::NAMESPACE, &job.metadata.namespace),
            ),
            jobs: entries(Filter::all(Kind::Job)),
            allocations: entries(Filter::all(Kind::Allocation)),
            versions: entries(versions.with(orch_api::FieldSelector::NAMESPACE, &job.metadata.namespace)),
        }
    }

    fn plan(self, mut job: Job) -> JobPlan {
        job.spec.periodic = None;
        let key = job.metadata.key();
        let mut aliases = BTreeMap::new();
        // Work in other namespaces loses its names before the scheduler sees it, so no reason can give them away.
        let mut disguised = |real: ObjectKey| {
            if real.namespace == key.namespace {
                return real;
            }
            let next = aliases.len();
            ObjectKey::new(ELSEWHERE, &format!("work-{}", aliases.entry(real).or_insert(next)))
        };
        let mut allocations = Vec::new();
        for mut one in decoded::<Allocation>(&self.allocations) {
            if !one.status.phase.is_finished() || one.awaits_replacement() || one.job_key() == key {
                one.spec.job = JobName(disguised(one.job_key()).name);
                ObjectKey {
                    namespace: one.metadata.namespace,
                    name: one.metadata.name,
                } = disguised(one.metadata.key());
                allocations.push(one);
            }
        }
        let mut capacity = Capacity::default();
        for node in decoded::<Node>(&self.nodes) {
            capacity.set_node(&node.name(), Some(&node));
        }
        for other in decoded::<Job>(&self.jobs) {
            capacity.set_job(&disguised(other.metadata.key()), Some(&other));
        }
        for volume in decoded::<Volume>(&self.volumes) {
            capacity.set_volume(&volume.metadata.key(), Some(&volume));
        }
        for allocation in &allocations {
            capacity.set_allocation(None, Some(allocation));
        }
        let versions: Vec<JobVersion> = decoded(&self.versions).collect();
        answer(preview(
            &job,
            &Vec::from_iter(&versions),
            &Vec::from_iter(&allocations),
            capacity,
            Time::now(),
        ))
    }
}

fn decoded<R: Resource>(entries: &[Arc<Entry>]) -> impl Iterator<Item = R> {
    entries.iter().filter_map(|entry| entry.decoded())
}

fn answer(Preview { groups, preempt }: Preview) -> JobPlan {
    let (elsewhere, here): (Vec<_>, Vec<_>) = preempt.into_iter().partition(|key| key.namespace == ELSEWHERE);
    let groups = groups.into_iter().map(
        |(
            name,
            GroupPreview {
                start,
                stop,
                restart,
                in_place,
                unplaced,
                why,
            },
        )| {
            GroupPlan {
                name,
                start,
                stop,
                restart,
                in_place,
                unplaced,
                why,
            }
        },
    );
    let preempt = here.into_iter().map(|key| key.name).collect();
    JobPlan {
        groups: groups.collect(),
        preempt,
        preempt_elsewhere: elsewhere.len(),
    }
}
