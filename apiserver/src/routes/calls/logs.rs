//! A task's output.

use axum::response::{IntoResponse, Response};
use orch_api::wire::{CallRequest, LogOptions};
use orch_api::{Status, Verb};

use super::reach::reach;
use super::{Exchange, Subject, Target};

pub(in crate::routes) async fn get(exchange: Exchange, target: Target) -> Result<Response, Status> {
    let subject = Subject::find(&exchange, &target, Verb::Get).await?;
    let query = &exchange.query;
    let options = LogOptions {
        task: subject.one_task(&exchange)?,
        follow: query.flag("follow")?,
        tail_lines: query.parsed("tailLines")?,
        since_seconds: query.parsed("sinceSeconds")?,
        timestamps: query.flag("timestamps")?,
        previous: query.flag("previous")?,
        limit_bytes: query.parsed("limitBytes")?,
    };
    let request = CallRequest::Logs { allocation: subject.allocation.metadata.uid, options };
    let line = reach(&exchange, &target, subject.callee(), request).await?;
    Ok(([("content-type", "text/plain"), ("x-content-type-options", "nosniff")], line.into_body()).into_response())
}
