//! `jobs/NAME/scale`: the count of one group, in the shape that `kubectl scale` expects.

use axum::response::Response;
use http::Method;
use orch_admission::{Access, Filter, PatchFormat, WriteOptions};
use orch_api::wire::{Action, Preconditions, Write};
use orch_api::{Allocation, Group, Job, Kind, Reason, ResourceVersion, Status, Uid, Verb};
use serde::Deserialize;
use serde_json::json;

use super::body::{MERGE_PATCH, STRATEGIC_PATCH};
use super::exchange::{Exchange, json, parse};
use super::target::Target;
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

pub(super) async fn get(exchange: Exchange, target: Target) -> Result<Response, Status> {
    let (job, _) = read(&exchange, &target, Verb::Get, Verb::Get).await?;
    answer(&exchange, &job)
}

/// Becomes a patch of the job, made in the server's name for a caller who has the right to `jobs/scale`.
pub(super) async fn set(exchange: Exchange, target: Target) -> Result<Response, Status> {
    let (body, is_patch) = (exchange.bytes(BODY_BYTES).await?, exchange.head.method == Method::PATCH);
    let verb = if is_patch { Verb::Patch } else { Verb::Update };
    let (job, may_scale) = read(&exchange, &target, verb, Verb::Patch).await?;
    let group = group(&exchange, &job)?;
    exchange.media_type(if is_patch { &[MERGE_PATCH, STRATEGIC_PATCH] } else { &["application/json"] })?;
    let Scale { metadata, spec } = parse(&body)?;
    // Clients leave a zero out of a whole Scale.
    let Some(count) = spec.replicas.or((!is_patch).then_some(0)) else { return answer(&exchange, &job) };
    let patch = json!({"spec": {"groups": [{"name": group.name, "count": count}]}});
    let preconditions = Preconditions {
        uid: metadata.uid.or(Some(job.metadata.uid)),
        resource_version: Some(metadata.resource_version).filter(|version| !version.is_unset()),
    };
    let write = Write { preconditions, ..Write::new(Action::Patch, Kind::Job, target.key, &patch) };
    let options = WriteOptions { patch: PatchFormat::Strategic, ..exchange.write_options()? };
    let own = exchange.writer()?;
    let writer = if may_scale { Writer { dry_run: own.dry_run, ..Writer::internal(&exchange.server) } } else { own };
    exchange.note_write(&write.key.name, writer.dry_run);
    let written = writer.one_with(write, &options).await?;
    answer(&exchange, &parse(&written.json())?)
}

/// Takes `verb` on `jobs/scale`, or else `verb_on_job` on `jobs`. Also says whether it was the first.
async fn read(exchange: &Exchange, target: &Target, verb: Verb, verb_on_job: Verb) -> Result<(Job, bool), Status> {
    exchange.server.catch_up().await?;
    let (state, key) = (exchange.server.cache.read(), &target.key);
    let scaling = exchange.pass.grant(&state, target.access(verb));
    let (may_scale, whole) = (scaling.is_ok(), Access { verb: verb_on_job, kind: Kind::Job, subresource: "", key });
    scaling.or_else(|refusal| exchange.pass.grant(&state, whole).map_err(|_| refusal))?;
    Ok((state.object(key).ok_or_else(|| Status::not_found(Kind::Job, &key.name))?, may_scale))
}

fn group<'a>(exchange: &Exchange, job: &'a Job) -> Result<&'a Group, Status> {
    let refusal = |predicate: &str| Status::about(Reason::BadRequest, Kind::Job, &job.metadata.name, predicate);
    if job.spec.r#type.is_per_node() {
        return Err(refusal("runs once on each node, and has no count"));
    }
    match (exchange.query.text("group"), job.spec.groups.as_slice()) {
        ("", [only]) => Ok(only),
        (named, groups) => job.spec.group(named).ok_or_else(|| {
            let names: Vec<_> = groups.iter().map(|group| group.name.as_str()).collect();
            refusal(&format!("has the groups {}; name one, as with orchctl scale --group", names.join(", ")))
        }),
    }
}

fn answer(exchange: &Exchange, job: &Job) -> Result<Response, Status> {
    let (group, metadata) = (group(exchange, job)?, &job.metadata);
    let selector = format!("{}={},{}={}", Allocation::JOB_LABEL, metadata.name, Allocation::GROUP_LABEL, group.name);
    let running = Filter { labels: selector.parse().unwrap_or_default(), ..Filter::all(Kind::Allocation) }
        .with(orch_api::FieldSelector::NAMESPACE, &metadata.namespace)
        .with("spec.desired", "Run")
        .with("status.phase", "Running");
    // The job's own sum spares a look at every allocation in the namespace.
    let replicas = match job.spec.groups.len() {
        1 => job.status.running as usize,
        _ => exchange.server.cache.read().select(&running).count(),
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
