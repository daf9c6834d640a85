//! The list of jobs.

use maud::{Markup, html};
use orch_api::{JobType, Kind, Status, Verb};

use crate::parts::frame::Page;
use crate::parts::icons::Icon;
use crate::parts::listing::{Listing, filter_box};
use crate::parts::state::Tone;
use crate::parts::text::{ago, counted, number, prose};
use crate::parts::widgets::{bar, card, empty, table};
use crate::summaries::JobSummary;
use crate::{PageContext, paths};

const PAGE_SIZE: usize = 50;

pub(crate) fn page(context: &PageContext) -> Result<Page, Status> {
    let mut jobs = context.summaries::<JobSummary>()?;
    // Those in trouble come first. The rest keep their places as they start and settle.
    jobs.sort_by_key(|job| job.state.tone.min(Tone::Busy));
    let total = jobs.len();
    let listing = Listing::filtered(context, jobs, PAGE_SIZE, |job| &job.words);
    let rows = html! { @for job in &listing.shown { (row(job)) } };
    let list = table(
        &["Job", "Namespace", "State", "Running", "Type", ">Version", ">Created"],
        &rows,
    );
    let content = html! {
        header.heading { h1 { "Jobs" } div.actions { (submit_button(context)) } }
        @if total == 0 {
            section.card { (empty(Icon::JOBS, "No jobs yet", &html! {
                p { (prose("A job says what to run, and how many of it. Submit one here, or with `orchctl apply`.")) }
            })) }
        } @else { (card("jobs", &counted(total, "job"), &filter_box(context), &listing.around(&list))) }
    };
    Ok(Page::live("Jobs", content))
}

pub(super) fn submit_button(context: &PageContext) -> Markup {
    html! {
        @if !context.namespaces(Verb::Create, Kind::Job).is_empty() {
            a.button.primary #submit href=(paths::SUBMIT) { (Icon::PLUS) "Submit a job" }
        }
    }
}

pub(super) fn type_name(r#type: JobType) -> String {
    format!("{type:?}").to_lowercase()
}

fn row(job: &JobSummary) -> Markup {
    html! {
        tr id={ "job-" (job.key) } {
            td.wide {
                a.row href=(paths::job(&job.key)) { (job.key.name) }
                @if job.wait.is_some() { p.detail.brief title=(job.message) { (prose(&job.message)) } }
            }
            td { (job.key.namespace) }
            td { (job.state) }
            td {
                @if job.running == 0 && (job.desired == 0 || job.state.tone == Tone::Idle) {
                    span.muted { "–" }
                } @else {
                    span.gauge {
                        (bar(&[("good", job.running)], job.desired.max(job.running)))
                        span { (number(job.running)) "/" (number(job.desired)) }
                    }
                }
            }
            td { (type_name(job.r#type)) }
            td.numeric { (job.version) }
            td.numeric.muted { (ago(job.created_at)) }
        }
    }
}
