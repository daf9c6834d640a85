//! One job.

mod controls;
pub(crate) mod log;
mod rollout;
mod versions;

use std::collections::HashSet;

use maud::{Markup, html};
use orch_api::wire::ingress::Overview;
use orch_api::{Allocation, FieldSelector, Job, Kind, ObjectKey, Status, Time};
use orch_diagnosis::routes::RouteState;
use orch_diagnosis::{conflicts, routes, vault, why};
use orch_state::{Entry, Filter};

use super::allocations::{self, Owner};
use super::jobs::type_name;
use crate::parts::events::events;
use crate::parts::forms::Forms;
use crate::parts::frame::Page;
use crate::parts::icons::Icon;
use crate::parts::state::{State, Tone};
use crate::parts::text::{ago, prose};
use crate::parts::widgets::metadata;
use crate::{PageContext, paths};

pub(crate) fn page(context: &PageContext, key: &ObjectKey, all_routes: &Overview) -> Result<Page, Status> {
    let job: Job = context.get(key)?;
    let overview = only_of(key, all_routes);
    let nearby = |kind| Filter::all(kind).with(FieldSelector::NAMESPACE, &key.namespace);
    let own = |kind| nearby(kind).with("spec.job", &key.name);
    let allocations = context.select(&own(Kind::Allocation)).ok();
    let versions = versions::kept(context, &own(Kind::JobVersion), &job);
    let names: HashSet<_> = allocations
        .iter()
        .flatten()
        .map(|entry| entry.key.name.as_str())
        .collect();
    let events = events(context, &nearby(Kind::Event), &key.name, |event: &Entry| {
        match event.field("involvedObject.kind") {
            "Job" => event.field("involvedObject.name") == key.name,
            "Allocation" => names.contains(event.field("involvedObject.name")),
            _ => false,
        }
    });
    let forms = Forms {
        context,
        page: paths::job(key),
        uid: job.metadata.uid,
    };
    // Only for a job that uses Vault, as it may have thousands.
    let uses_vault = job
        .spec
        .groups
        .iter()
        .flat_map(|group| &group.tasks)
        .any(|task| task.vault.is_some());
    let entries = allocations.iter().flatten().filter(|_| uses_vault);
    let troubles = vault::troubles(&Vec::from_iter(
        entries.filter_map(|entry| entry.decoded::<Allocation>()),
    ));
    let state = state_of(&job, &overview);
    let content = html! {
        div.split #job {
            div.stack #details {
                header.heading {
                    div {
                        p.crumbs { a href=(paths::JOBS) { "Jobs" } " / " (key.namespace) }
                        h1 { (key.name) " " span #state { (state) } }
                        p.muted {
                            (type_name(job.spec.r#type)) " · version " (job.metadata.generation)
                            " · priority " (job.spec.priority) " · created " (ago(job.metadata.creation_timestamp))
                        }
                    }
                    (controls::buttons(&forms, &job, &versions))
                }
                (explanation(context, &job, &overview, troubles, state.tone))
                (rollout::section(&forms, &job))
                (super::routes::section(&overview))
                @if let Some(entries) = allocations { (allocations::section(context, Owner::Job, entries)) }
                div.columns #history {
                    (versions::section(&forms, &job, &versions))
                    div.stack { (metadata(&job.metadata, |label| paths::filtered(paths::JOBS, label))) (events) }
                }
            }
            (log::panel(context, &job))
        }
    };
    Ok(Page::live(key.name.as_str(), content))
}

fn only_of(job: &ObjectKey, all: &Overview) -> Overview {
    let routes = Vec::from_iter(all.routes.iter().filter(|status| status.job == *job).cloned());
    Overview {
        proxies: all.proxies.clone(),
        is_partial: all.is_partial && !routes.is_empty(),
        routes,
        trials: all.trials.iter().filter(|trial| trial.job == *job).cloned().collect(),
    }
}

/// A job that nobody can reach is not called healthy.
fn state_of(job: &Job, overview: &Overview) -> State {
    let state = State::of_job(job);
    let routes = overview.routes.iter().map(|status| RouteState::of(status, overview));
    match routes.min().filter(|_| state.tone == Tone::Good) {
        Some(RouteState::Broken) => Tone::Bad.says("Broken route"),
        Some(RouteState::AtRisk) => Tone::Warn.says("Route at risk"),
        Some(RouteState::Unknown) => Tone::Warn.says("Routes unknown"),
        Some(RouteState::NoInstance | RouteState::Serving) | None => state,
    }
}

/// What `orchctl why` says.
fn explanation(context: &PageContext, job: &Job, overview: &Overview, troubles: Vec<String>, tone: Tone) -> Markup {
    let find = |name| context.get(&ObjectKey::new(&job.metadata.namespace, name)).ok();
    let lines = why::explain(job, &Vec::from_iter(why::related(job).into_iter().filter_map(find)));
    let lines = routes::added_to(lines, job, overview, Time::now());
    let search = context.host.state().conflicts(&job.metadata.key());
    let found = search();
    let tone = if (found.is_empty() && troubles.is_empty()) || matches!(tone, Tone::Bad) {
        tone
    } else {
        Tone::Warn
    };
    let lines = vault::added_to(lines, job, troubles);
    let lines = conflicts::added_to(lines, job, found);
    let icon = match tone {
        Tone::Bad | Tone::Warn => Icon::ALERT,
        Tone::Busy => Icon::CLOCK,
        Tone::Good | Tone::Idle => Icon::CHECK,
    };
    html! {
        section #why class={ "callout " (tone.class()) } aria-label="Why" {
            (icon)
            div { @for (index, line) in lines.iter().enumerate() {
                @if index == 0 { strong { (prose(line)) } }
                @else if let Some(detail) = line.strip_prefix(why::DETAIL) { p.cause { (prose(detail)) } }
                @else { p { (prose(line)) } }
            } }
        }
    }
}
