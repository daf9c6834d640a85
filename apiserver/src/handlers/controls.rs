//! `jobs/NAME/controls` and `allocations/NAME/evict`. Each sets a few fields for callers who may not write the rest.

use std::sync::Arc;

use axum::extract::State;
use http::StatusCode;
use orch_api::wire::{Action, ControlsPatch, Preconditions, Write};
use orch_api::{Allocation, Eviction, Job, Kind, Reason, Resource, Status, Verb};
use serde_json::{Value, json};

use super::write_options::is_dry_run;
use crate::reader::Reader;
use crate::request::{LimitedBody, RequestContext, Target, parse};
use crate::response::{Reply, encoded};
use crate::writer::Writer;

const BODY_BYTES: usize = 4 << 10;
/// Each round means that a controller or a node wrote the object in the meantime.
const ROUNDS: usize = 20;

pub(crate) async fn set(
    State(reader): State<Arc<Reader>>,
    State(writer): State<Arc<Writer>>,
    context: RequestContext,
    target: Target,
    body: LimitedBody<BODY_BYTES>,
) -> Reply {
    context.caller.authorize(target.access(Verb::Create)).await?;
    let orders: ControlsPatch = parse(&body.bytes().await?)?;
    patch(&reader, &writer, &context, &target, Action::PatchStatus, |job: &Job| {
        let refusal = |reason, predicate| Err(Status::about(reason, Kind::Job, &job.metadata.name, predicate));
        if orders.uid.is_some_and(|uid| uid != job.metadata.uid) {
            return refusal(Reason::Conflict, "was deleted and made again");
        } else if orders.promoted.is_some_and(|version| version > job.metadata.generation) {
            return refusal(Reason::BadRequest, "has no such version to promote");
        } else if orders.promoted_inputs.is_some_and(|change| {
            job.status
                .groups
                .iter()
                .flat_map(|group| &group.inputs)
                .all(|inputs| inputs.change < change)
        }) {
            return refusal(Reason::BadRequest, "has no such change of inputs to promote");
        }
        let was = &job.status.controls;
        Ok(json!({"status": {"controls": {
            "promotedInputs": was.promoted_inputs.max(orders.promoted_inputs.unwrap_or_default()),
            "paused": orders.paused.unwrap_or(was.paused),
            "promoted": was.promoted.max(orders.promoted.unwrap_or_default()),
            "run": was.run.max(orders.run.unwrap_or_default()),
        }}}))
    })
    .await
}

pub(crate) async fn evict(
    State(reader): State<Arc<Reader>>,
    State(writer): State<Arc<Writer>>,
    context: RequestContext,
    target: Target,
) -> Reply {
    context.caller.authorize(target.access(Verb::Create)).await?;
    patch(
        &reader,
        &writer,
        &context,
        &target,
        Action::Patch,
        |allocation: &Allocation| {
            let is_over = !allocation.is_wanted() || allocation.status.phase.is_finished();
            if is_over && allocation.spec.eviction.is_none() {
                let name = &allocation.metadata.name;
                return Err(Status::about(
                    Reason::BadRequest,
                    Kind::Allocation,
                    name,
                    "has ended, or is stopping",
                ));
            }
            Ok(json!({"spec": {"eviction": Eviction::Requested}}))
        },
    )
    .await
}

/// Writes in the server's own name, and only to the object as `change` saw it.
async fn patch<R: Resource>(
    reader: &Reader,
    writer: &Writer,
    context: &RequestContext,
    target: &Target,
    action: Action,
    change: impl Fn(&R) -> Result<Value, Status>,
) -> Reply {
    let dry_run = is_dry_run(context.query.text("dryRun"))?;
    let writer = writer.as_server().dry_run(dry_run);
    let key = &target.key;
    context.audit.write(&key.name, dry_run);
    let mut round = 1;
    loop {
        // Admission will not see the caller, who may have lost its rights while the body was on its way.
        context.caller.authorize_afresh(target.access(Verb::Create)).await?;
        let write = {
            let object = reader.state().object::<R>(key);
            let object = object.ok_or_else(|| Status::not_found(R::KIND, &key.name))?;
            let preconditions = Preconditions {
                uid: None,
                resource_version: Some(object.metadata().resource_version),
            };
            Write {
                preconditions,
                ..Write::new(action, R::KIND, key.clone(), &change(&object)?)
            }
        };
        match writer.one(write).await {
            Err(status) if status.reason == Reason::Conflict && round < ROUNDS => round += 1,
            outcome => return Ok(encoded(StatusCode::OK, outcome?)),
        }
    }
}
