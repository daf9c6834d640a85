//! The table of a job's or a node's allocations.

use std::sync::Arc;

use maud::{Markup, html};
use orch_api::{Allocation, Kind, Verb};
use orch_state::Entry;

use crate::parts::listing::Listing;
use crate::parts::state::State;
use crate::parts::text::{ago, number, prose};
use crate::parts::widgets::{card, note, table};
use crate::{PageContext, paths};

const PAGE_SIZE: usize = 20;

/// Whose page the table is on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Job,
    Node,
}

pub(super) fn section(context: &PageContext, owner: Owner, mut entries: Vec<Arc<Entry>>) -> Markup {
    // A job may have a hundred thousand, so only those shown are decoded.
    entries.sort_by_cached_key(
        |entry| match (entry.field("spec.desired"), entry.field("status.phase")) {
            ("Run", "Failed" | "Lost" | "Unknown") => 0,
            (_, "Pending" | "Running") => 1,
            _ => 2,
        },
    );
    let total = entries.len();
    let listing = Listing::paged(context, entries, PAGE_SIZE);
    let shown = listing.shown.iter().filter_map(|entry| entry.decoded::<Allocation>());
    let rows = html! { @for allocation in shown { (row(context, owner, &allocation)) } };
    let other = if owner == Owner::Job { "Node" } else { "Job" };
    let content = match total {
        0 => note("There are none."),
        _ => listing.around(&table(
            &["Allocation", "State", other, ">Version", ">Restarts", ">Created", ""],
            &rows,
        )),
    };
    card(
        "allocations",
        "Allocations",
        &html! { span.count { (number(total)) } },
        &content,
    )
}

fn row(context: &PageContext, owner: Owner, allocation: &Allocation) -> Markup {
    let Allocation {
        metadata, spec, status, ..
    } = allocation;
    let message = if status.message.is_empty() {
        spec.stop_reason.to_string()
    } else {
        status.message.clone()
    };
    let log = match owner {
        Owner::Job => context
            .fields
            .clone()
            .with("log", &metadata.name)
            .with("task", "")
            .at(&context.path),
        Owner::Node => paths::job_with_log(&allocation.job_key(), &metadata.name),
    };
    let is_open = owner == Owner::Job && context.fields.text("log") == metadata.name;
    html! {
        tr.selected[is_open] id={ "allocation-" (metadata.key()) } {
            td.wide {
                span.name { (metadata.name) } " " span.muted { (spec.group) }
                @if !message.is_empty() { p.detail.brief title=(message) { (prose(&message)) } }
            }
            td { (State::of_allocation(allocation)) }
            td { @match owner {
                Owner::Node => a href=(paths::job(&allocation.job_key())) { (allocation.job_key()) },
                Owner::Job if context.sees_all(Kind::Node) => {
                    a href=(paths::node(&spec.node_name)) { (spec.node_name.0) }
                },
                Owner::Job => (spec.node_name.0),
            } }
            td.numeric { (spec.job_version.rsplit_once("-v").map_or("", |(_, number)| number)) }
            td.numeric { (status.tasks.iter().map(|task| u64::from(task.restarts)).sum::<u64>()) }
            td.numeric.muted { (ago(metadata.creation_timestamp)) }
            td.numeric {
                @if context.may(Verb::Get, Kind::Allocation, "log", &metadata.key()) {
                    a.button.small.row href=(log) data-soft[owner == Owner::Job]
                        aria-label={ "Logs of " (metadata.name) } {
                        "Logs"
                    }
                }
            }
        }
    }
}
