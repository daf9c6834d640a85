//! The latest events about an object.

use std::cmp::Reverse;

use maud::{Markup, html};
use orch_api::{Event, EventType};
use orch_state::{Entry, Filter};

use super::text::{ago, prose};
use super::widgets::{card, note};
use crate::PageContext;

const MOST_SHOWN: usize = 12;

/// `subject` is the name of the page's own object, which goes without saying.
pub(crate) fn events(
    context: &PageContext,
    filter: &Filter,
    subject: &str,
    concerns: impl Fn(&Entry) -> bool,
) -> Markup {
    let Ok(mut entries) = context.select(filter) else {
        return html! {};
    };
    entries.retain(|entry| concerns(entry));
    entries.sort_by_key(|entry| Reverse(entry.version));
    let latest = entries
        .iter()
        .take(MOST_SHOWN)
        .filter_map(|entry| entry.decoded::<Event>());
    let content = html! {
        @if entries.is_empty() { (note("Nothing has happened in the last hour.")) } @else {
            ol.events { @for event in latest {
                li class=(if event.r#type == EventType::Warning { "warn" } else { "idle" }) {
                    div {
                        strong { (event.reason) }
                        @if event.involved_object.name != subject { " " span.muted { (event.involved_object.name) } }
                        @if event.count > 1 { " " span.muted { "×" (event.count) } }
                        p { (prose(&event.message)) }
                    }
                    (ago(event.last_timestamp.or(event.metadata.creation_timestamp)))
                }
            } }
        }
    };
    card("events", "Events", &html! {}, &content)
}
