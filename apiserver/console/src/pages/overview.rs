//! The first page: what needs attention, capacity, and a map of the nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use maud::{Markup, html};
use orch_api::wire::ingress::Overview;
use orch_api::{NodePhase, ObjectKey};

use super::{attention, jobs, nodes};
use crate::load::Loads;
use crate::parts::frame::Page;
use crate::parts::listing::{Listing, filter_box};
use crate::parts::state::State;
use crate::parts::text::number;
use crate::parts::widgets::{Share, bar, card};
use crate::summaries::{AllocationSummary, JobSummary, NodeSummary};
use crate::{PageContext, paths};

const TILES_PER_PAGE: usize = 48;
const MOST_CELLS: usize = 36;

/// Leaves out what the user may not see.
pub(crate) fn page(context: &PageContext, routes: &Overview) -> Page {
    let jobs = context.summaries::<JobSummary>().ok();
    let nodes = context.summaries::<NodeSummary>().ok();
    let loads = nodes.as_ref().and_then(|_| Loads::of(context));
    let attention = attention::section(
        context,
        jobs.as_deref().unwrap_or_default(),
        nodes.as_deref().unwrap_or_default(),
        routes,
    );
    let content = html! {
        header.heading { h1 { "Overview" } div.actions { (jobs::submit_button(context)) } }
        (attention)
        div.figures #figures {
            @if let Some(nodes) = &nodes { (tally("Nodes", paths::NODES, nodes.iter().map(|node| node.state))) }
            @if let Some(jobs) = &jobs { (tally("Jobs", paths::JOBS, jobs.iter().map(|job| job.state))) }
            @if let (Some(nodes), Some(loads)) = (&nodes, &loads) { (capacity(nodes, loads)) }
        }
        @if let Some(nodes) = nodes { (map(context, nodes, loads.as_ref())) }
    };
    Page::live("Overview", content)
}

fn tally(title: &str, list: &str, states: impl Iterator<Item = State>) -> Markup {
    let mut counts = BTreeMap::<State, u64>::new();
    for state in states {
        *counts.entry(state).or_default() += 1;
    }
    let parts: Vec<_> = counts
        .iter()
        .map(|(state, count)| (state.tone.class(), *count))
        .collect();
    let total = counts.values().sum();
    html! {
        section.card.figure {
            h2 { a href=(list) { (title) } }
            strong { (number(total)) }
            (bar(&parts, total))
            p.legend {
                @if counts.is_empty() { "None yet" }
                @for (state, count) in &counts {
                    @let word = state.word.to_lowercase();
                    a class=(state.tone.class()) href=(paths::filtered(list, &word)) { (number(count)) " " (word) }
                }
            }
        }
    }
}

fn capacity(nodes: &[Arc<NodeSummary>], loads: &Loads) -> Markup {
    let ready = || {
        nodes
            .iter()
            .filter(|node| node.phase == NodePhase::Ready && node.problem.is_none())
    };
    let reserved = ready().map(|node| loads.on(node.uid).reserved).sum();
    let all = ready().map(|node| node.allocatable).sum();
    html! {
        @for share in Share::both(reserved, all) {
            section.card.figure {
                h2 { (share.name) " allocated" }
                strong { (share.percent()) }
                (share.bar())
                p.legend { (share.text) }
            }
        }
    }
}

fn map(context: &PageContext, mut nodes: Vec<Arc<NodeSummary>>, loads: Option<&Loads>) -> Markup {
    if nodes.is_empty() {
        return nodes::none_yet();
    }
    nodes.sort_by_key(|node| node.state.tone);
    let listing = Listing::filtered(context, nodes, TILES_PER_PAGE, |node| &node.words);
    let tiles = html! { ul.map { @for node in &listing.shown { (tile(node, loads)) } } };
    card(
        "map",
        "Nodes and their allocations",
        &filter_box(context),
        &listing.around(&tiles),
    )
}

fn tile(node: &NodeSummary, loads: Option<&Loads>) -> Markup {
    html! {
        li class={ "tile " (node.state.tone.class()) } id={ "node-" (node.key.name) } {
            header { a.row href=(paths::node(&node.key.name)) title=(node.key.name) { (node.key.name) } (node.state) }
            @if let Some(load) = loads.map(|loads| loads.on(node.uid)) {
                (cells(&load.allocations))
                dl {
                    @for share in Share::both(load.reserved, node.allocatable) { dt { (share.name) } dd { (share.gauge()) } }
                }
            }
        }
    }
}

fn cells(allocations: &[Arc<AllocationSummary>]) -> Markup {
    let mut sorted = Vec::from_iter(allocations.iter().map(Arc::as_ref));
    sorted.sort_by_key(|allocation| allocation.state.tone);
    html! {
        div.cells {
            @if sorted.is_empty() { span.muted { "No allocations" } }
            // The node's own page lists them for the keyboard, which would take long to get past these.
            @for AllocationSummary { key, job, state, .. } in sorted.iter().take(MOST_CELLS) {
                a class=(state.tone.class()) tabindex="-1" title={ (key) ": " (state.word) }
                    href=(paths::job_with_log(&ObjectKey::new(&key.namespace, job), &key.name)) {}
            }
            @if sorted.len() > MOST_CELLS { span.muted { "+" (number(sorted.len() - MOST_CELLS)) } }
        }
    }
}
