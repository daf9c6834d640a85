//! Create, update, patch and delete, singly or in a batch.

use std::sync::Arc;

use axum::extract::State;
use http::{HeaderValue, Method, StatusCode};
use orch_api::wire::{Action, Batch, BatchReply, Preconditions, Write};
use orch_api::{Identity, Propagation, Reason, Status, Text, Uid};
use orch_field_management::{PatchFormat, WriteOptions};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::write_options::{is_dry_run, patch_format, write_options};
use crate::reader::Reader;
use crate::request::{LimitedBody, Query, RequestContext, Target, parse};
use crate::response::{Reply, encoded, json};
use crate::writer::Writer;

/// Room for the largest object with generous indentation.
const OBJECT_BODY_BYTES: usize = 3 << 20;
const BATCH_BODY_BYTES: usize = 16 << 20;
/// A patch or a delete of a few bytes costs as much memory as the object that it names, until it is committed.
const ROUND_BYTES: usize = 4 << 20;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeleteOptions {
    preconditions: Option<Preconditions>,
    dry_run: Option<Vec<String>>,
    propagation_policy: Option<String>,
    orphan_dependents: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    metadata: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Name {
    name: Text,
    generate_name: Option<String>,
}

impl Name {
    /// With the random ending, this fits the shortest limit on names.
    const LONGEST_PREFIX: usize = 55;

    fn chosen(self) -> Text {
        match self
            .generate_name
            .filter(|prefix| self.name.is_empty() && !prefix.is_empty())
        {
            Some(prefix) => prefix
                .chars()
                .take(Self::LONGEST_PREFIX)
                .chain(Uid::random().short().chars())
                .collect(),
            None => self.name,
        }
    }
}

impl DeleteOptions {
    fn propagation(&self, query: &Query) -> Result<Propagation, Status> {
        let orphans = self.orphan_dependents == Some(true) || query.flag("orphanDependents")?;
        match (
            self.propagation_policy
                .as_deref()
                .unwrap_or(query.text("propagationPolicy")),
            orphans,
        ) {
            ("Orphan", _) | ("", true) => Ok(Propagation::Orphan),
            ("" | "Background", false) => Ok(Propagation::Background),
            ("Foreground", false) => Ok(Propagation::Foreground),
            (other, _) => Err(Query::bad("propagationPolicy", other)),
        }
    }
}

pub(crate) async fn one(
    State(writer): State<Arc<Writer>>,
    method: Method,
    context: RequestContext,
    target: Target,
    body: LimitedBody<OBJECT_BODY_BYTES>,
) -> Reply {
    let Target {
        kind, key, subresource, ..
    } = target;
    let action = match (method, subresource) {
        (Method::POST, "") => Action::Create,
        (Method::PUT, "") => Action::Update,
        (Method::PATCH, "") => Action::Patch,
        (Method::DELETE, "") => Action::Delete,
        (Method::PUT, "status") => Action::UpdateStatus,
        (Method::PATCH, "status") => Action::PatchStatus,
        (method, _) => return Err(Status::new(Reason::InternalError, format!("this {method} is no write")).into()),
    };
    let mut dry_run = is_dry_run(context.query.text("dryRun"))?;
    let mut options = write_options(&context)?;
    let is_patch = matches!(action, Action::Patch | Action::PatchStatus);
    if is_patch {
        options.patch = patch_format(&context, action)?;
    }
    let body = match options.patch {
        PatchFormat::Apply { .. } => body.manifest(kind).await?,
        _ if is_patch => body.bytes().await?,
        _ => body.json(&context).await?,
    };
    let mut write = Write {
        action,
        resource: kind,
        key,
        body: None,
        preconditions: Preconditions::default(),
    };
    if action == Action::Delete {
        let asked: DeleteOptions = if body.is_empty() {
            DeleteOptions::default()
        } else {
            parse(&body)?
        };
        for value in asked.dry_run.iter().flatten() {
            dry_run |= is_dry_run(value)?;
        }
        options.propagation = asked.propagation(&context.query)?;
        write.preconditions = asked.preconditions.unwrap_or_default();
    } else {
        write.body = Some(parse::<Box<RawValue>>(&body)?);
    }
    if action == Action::Create {
        // Admission says what is wrong with a body that has no readable name.
        write.key.name = parse::<Named>(&body).unwrap_or_default().metadata.chosen();
    }
    context.audit.write(&write.key.name, dry_run);
    let written = writer
        .as_caller(context.caller.identity())
        .dry_run(dry_run)
        .one_with(write, &options)
        .await?;
    let is_new = written.outcome().is_some_and(|outcome| outcome.is_new);
    let mut response = encoded(
        if is_new { StatusCode::CREATED } else { StatusCode::OK },
        written.json(),
    );
    for warning in written
        .outcome()
        .iter()
        .flat_map(|outcome| &outcome.warnings)
        .filter_map(|text| warning(text))
    {
        response.headers_mut().append("warning", warning);
    }
    Ok(response)
}

/// The text holds a field's name as the client gave it, so it is cut short and quoted.
fn warning(text: &str) -> Option<HeaderValue> {
    let plain = text
        .chars()
        .take(256)
        .map(|c| if c.is_ascii_graphic() { c } else { ' ' });
    format!("299 - {:?}", String::from_iter(plain)).parse().ok()
}

pub(crate) async fn batch(
    State(reader): State<Arc<Reader>>,
    State(writer): State<Arc<Writer>>,
    context: RequestContext,
    body: LimitedBody<BATCH_BODY_BYTES>,
) -> Reply {
    let caller = context.caller.identity();
    if *caller == Identity::Joiner {
        return Err(Status::new(Reason::Forbidden, "the join token can only enrol a node").into());
    }
    let batch: Batch = parse(&body.bytes().await?)?;
    if batch
        .transactions
        .iter()
        .map(|writes| writes.len().max(1))
        .sum::<usize>()
        > Batch::MAX_WRITES
    {
        let message = format!("a batch may have at most {} writes", Batch::MAX_WRITES);
        return Err(Status::new(Reason::RequestEntityTooLarge, message).into());
    }
    let dry_run = is_dry_run(context.query.text("dryRun"))?;
    let writer = writer.as_caller(caller).fenced(batch.fence.as_ref()).dry_run(dry_run);
    context.audit.batch(&batch.transactions, dry_run);
    let writer_version = matches!(caller, Identity::Controller(_)).then(|| context.caller_version());
    let options = WriteOptions {
        writer_version,
        ..WriteOptions::default()
    };
    let mut results = Vec::new();
    let mut rest = batch.transactions.as_slice();
    while !rest.is_empty() {
        let length = {
            let state = reader.state();
            round_length(rest, |write| {
                state
                    .get(write.resource, &write.key)
                    .map_or(0, |entry| entry.json.len())
            })
        };
        let outcomes = writer.all_with(&rest[..length], &options).await;
        results.extend(
            outcomes
                .into_iter()
                .map(|outcome| outcome.map(|written| written.versions)),
        );
        rest = &rest[length..];
    }
    context.audit.batch_results(&batch.transactions, &results);
    let written = results.iter().flatten().flatten().copied();
    let resource_version = written.fold(reader.state().version, Ord::max);
    Ok(json(&BatchReply {
        resource_version,
        failures: results.into_iter().map(Result::err).collect(),
    }))
}

/// How many of the transactions to carry out together; at least one.
fn round_length(transactions: &[Vec<Write>], stored_bytes: impl Fn(&Write) -> usize) -> usize {
    let mut bytes = 0;
    let fills = |writes: &Vec<Write>| {
        bytes += writes
            .iter()
            .filter(|write| write.action != Action::Create)
            .map(&stored_bytes)
            .sum::<usize>();
        bytes >= ROUND_BYTES
    };
    transactions
        .iter()
        .position(fills)
        .map_or(transactions.len(), |last| last + 1)
}

#[cfg(test)]
mod tests {
    use orch_api::{Kind, ObjectKey};

    use super::*;

    #[test]
    fn small_writes_to_large_objects_are_carried_out_a_few_at_a_time() {
        for (action, stored, length) in [
            (Action::Patch, 1 << 20, 4),
            (Action::Delete, 8 << 20, 1),
            (Action::PatchStatus, 100, Batch::MAX_WRITES),
            (Action::Create, 1 << 20, Batch::MAX_WRITES),
        ] {
            let one = || vec![Write::new(action, Kind::Job, ObjectKey::new("default", "x"), &())];
            let transactions: Vec<_> = std::iter::repeat_with(one).take(Batch::MAX_WRITES).collect();
            assert_eq!(round_length(&transactions, |_| stored), length, "{action:?}");
        }
    }
}
