//! A task's output.

use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use orch_api::Verb;
use orch_api::wire::{CallRequest, LogOptions};

use super::dialer::Dialer;
use super::subject::Subject;
use crate::reader::Reader;
use crate::request::{RequestContext, Target};
use crate::response::Reply;

pub(crate) async fn get(
    State(reader): State<Arc<Reader>>,
    State(dialer): State<Arc<Dialer>>,
    context: RequestContext,
    target: Target,
) -> Reply {
    let subject = Subject::find(&reader, &context, &target, Verb::Get).await?;
    let query = &context.query;
    let options = LogOptions {
        task: subject.one_task(&context)?,
        follow: query.flag("follow")?,
        tail_lines: query.parsed("tailLines")?,
        since_seconds: query.parsed("sinceSeconds")?,
        timestamps: query.flag("timestamps")?,
        previous: query.flag("previous")?,
        limit_bytes: query.parsed("limitBytes")?,
    };
    let request = CallRequest::Logs {
        allocation: subject.allocation.metadata.uid,
        options,
    };
    let stream = dialer.dial(&context, &target, subject.callee(), request).await?;
    Ok((
        [("content-type", "text/plain"), ("x-content-type-options", "nosniff")],
        stream.into_body(),
    )
        .into_response())
}
