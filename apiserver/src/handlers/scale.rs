//! `jobs/NAME/scale`: the count of one group, in the shape that `kubectl scale` expects.

use std::sync::Arc;

use axum::extract::State;
use http::Method;
use orch_api::wire::{Action, Preconditions, Write};
use orch_api::{Allocation, Group, Job, Kind, Reason, Resource, ResourceVersion, Status, Uid, Verb};
use orch_authorization::Access;
use orch_field_management::{PatchFormat, WriteOptions};
use orch_state::Filter;
use serde::Deserialize;
use serde_json::json;

use super::write_options::{MERGE_PATCH, STRATEGIC_PATCH, is_dry_run, write_options};
use crate::reader::Reader;
use crate::request::{JSON, LimitedBody, RequestContext, Target, parse};
use crate::response::{Reply, json};
use crate::writer::Writer;

const BODY_BYTES: usize = 16 << 10;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Scale {
    metadata: Identity,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    uid: Option<Uid>,
    resource_version: ResourceVersion,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Spec {
    replicas: Option<u32>,
}

pub(crate) async fn get(State(reader): State<Arc<Reader>>, context: RequestContext, target: Target) -> Reply {
    let (job, _) = read(&reader, &context, &target, Verb::Get, Verb::Get).await?;
    answer(&reader, &context, &job)
}

/// Becomes a patch of the job, made in the server's name for a caller who has the right to `jobs/scale`.
pub(crate) async fn set(
    State(reader): State<Arc<Reader>>,
    State(writer): State<Arc<Writer>>,
    method: Method,
    context: RequestContext,
    target: Target,
    body: LimitedBody<BODY_BYTES>,
) -> Reply {
    let body = body.bytes().await?;
    let is_patch = method == Method::PATCH;
    let verb = if is_patch { Verb::Patch } else { Verb::Update };
    let (job, right) = read(&reader, &context, &target, verb, Verb::Patch).await?;
    let group = group(&context, &job)?;
    context.media_type(if is_patch {
        &[MERGE_PATCH, STRATEGIC_PATCH]
    } else {
        &[JSON]
    })?;
    let Scale { metadata, spec } = parse(&body)?;
    // Clients leave a zero out of a whole Scale.
    let Some(count) = spec.replicas.or((!is_patch).then_some(0)) else {
        return answer(&reader, &context, &job);
    };
    let patch = json!({"spec": {"groups": [{"name": group.name, "count": count}]}});
    let preconditions = Preconditions {
        uid: metadata.uid.or(Some(job.metadata.uid)),
        resource_version: Some(metadata.resource_version).filter(|version| !version.is_unset()),
    };
    let write = Write {
        preconditions,
        ..Write::new(Action::Patch, Kind::Job, target.key, &patch)
    };
    let options = WriteOptions {
        patch: PatchFormat::Strategic,
        ..write_options(&context)?
    };
    let dry_run = is_dry_run(context.query.text("dryRun"))?;
    let writer = match right {
        Right::ToScale => writer.as_server(),
        Right::ToJob => writer.as_caller(context.caller.identity()),
    };
    context.audit.write(&write.key.name, dry_run);
    let written = writer.dry_run(dry_run).one_with(write, &options).await?;
    let job = Job::from_json(&written.json()).map_err(|error| Status::new(Reason::InternalError, error.to_string()))?;
    answer(&reader, &context, &job)
}

enum Right {
    ToScale,
    ToJob,
}

/// Takes `verb` on `jobs/scale`, or else `verb_on_job` on `jobs`.
async fn read(
    reader: &Reader,
    context: &RequestContext,
    target: &Target,
    verb: Verb,
    verb_on_job: Verb,
) -> Result<(Job, Right), Status> {
    reader.catch_up().await?;
    let state = reader.state();
    let key = &target.key;
    let whole_job = Access {
        verb: verb_on_job,
        kind: Kind::Job,
        subresource: "",
        key,
    };
    let right = match context.caller.authorize_in(&state, target.access(verb)) {
        Ok(()) => Right::ToScale,
        Err(_) if context.caller.authorize_in(&state, whole_job).is_ok() => Right::ToJob,
        Err(refusal) => return Err(refusal),
    };
    Ok((
        state
            .object(key)
            .ok_or_else(|| Status::not_found(Kind::Job, &key.name))?,
        right,
    ))
}

fn group<'a>(context: &RequestContext, job: &'a Job) -> Result<&'a Group, Status> {
    let refusal = |predicate: &str| Status::about(Reason::BadRequest, Kind::Job, &job.metadata.name, predicate);
    if job.spec.r#type.is_per_node() {
        return Err(refusal("runs once on each node, and has no count"));
    }
    match (context.query.text("group"), job.spec.groups.as_slice()) {
        ("", [only]) => Ok(only),
        (named, groups) => job.spec.group(named).ok_or_else(|| {
            let names: Vec<_> = groups.iter().map(|group| group.name.as_str()).collect();
            refusal(&format!(
                "has the groups {}; name one, as with orchctl scale --group",
                names.join(", ")
            ))
        }),
    }
}

fn answer(reader: &Reader, context: &RequestContext, job: &Job) -> Reply {
    let group = group(context, job)?;
    let metadata = &job.metadata;
    let selector = format!(
        "{}={},{}={}",
        Allocation::JOB_LABEL,
        metadata.name,
        Allocation::GROUP_LABEL,
        group.name
    );
    let running = Filter {
        labels: selector.parse().unwrap_or_default(),
        ..Filter::all(Kind::Allocation)
    }
    .with(orch_api::FieldSelector::NAMESPACE, &metadata.namespace)
    .with("spec.desired", "Run")
    .with("status.phase", "Running");
    // The job's own sum spares a look at every allocation in the namespace.
    let replicas = match job.spec.groups.len() {
        1 => job.status.running as usize,
        _ => reader.state().select(&running).count(),
    };
    Ok(json(&json!({
        "apiVersion": "autoscaling/v1", "kind": "Scale",
        "metadata": {
            "name": metadata.name, "namespace": metadata.namespace, "uid": metadata.uid,
            "resourceVersion": metadata.resource_version, "creationTimestamp": metadata.creation_timestamp,
        },
        "spec": {"replicas": group.count},
        "status": {"replicas": replicas, "selector": selector},
    })))
}
