//! The servers and controllers, the cluster's version, and its keys.

use std::collections::BTreeMap;

use maud::{Markup, html};
use orch_api::{Cluster, ControllerName, Keyring, Kind, Lease, Member, Reason, Status, Time};
use orch_state::Filter;

use crate::PageContext;
use crate::parts::frame::Page;
use crate::parts::state::{State, Tone};
use crate::parts::text::{ago, counted, number, prose};
use crate::parts::widgets::{card, note, table};
use crate::summaries::NodeSummary;

pub(crate) fn page(context: &PageContext) -> Result<Page, Status> {
    let members = context.list::<Member>(&Filter::all(Kind::Member))?;
    let content = html! {
        header.heading { h1 { "Control plane" } }
        (processes(&members))
        div.columns {
            @if let Ok(leases) = context.list(&Filter::all(Kind::Lease)) { (leaders(context, &leases, &members)) }
            div.stack { (versions(context, &members)) (keyring(context)) }
        }
    };
    Ok(Page::live("Control plane", content))
}

pub(super) fn is_led(Lease { spec, .. }: &Lease, now: Time) -> bool {
    !spec.holder.is_empty() && now.since(spec.renewed_at.unwrap_or_default()) <= Member::SILENT_AFTER
}

/// Without those that wait for the cluster's version.
pub(super) fn controllers_to_lead(context: &PageContext) -> impl Iterator<Item = &'static str> + use<> {
    let cluster = context.get::<Cluster>(&Cluster::key()).unwrap_or_default();
    let names = ControllerName::known_to(cluster.status.version.as_ref());
    names.into_iter().map(ControllerName::as_str)
}

/// One row for the members that share a process.
fn processes(members: &[Member]) -> Markup {
    let now = Time::now();
    let mut by_process = BTreeMap::<_, Vec<_>>::new();
    for member in members {
        let run = member.metadata.name.split_once('.').map_or("", |(_, run)| run);
        by_process.entry((&member.spec.host, run)).or_default().push(member);
    }
    let rows = html! {
        @for ((host, run), own) in &by_process {
            @let specs = Vec::from_iter(own.iter().map(|member| &member.spec));
            @let controllers = Vec::from_iter(specs.iter().filter(|spec| spec.component != Member::API_SERVER));
            tr id={ "process-" (run) } {
                td { strong { (host) } p.detail { "pid " (specs[0].pid) } }
                td { @if let Some(state) = own.iter().map(|member| State::of_member(member, now)).min() { (state) } }
                td.wide {
                    @if let Some(server) = specs.iter().find(|spec| spec.component == Member::API_SERVER) {
                        p { "API server at " span.name { (server.url) } }
                    }
                    @if let [only] = controllers[..] { p { "The controller " (only.component) } }
                    @else if !controllers.is_empty() {
                        p.detail {
                            (counted(controllers.len(), "controller")) ", of which it leads "
                            (controllers.iter().filter(|spec| spec.leader).count())
                        }
                    }
                    @for spec in specs.iter().filter(|spec| !spec.failure.is_empty()) {
                        p.detail { (spec.component) ": " (prose(&spec.failure)) }
                    }
                }
                td { (specs[0].version) }
                td.numeric.muted { (ago(specs.iter().filter_map(|spec| spec.renewed_at).max())) }
            }
        }
    };
    let count = html! { span.count { (number(by_process.len())) } };
    card(
        "members",
        "Members",
        &count,
        &table(&["Host", "State", "Runs", "Version", ">Last heard"], &rows),
    )
}

fn leaders(context: &PageContext, leases: &[Lease], members: &[Member]) -> Markup {
    let now = Time::now();
    let rows = html! {
        @for name in controllers_to_lead(context) {
            @let lease = leases.iter().find(|lease| lease.metadata.name == name);
            @let holder = lease.filter(|lease| is_led(lease, now)).map(|lease| &lease.spec.holder);
            @let leader = members.iter().find(|member| Some(&member.metadata.name) == holder);
            @let running = members.iter().filter(|member| member.spec.component == name);
            @let running = running.filter(|member| State::of_member(member, now).tone == Tone::Good);
            tr {
                td { (name) }
                td { (match leader {
                    _ if holder.is_none() => Tone::Bad.says("No leader"),
                    Some(leader) if !leader.spec.failure.is_empty() => Tone::Bad.says("Failing"),
                    _ => Tone::Good.says("Running"),
                }) }
                td { @if let Some(leader) = leader { (leader.spec.host) " " span.muted { (leader.spec.pid) } } }
                td.numeric { (lease.map_or(0, |lease| lease.spec.term)) }
                td.numeric { (running.filter(|member| Some(&member.metadata.name) != holder).count()) }
            }
        }
    };
    card(
        "leaders",
        "Leaders",
        &html! {},
        &table(&["Controller", "State", "Leader", ">Term", ">Standbys"], &rows),
    )
}

fn versions(context: &PageContext, members: &[Member]) -> Markup {
    let servers = members
        .iter()
        .filter(|member| member.is_api_server())
        .map(|member| member.spec.version.to_string());
    let content = html! {
        dl.facts.padded {
            @if let Ok(Cluster { metadata, spec, status, .. }) = context.get(&Cluster::key()) {
                dt { "Cluster" }
                dd {
                    (status.version.map_or("none yet".into(), |version| version.to_string()))
                    @if spec.hold { " " (Tone::Warn.says("Held")) }
                }
                dt { "Cluster id" } dd { span.name { (metadata.uid) } }
                @if let Some(restore) = status.restore { dt { "Restored" } dd { (ago(Some(restore.at))) } }
            }
            dt { "API servers" } dd { (spread(servers)) }
            @if let Ok(nodes) = context.summaries::<NodeSummary>() {
                dt { "Agents" } dd { (spread(nodes.iter().map(|node| node.version.clone()))) }
            }
        }
    };
    card("versions", "Versions", &html! {}, &content)
}

/// How many run each version.
fn spread(versions: impl Iterator<Item = String>) -> Markup {
    let mut counts = BTreeMap::<_, usize>::new();
    for version in versions.filter(|version| !version.is_empty()) {
        *counts.entry(version).or_default() += 1;
    }
    html! {
        @if counts.is_empty() { span.muted { "none" } }
        div.chips { @for (version, count) in counts { span.chip { (version) " " span.muted { "×" (number(count)) } } } }
    }
}

fn keyring(context: &PageContext) -> Markup {
    let content = match context.get::<Keyring>(&Keyring::key()) {
        Ok(Keyring { status, .. }) if !status.keys.is_empty() => table(
            &["Key", "State", "Wrapped by", ">Created"],
            &html! {
                @for key in status.keys.iter().rev() {
                    tr {
                        td { (key.id) }
                        td {
                            @if key.id == status.active_key { (Tone::Good.says("Active")) }
                            @else {
                                (Tone::Busy.says("Retiring")) " " (counted(key.remaining as usize, "secret")) " left"
                            }
                        }
                        td { span.name { (status.wrapping_key) } }
                        td.numeric.muted { (ago(Some(key.created_at))) }
                    }
                }
            },
        ),
        Err(status) if status.reason == Reason::Forbidden => note("Your roles do not let you see the keyring."),
        _ => note("There is no key yet. The keyring controller makes one."),
    };
    card("keyring", "Keyring", &html! {}, &content)
}
