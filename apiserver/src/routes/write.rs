//! Create, update, patch and delete, singly or in a batch.

use axum::response::Response;
use http::StatusCode;
use orch_api::wire::{Action, Batch, BatchReply, Preconditions, Write};
use orch_api::{Identity, Reason, Status, Text};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::exchange::{Exchange, encoded, json, parse};
use super::query::Query;
use super::target::Target;
use crate::writer::Writer;

/// Room for the largest object with generous indentation.
const OBJECT_BODY_BYTES: usize = 3 << 20;
const BATCH_BODY_BYTES: usize = 16 << 20;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeleteOptions {
    preconditions: Option<Preconditions>,
    dry_run: Vec<String>,
    propagation_policy: Option<String>,
    orphan_dependents: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    metadata: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Name {
    name: Text,
}

fn is_dry_run(value: &str) -> Result<bool, Status> {
    match value {
        "" => Ok(false),
        "All" => Ok(true),
        other => Err(Query::bad("dryRun", other)),
    }
}

pub(super) async fn one(
    exchange: Exchange,
    Target { kind, key, .. }: Target,
    action: Action,
) -> Result<Response, Status> {
    let body = if matches!(action, Action::Patch | Action::PatchStatus) {
        exchange.media_type(&["application/merge-patch+json"])?;
        exchange.bytes(OBJECT_BODY_BYTES).await?
    } else {
        exchange.json_body(OBJECT_BODY_BYTES).await?
    };
    let mut dry_run = is_dry_run(exchange.query.text("dryRun"))?;
    let mut write = Write { action, resource: kind, key, body: None, preconditions: Preconditions::default() };
    if action == Action::Delete {
        let options: DeleteOptions = if body.is_empty() { DeleteOptions::default() } else { parse(&body)? };
        for value in &options.dry_run {
            dry_run |= is_dry_run(value)?;
        }
        // Whoever asks to orphan a job's allocations must not see them stopped.
        let policy = options.propagation_policy.as_deref().unwrap_or(exchange.query.text("propagationPolicy"));
        if !matches!(policy, "" | "Background") {
            return Err(Query::bad("propagationPolicy", policy));
        }
        if options.orphan_dependents == Some(true) || exchange.query.flag("orphanDependents")? {
            return Err(Query::bad("orphanDependents", "true"));
        }
        write.preconditions = options.preconditions.unwrap_or_default();
    } else {
        write.body = Some(parse::<Box<RawValue>>(&body)?);
    }
    if action == Action::Create {
        write.key.name = parse::<Named>(&body)?.metadata.name;
    }
    exchange.note_write(&write.key.name, dry_run);
    let written =
        Writer { server: &exchange.server, caller: &exchange.caller, fence: None, dry_run }.one(write).await?;
    Ok(encoded(if action == Action::Create { StatusCode::CREATED } else { StatusCode::OK }, written))
}

pub(super) async fn batch(exchange: Exchange) -> Result<Response, Status> {
    if exchange.caller == Identity::Joiner {
        return Err(Status::new(Reason::Forbidden, "the join token can only enrol a node"));
    }
    let batch: Batch = parse(&exchange.bytes(BATCH_BODY_BYTES).await?)?;
    if batch.transactions.iter().map(|writes| writes.len().max(1)).sum::<usize>() > Batch::MAX_WRITES {
        return Err(Status::new(
            Reason::RequestEntityTooLarge,
            format!("a batch may have at most {} writes", Batch::MAX_WRITES),
        ));
    }
    let Exchange { server, caller, query, .. } = &exchange;
    let writer = Writer { server, caller, fence: batch.fence.as_ref(), dry_run: is_dry_run(query.text("dryRun"))? };
    exchange.note_batch(&batch.transactions, writer.dry_run);
    let results = writer.all(&batch.transactions).await;
    exchange.note_results(&batch.transactions, &results);
    let written = results.iter().flatten().flat_map(|written| written.versions.iter().copied());
    let resource_version = written.fold(server.cache.read().version, Ord::max);
    Ok(json(&BatchReply { resource_version, failures: results.into_iter().map(Result::err).collect() }))
}
