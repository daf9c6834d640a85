//! One node.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use http::Method;
use maud::{Markup, html};
use orch_api::wire::Usage;
use orch_api::{Allocation, ConditionType, Kind, Node, NodePhase, ObjectKey, Resources, Status, Verb};
use orch_state::{Entry, Filter};
use serde_json::json;

use super::allocations::{self, Owner};
use crate::parts::events::events;
use crate::parts::forms::{Forms, Question};
use crate::parts::frame::Page;
use crate::parts::icons::Icon;
use crate::parts::state::{State, Tone};
use crate::parts::text::{ago, cores, prose, until};
use crate::parts::widgets::{Share, card, metadata, percent};
use crate::{PageContext, paths};

pub(crate) fn page(context: &PageContext, name: &str) -> Result<Page, Status> {
    let node: Node = context.get(&ObjectKey::global(name))?;
    let state = State::of_node(&node);
    let forms = Forms {
        context,
        page: paths::node(name),
        uid: node.metadata.uid,
    };
    let allocations = context.select(&Filter::all(Kind::Allocation).with(Allocation::NODE_FIELD, name));
    // A sum of only some would mislead.
    let reserved = match &allocations {
        Ok(all) if context.sees_all(Kind::Allocation) => Some(reserved(&node, all)),
        _ => None,
    };
    let about = Filter::all(Kind::Event)
        .with("involvedObject.name", name)
        .with("involvedObject.kind", "Node");
    let content = html! {
        header.heading {
            div {
                p.crumbs { a href=(paths::NODES) { "Nodes" } }
                h1 { (name) " " span #state { (state) } }
                p.muted {
                    (cores(node.status.capacity.cpu)) " CPU · " (node.status.capacity.memory.approximate())
                    " · joined " (ago(node.metadata.creation_timestamp))
                }
            }
            @if context.may(Verb::Patch, Kind::Node, "", &node.metadata.key()) { (buttons(&forms, &node)) }
        }
        (notice(&node, state))
        (charts(context, &node, reserved))
        @if let Ok(entries) = allocations { (allocations::section(context, Owner::Node, entries)) }
        div.columns #about {
            (machine(&node))
            div.stack {
                (metadata(&node.metadata, |label| paths::filtered(paths::NODES, label)))
                (events(context, &about, name, |_| true))
            }
        }
    };
    Ok(Page::live(name, content))
}

fn reserved(node: &Node, entries: &[Arc<Entry>]) -> Resources {
    let allocations = entries.iter().filter_map(|entry| entry.decoded::<Allocation>());
    let unfinished = allocations.filter(|it| it.spec.node_uid == node.metadata.uid && !it.status.phase.is_finished());
    unfinished.map(|allocation| allocation.spec.resources).sum()
}

fn buttons(forms: &Forms, Node { metadata, spec, .. }: &Node) -> Markup {
    let title = format!("Drain {}?", metadata.name);
    let drain = Question {
        id: "drain",
        action: "drain",
        label: "Drain",
        title: &title,
        is_dangerous: true,
    };
    html! {
        div.actions {
            @if spec.unschedulable || spec.drain.is_some() { (forms.button("uncordon", "Uncordon")) }
            @else { (forms.button("cordon", "Cordon")) }
            @if spec.drain.is_none() {
                (forms.ask(&drain, &html! {
                    p { "It takes no new work, and what it runs moves elsewhere. Uncordon calls that off." }
                    label for="deadline" { "Stop what is left after" }
                    input #deadline name="deadline" placeholder="No deadline, or such as 30m" autocomplete="off";
                }))
            }
        }
    }
}

/// Why it takes no work, and what a drain waits for.
fn notice(node: &Node, state: State) -> Markup {
    let conditions = [ConditionType::Ready, ConditionType::Drained].map(|it| node.status.conditions.get(it));
    let messages = conditions
        .iter()
        .flatten()
        .map(|it| &it.message)
        .filter(|message| !message.is_empty());
    html! {
        @if state.tone != Tone::Good {
            section #notice class={ "callout " (state.tone.class()) } {
                (Icon::ALERT)
                div {
                    strong { (node.metadata.name) " takes no new work." }
                    @for message in messages { p { (prose(message)) } }
                    @if let Some(deadline) = node.spec.drain.as_ref().and_then(|drain| drain.deadline) {
                        p { "Deadline: " (until(deadline)) }
                    }
                }
            }
        }
    }
}

/// `charts.js` draws the lines.
fn charts(context: &PageContext, node: &Node, reserved: Option<Resources>) -> Markup {
    let is_asked = node.status.phase == NodePhase::Ready
        && !node.status.agent_stopped
        && context.may(Verb::Get, Kind::Node, "usage", &node.metadata.key());
    let shares = reserved.map(|reserved| Share::both(reserved, node.allocatable()));
    html! {
        div.columns #usage data-usage=[is_asked.then(|| paths::node(&node.metadata.name) + "/usage")] {
            @for (index, (id, title)) in [("cpu", "CPU"), ("memory", "Memory")].into_iter().enumerate() {
                section.card.figure {
                    @if is_asked {
                        figure.chart id={ "chart-" (id) } data-keep data-chart=(id) {
                            h2 { (title) " in use" }
                            figcaption { strong { "–" } " " span.muted {} }
                            svg viewBox="0 0 60 100" preserveAspectRatio="none" aria-hidden="true" {
                                path.grid d="M0 0H60M0 50H60M0 100H60" {} polygon {} polyline {}
                            }
                            p.axis { span { "a minute ago" } span { "now" } }
                        }
                    } @else { h2 { (title) } p.muted { "What is in use is not known." } }
                    @if let Some(share) = shares.as_ref().map(|shares| &shares[index]) {
                        (share.bar())
                        p.legend { (share.text) " allocated" }
                    }
                }
            }
        }
    }
}

/// One sample for each chart.
pub(crate) async fn usage(context: &PageContext, name: &str) -> Result<Response, Status> {
    let key = ObjectKey::global(name);
    let Usage { total, .. } = context
        .send(Method::GET, &(Kind::Node.path(&key) + "/usage"), &())
        .await?;
    let capacity = context.get::<Node>(&key)?.status.capacity;
    let [cpu, memory] = Share::both(total, capacity);
    let samples = json!({
        "cpu": {"percent": percent(total.cpu.0, capacity.cpu.0), "text": cpu.text},
        "memory": {"percent": percent(total.memory.0, capacity.memory.0), "text": memory.text},
    });
    Ok(([("content-type", "application/json")], samples.to_string()).into_response())
}

fn machine(node @ Node { spec, status, .. }: &Node) -> Markup {
    let agent = status.agent.clone().unwrap_or_default();
    let room = node.allocatable();
    let plugins = status.storage.plugins.iter().map(|plugin| plugin.id.as_str());
    let facts = [
        ("Address", agent.address),
        ("System", format!("{} {}", agent.os, agent.architecture)),
        ("Agent", agent.version),
        ("Drivers", status.drivers.join(", ")),
        ("Isolation", agent.isolation),
        (
            "For allocations",
            format!("{} CPU · {}", cores(room.cpu), room.memory.approximate()),
        ),
        (
            "Taints",
            Vec::from_iter(spec.taints.iter().map(|taint| taint.key.as_str())).join(", "),
        ),
        ("CSI plugins", Vec::from_iter(plugins).join(", ")),
    ];
    let known = facts.iter().filter(|(_, value)| !value.trim().is_empty());
    card(
        "machine",
        "Machine",
        &html! {},
        &html! { dl.facts.padded { @for (name, value) in known { dt { (name) } dd { (value) } } } },
    )
}
