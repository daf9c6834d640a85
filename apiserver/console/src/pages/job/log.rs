//! The side panel with a task's log. `logs.js` fills it.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::Method;
use maud::{Markup, html};
use orch_api::{Allocation, Job, JobVersion, Kind, ObjectKey};

use crate::parts::frame::code_of;
use crate::parts::icons::Icon;
use crate::parts::state::State;
use crate::parts::widgets::note;
use crate::{Fields, PageContext, paths};

const TAIL_LINES: &str = "1000";

/// The log, or why it cannot be read, as plain text.
pub(crate) async fn stream(context: &PageContext, allocation: &ObjectKey) -> Response {
    let query = Fields::default()
        .with("task", context.fields.text("task"))
        .with("follow", "true");
    let path = query
        .with("tailLines", TAIL_LINES)
        .at(&(Kind::Allocation.path(allocation) + "/log"));
    let response = context.call(Method::GET, &path, Body::empty()).await;
    response.unwrap_or_else(|status| (code_of(&status), status.message).into_response())
}

pub(super) fn panel(context: &PageContext, job: &Job) -> Markup {
    let name = context.fields.text("log");
    if name.is_empty() {
        return html! {};
    }
    let allocation = context.get::<Allocation>(&ObjectKey::new(&job.metadata.namespace, name));
    html! {
        aside.log #log aria-label="Log" {
            header {
                h2 { (name) }
                @if let Ok(allocation) = &allocation { (State::of_allocation(allocation)) }
                a.button.small #close-log data-soft aria-label="Close the log"
                    href=(context.fields.clone().with("log", "").with("task", "").at(&context.path)) { (Icon::CLOSE) }
            }
            @match &allocation {
                Ok(allocation) => (output(context, job, allocation)),
                Err(status) => (note(&status.message)),
            }
        }
    }
}

fn output(context: &PageContext, job: &Job, allocation: &Allocation) -> Markup {
    let version = context.get::<JobVersion>(&allocation.version_key());
    let spec = version.as_ref().map_or(&job.spec, |version| &version.spec.template);
    let tasks = spec.group(&allocation.spec.group).map_or(&[][..], |group| &group.tasks);
    let named = tasks.iter().find(|task| task.name == context.fields.text("task"));
    let chosen = named
        .or(tasks.iter().find(|task| task.lifecycle.is_none()))
        .map_or("", |task| &task.name);
    let source = paths::log(&allocation.metadata.key(), chosen);
    html! {
        nav.tabs #tasks aria-label="Tasks" { @for task in tasks {
            a data-soft href=(context.fields.clone().with("task", &task.name).at(&context.path))
                aria-current=[(task.name == chosen).then_some("true")] { (task.name) }
        } }
        div.output id=(source) data-keep data-log=(source) {
            pre role="log" aria-live="off" tabindex="0" {}
            p role="status" { "Connecting…" }
        }
    }
}
