//! A job's versions, and what one of them changed.

use maud::{Markup, html};
use orch_api::{Job, JobVersion, Kind, Verb};
use orch_apply::{diff, history};
use orch_state::Filter;
use serde_json::json;

use super::controls::undo;
use crate::PageContext;
use crate::parts::forms::Forms;
use crate::parts::state::Tone;
use crate::parts::text::ago;
use crate::parts::widgets::{self, card, note};

/// Oldest first.
pub(super) fn kept(context: &PageContext, filter: &Filter, job: &Job) -> Vec<JobVersion> {
    let mut versions = context.list::<JobVersion>(filter).unwrap_or_default();
    versions.retain(|version| version.spec.job_uid == job.metadata.uid);
    versions.sort_by_key(|version| version.spec.version);
    versions
}

pub(super) fn section(forms: &Forms, job: &Job, versions: &[JobVersion]) -> Markup {
    if versions.is_empty() {
        return html! {};
    }
    let context = forms.context;
    let chosen = context
        .fields
        .text("version")
        .parse()
        .unwrap_or(job.metadata.generation);
    let may_change = context.may(Verb::Patch, Kind::Job, "", &job.metadata.key());
    let content = html! {
        ol.versions { @for (index, version) in versions.iter().enumerate().rev() {
            @let number = version.spec.version;
            @let previous = versions[..index].last();
            li id={ "version-" (number) } {
                a data-soft href=(context.fields.clone().with("version", &number.to_string()).at(&context.path))
                    aria-current=[(number == chosen).then_some("true")] {
                    strong { "v" (number) }
                    span.summary { (history::summary(previous, version).unwrap_or_default()) }
                    @for mark in history::marks(job, number) {
                        (match mark { "failed" => Tone::Bad, "good" => Tone::Good, _ => Tone::Idle }.says(mark))
                    }
                    (ago(version.metadata.creation_timestamp))
                }
                @if number == chosen {
                    (changes(previous, version))
                    @if may_change && number != job.metadata.generation {
                        div.actions.padded { (undo(forms, job, number, "Go back")) }
                    }
                }
            }
        } }
    };
    card("versions", "Versions", &html! {}, &content)
}

fn changes(previous: Option<&JobVersion>, version: &JobVersion) -> Markup {
    let before = json!(previous.map(|previous| &previous.spec.template));
    match diff::unified(("", &before), ("", &json!(version.spec.template))) {
        unified if unified.is_empty() => note("It is the same as the one before."),
        unified => widgets::diff(&unified),
    }
}
