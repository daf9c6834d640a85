//! Routes, with their traffic and certificates: all of them, or one job's.

use maud::{Markup, html};
use orch_api::wire::ingress::{Overview, Proxy, RouteStatus};
use orch_api::{Cluster, Kind, Status, Time, Tls, Verb};
use orch_diagnosis::routes::{PARTIAL, RouteState, expiry, remarks};

use crate::parts::frame::Page;
use crate::parts::icons::Icon;
use crate::parts::listing::{Listing, filter_box};
use crate::parts::state::{State, Tone};
use crate::parts::text::{counted, number, prose};
use crate::parts::widgets::{card, empty, note, percent, table};
use crate::{PageContext, paths};

const PAGE_SIZE: usize = 50;

struct Row<'a> {
    status: &'a RouteStatus,
    state: State,
    words: String,
}

pub(crate) fn page(context: &PageContext, overview: &Overview) -> Result<Page, Status> {
    let rows = rows(context.visible_routes(overview)?, overview);
    let total = rows.len();
    let listing = Listing::filtered(context, rows, PAGE_SIZE, |row| &row.words);
    let sees_proxies = context.may(Verb::Get, Kind::Cluster, "proxies", &Cluster::key());
    let content = html! {
        header.heading { h1 { "Routes" } }
        @if total == 0 {
            section.card { (empty(Icon::ROUTES, "No routes yet", &html! {
                p { (prose("A service gets a public address with `routes: [{host: shop.example, tls: auto}]`.")) }
            })) }
        } @else {
            @if overview.is_partial { p.callout.warn #partial { (Icon::ALERT) (PARTIAL) } }
            (card("routes", &counted(total, "route"), &filter_box(context), &listing.around(&list(&listing.shown))))
            @if sees_proxies { (proxies(&overview.proxies)) }
        }
    };
    Ok(Page::live("Routes", content))
}

/// `overview` is about one job.
pub(super) fn section(overview: &Overview) -> Markup {
    let mut rows = rows(&overview.routes, overview);
    let total = rows.len();
    rows.truncate(PAGE_SIZE);
    html! {
        @if let Some(first) = rows.first() {
            @let all = paths::filtered(paths::ROUTES, &first.status.job.to_string());
            (card("routes", "Routes", &html! { span.count { (number(total)) } }, &html! {
                (list(&rows))
                @if total > rows.len() { p.note { a href=(all) { (counted(total - rows.len(), "more route")) } } }
            }))
        }
    }
}

/// Those in trouble come first.
fn rows<'a>(routes: impl IntoIterator<Item = &'a RouteStatus>, overview: &Overview) -> Vec<Row<'a>> {
    let mut rows = Vec::from_iter(routes.into_iter().map(|status| {
        let state = State::of_route(RouteState::of(status, overview));
        let words = format!("{} {} {} {}", status.route, status.job, status.service, state.word).to_lowercase();
        Row { status, state, words }
    }));
    rows.sort_by_key(|row| row.state.tone.min(Tone::Busy));
    rows
}

fn list(rows: &[Row]) -> Markup {
    let headings = [
        "Route",
        "Job",
        "State",
        ">Instances",
        ">Requests/min",
        ">Errors",
        ">Certificate",
    ];
    table(&headings, &html! { @for one in rows { (row(one)) } })
}

fn row(Row { status, state, .. }: &Row) -> Markup {
    let RouteStatus {
        job, route, traffic, ..
    } = status;
    let now = Time::now();
    html! {
        tr id={ "route-" (job) "-" (route) } {
            td.wide {
                strong.row tabindex="-1" { (route) }
                @for remark in remarks(status) { p.detail { (remark) } }
            }
            td { a href=(paths::job(job)) { (job) } }
            td { (state) }
            td.numeric { (number(status.instances)) }
            td.numeric { (number(traffic.requests)) }
            td.numeric {
                (number(traffic.errors))
                @if traffic.errors > 0 { " " span.muted { "(" (percent(traffic.errors, traffic.requests)) "%)" } }
            }
            td.numeric {
                @match status.expires_at {
                    Some(at) => time datetime=(at) title=(at.whole_seconds()) {
                        @if at > now { "expires " } @else { "expired " } (expiry(at, now))
                    },
                    None if route.tls == Tls::None => span.muted { "–" },
                    None => span.muted { "none known" },
                }
            }
        }
    }
}

fn proxies(proxies: &[Proxy]) -> Markup {
    let rows = html! { @for proxy in proxies.iter().take(PAGE_SIZE) {
        tr {
            td { span.name { (proxy.name) } }
            td { @if let Some(node) = &proxy.node { a href=(paths::node(&node.0)) { (node.0) } } }
            td { @if let Some(address) = proxy.http { (address) } }
            td { @if let Some(address) = proxy.https { (address) } }
            td { (Vec::from_iter(proxy.tcp.iter().map(ToString::to_string)).join(", ")) }
            td.numeric { (proxy.version) }
        }
    } };
    let content = if proxies.is_empty() {
        note("None answers.")
    } else {
        table(&["Proxy", "Node", "HTTP", "HTTPS", "TCP", ">Version"], &rows)
    };
    card(
        "proxies",
        "Proxies",
        &html! { span.count { (number(proxies.len())) } },
        &content,
    )
}
