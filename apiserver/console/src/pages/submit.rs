//! The editor. Nothing is applied until its plan has been shown.

use axum::response::{IntoResponse, Redirect, Response};
use http::StatusCode;
use maud::{Markup, html};
use orch_api::{Kind, Namespace, ObjectKey, Status, Verb};
use orch_apply::{patch, starter_job};
use orch_manifest_parser::Problem;

use crate::dry_run::{Step, dry_run, whole};
use crate::parts::forms::token;
use crate::parts::frame::Page;
use crate::parts::icons::Icon;
use crate::parts::state::Tone;
use crate::parts::text::{counted, prose};
use crate::parts::widgets::{diff, empty};
use crate::{PageContext, paths};

const MOST_PROBLEMS: usize = 30;

pub(crate) fn page(context: &PageContext) -> Result<Page, Status> {
    let yaml = match context.fields.text("job").split_once('/') {
        Some((namespace, name)) => orch_yaml::to_yaml(&patch::user_fields(
            &context.get_json(Kind::Job, &ObjectKey::new(namespace, name))?,
        )),
        // Its first line is about orchctl.
        None => starter_job("example", None)
            .lines()
            .skip(1)
            .flat_map(|line| [line, "\n"])
            .collect(),
    };
    let advice =
        html! { p { "A plan shows what would change, start and stop, and what would not fit. It changes nothing." } };
    Ok(editor(
        context,
        &yaml,
        &html! { section.card { (empty(Icon::JOBS, "Plan it first", &advice)) } },
    ))
}

pub(crate) async fn submitted(context: &PageContext) -> Result<Response, Status> {
    // A form sends every line break as CRLF.
    let yaml = context.fields.text("yaml").replace("\r\n", "\n");
    let agreed = context.fields.text("apply");
    let (code, outcome) = match dry_run(context, &yaml, context.fields.text("namespace")).await {
        Err(problems) => (
            StatusCode::UNPROCESSABLE_ENTITY,
            refusal("Nothing was changed.", &problems),
        ),
        Ok(steps) if agreed == fingerprint(&yaml, &steps) => match apply(context, &steps).await {
            Ok(next) => return Ok(Redirect::to(&next).into_response()),
            Err(failure) => (StatusCode::CONFLICT, failure),
        },
        Ok(steps) => (StatusCode::OK, plan(&yaml, &steps, !agreed.is_empty())),
    };
    Ok((code, editor(context, &yaml, &outcome).framed(context)).into_response())
}

/// Differs if the text was edited, or someone else changed what it would overwrite.
fn fingerprint(yaml: &str, steps: &[Step]) -> String {
    orch_credentials::hash_of(
        steps
            .iter()
            .fold(yaml.to_owned(), |all, step| all + &step.diff)
            .as_bytes(),
    )
}

/// Returns the page to go to.
async fn apply(context: &PageContext, steps: &[Step]) -> Result<String, Markup> {
    for (done, step) in steps.iter().enumerate() {
        if let Err(status) = step.apply(context).await {
            let verdict = format!(
                "Stopped after {done} of {}. It is safe to apply it again.",
                counted(steps.len(), "object")
            );
            return Err(refusal(&verdict, &whole(format!("{}: {status}", step.key))));
        }
    }
    Ok(
        match Vec::from_iter(steps.iter().filter(|step| step.kind == Kind::Job))[..] {
            [only] => paths::job(&only.key),
            [] if steps.iter().any(|step| step.kind == Kind::Volume) => paths::VOLUMES.into(),
            _ => paths::JOBS.into(),
        },
    )
}

fn editor(context: &PageContext, yaml: &str, outcome: &Markup) -> Page {
    let namespaces = context.namespaces(Verb::Create, Kind::Job);
    let chosen = Some(context.fields.text("namespace"))
        .filter(|name| !name.is_empty())
        .unwrap_or(Namespace::DEFAULT);
    let content = html! {
        header.heading { div { p.crumbs { a href=(paths::JOBS) { "Jobs" } } h1 { "Submit a job" } } }
        div.columns {
            form.card.editor #editor method="post" action=(paths::SUBMIT) {
                (token(context))
                // A browser drops the first line break of a text area.
                textarea #yaml name="yaml" aria-label="Manifests, in YAML" spellcheck="false" wrap="off" required {
                    "\n" (yaml)
                }
                footer {
                    label for="namespace" { "Default namespace" }
                    select #namespace name="namespace" {
                        @for name in &namespaces { option selected[name == chosen] { (name) } }
                    }
                    button.button.primary #plan title="Ctrl+Enter" { "Plan" }
                }
            }
            div.stack #outcome { (outcome) }
        }
    };
    Page {
        title: "Submit a job".into(),
        content,
        is_live: false,
    }
}

fn refusal(verdict: &str, problems: &[Problem]) -> Markup {
    html! {
        section.callout.bad #failure role="alert" {
            (Icon::ALERT)
            div {
                strong { (verdict) }
                @for problem in problems.iter().take(MOST_PROBLEMS) {
                    // Its text starts with the name of its file, which is empty.
                    p.cause {
                        @if problem.line > 0 { "Line " } (prose(problem.to_string().trim_start_matches([':', ' '])))
                    }
                }
                @if problems.len() > MOST_PROBLEMS { p { (counted(problems.len() - MOST_PROBLEMS, "more problem")) } }
            }
        }
    }
}

fn plan(yaml: &str, steps: &[Step], is_news: bool) -> Markup {
    let (tone, icon, verdict) = match steps.iter().all(|step| step.fits) {
        _ if is_news => (
            Tone::Warn,
            Icon::ALERT,
            "Nothing was applied, as the plan has changed. This is the new one.",
        ),
        false => (
            Tone::Warn,
            Icon::ALERT,
            "Not all of it would fit. What does not fit waits for room.",
        ),
        true if steps.iter().all(|step| step.diff.is_empty()) => (Tone::Idle, Icon::CHECK, "Nothing would change."),
        true => (Tone::Good, Icon::CHECK, "It can be applied."),
    };
    html! {
        section class={ "callout verdict " (tone.class()) } {
            (icon) strong { (verdict) }
            button.button.primary #apply form="editor" name="apply" value=(fingerprint(yaml, steps)) { "Apply" }
        }
        @for step in steps {
            section.card {
                header {
                    h2 { span.muted { (step.kind.info().name) } " " (step.key) }
                    (match step.is_new {
                        true => Tone::Good.says("New"),
                        false if step.diff.is_empty() => Tone::Idle.says("Unchanged"),
                        false => Tone::Busy.says("Changed"),
                    })
                }
                @if !step.plan.is_empty() {
                    div.padded { @for line in &step.plan { p.cause[line.starts_with(' ')] { (prose(line.trim())) } } }
                }
                @if !step.diff.is_empty() { (diff(&step.diff)) }
            }
        }
    }
}
