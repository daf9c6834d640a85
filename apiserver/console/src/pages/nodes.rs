//! The list of nodes.

use maud::{Markup, html};
use orch_api::Status;

use crate::load::Loads;
use crate::parts::frame::Page;
use crate::parts::icons::Icon;
use crate::parts::listing::{Listing, filter_box};
use crate::parts::state::Tone;
use crate::parts::text::{cores, counted, number, prose};
use crate::parts::widgets::{Share, card, empty, table};
use crate::summaries::NodeSummary;
use crate::{PageContext, paths};

const PAGE_SIZE: usize = 50;

pub(crate) fn page(context: &PageContext) -> Result<Page, Status> {
    let mut nodes = context.summaries::<NodeSummary>()?;
    let loads = Loads::of(context);
    nodes.sort_by_key(|node| node.state.tone.min(Tone::Busy));
    let total = nodes.len();
    let listing = Listing::filtered(context, nodes, PAGE_SIZE, |node| &node.words);
    let rows = html! { @for node in &listing.shown { (row(node, loads.as_ref())) } };
    let headings = [
        "Node",
        "State",
        "Size",
        "Address",
        "Agent",
        "Allocations",
        "CPU allocated",
        "Memory allocated",
    ];
    let list = table(&headings[..if loads.is_some() { 8 } else { 5 }], &rows);
    let content = html! {
        header.heading { h1 { "Nodes" } }
        @if total == 0 { (none_yet()) }
        @else { (card("nodes", &counted(total, "node"), &filter_box(context), &listing.around(&list))) }
    };
    Ok(Page::live("Nodes", content))
}

pub(super) fn none_yet() -> Markup {
    let advice = html! {
        p { (prose("Copy the file `join-token` from a server's data folder to a machine, and run there:")) }
        pre.command { "orch agent --server ADDRESS --token-file join-token --data-dir /var/lib/orch-agent" }
    };
    html! { section.card { (empty(Icon::NODES, "No nodes yet", &advice)) } }
}

fn row(node: &NodeSummary, loads: Option<&Loads>) -> Markup {
    html! {
        tr id={ "node-" (node.key.name) } {
            td { a.row href=(paths::node(&node.key.name)) { (node.key.name) } }
            td { (node.state) }
            td { (cores(node.allocatable.cpu)) " CPU · " (node.allocatable.memory.approximate()) }
            td.muted { (node.address) }
            td.muted { (node.version) }
            @if let Some(load) = loads.map(|loads| loads.on(node.uid)) {
                td { (number(load.allocations.len())) }
                @for share in Share::both(load.reserved, node.allocatable) { td { (share.gauge()) } }
            }
        }
    }
}
