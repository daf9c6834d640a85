//! Small pieces that several pages use.

use maud::{Markup, html};
use orch_api::{Labels, ObjectMeta, Resources};
use orch_apply::patch::LAST_APPLIED;

use super::icons::Icon;
use super::state::Tone;
use super::text::cores;

const MOST_DIFF_LINES: usize = 2000;

/// `beside` goes at the other end of the title's line.
pub(crate) fn card(id: &str, title: &str, beside: &Markup, content: &Markup) -> Markup {
    html! { section.card id=(id) { header { h2 { (title) } (beside) } (content) } }
}

pub(crate) fn empty(icon: Icon, title: &str, advice: &Markup) -> Markup {
    html! { div.empty { span.emblem { (icon) } h2 { (title) } (advice) } }
}

/// For a card that has nothing to show.
pub(crate) fn note(text: &str) -> Markup {
    html! { p.note { (text) } }
}

/// A heading that starts with `>` is over numbers.
pub(crate) fn table(headings: &[&str], rows: &Markup) -> Markup {
    html! {
        div.scroller {
            table {
                thead { tr { @for heading in headings {
                    th.numeric[heading.starts_with('>')] scope="col" { (heading.trim_start_matches('>')) }
                } } }
                tbody { (rows) }
            }
        }
    }
}

pub(crate) fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 {
        0.0
    } else {
        (part as f64 / whole as f64 * 1000.0).round() / 10.0
    }
}

/// Parts of a whole, side by side. It is SVG because the policy allows no inline style.
pub(crate) fn bar(parts: &[(&str, u64)], whole: u64) -> Markup {
    let starts = parts.iter().scan(0, |sum, (_, part)| {
        Some(std::mem::replace(sum, part.saturating_add(*sum)))
    });
    html! {
        svg.bar aria-hidden="true" {
            @for ((class, part), start) in parts.iter().zip(starts).filter(|((_, part), _)| *part > 0) {
                rect class=(class) x={ (percent(start, whole)) "%" } width={ (percent(*part, whole)) "%" }
                    height="100%" {}
            }
        }
    }
}

/// How much of one resource is allocated.
pub(crate) struct Share {
    pub(crate) name: &'static str,
    /// Such as `1.5 of 4 cores`.
    pub(crate) text: String,
    reserved: u64,
    of: u64,
}

impl Share {
    pub(crate) fn both(reserved: Resources, of: Resources) -> [Self; 2] {
        let cpu = format!("{} of {} cores", cores(reserved.cpu), cores(of.cpu));
        let memory = format!("{} of {}", reserved.memory.approximate(), of.memory.approximate());
        [
            Self {
                name: "CPU",
                text: cpu,
                reserved: reserved.cpu.0,
                of: of.cpu.0,
            },
            Self {
                name: "Memory",
                text: memory,
                reserved: reserved.memory.0,
                of: of.memory.0,
            },
        ]
    }

    pub(crate) fn percent(&self) -> String {
        format!("{:.0}%", percent(self.reserved, self.of))
    }

    pub(crate) fn bar(&self) -> Markup {
        bar(
            &[(
                if percent(self.reserved, self.of) >= 90.0 {
                    Tone::Warn.class()
                } else {
                    "accent"
                },
                self.reserved,
            )],
            self.of,
        )
    }

    pub(crate) fn gauge(&self) -> Markup {
        html! {
            span.gauge title={ (self.name) ": " (self.text) " allocated" } { (self.bar()) span { (self.percent()) } }
        }
    }
}

/// `link` says where a click on a label leads.
pub(crate) fn metadata(metadata: &ObjectMeta, link: impl Fn(&str) -> String) -> Markup {
    let annotations: Labels = metadata
        .annotations
        .iter()
        .filter(|(key, _)| *key != LAST_APPLIED)
        .collect();
    let content = html! {
        @if metadata.labels.is_empty() && annotations.is_empty() { (note("It has none.")) }
        @if !metadata.labels.is_empty() {
            div.chips.padded { @for (key, value) in metadata.labels.iter() {
                a.chip href=(link(&format!("{key}={value}"))) { span.muted { (key) "=" } (value) }
            } }
        }
        @if !annotations.is_empty() {
            dl.facts.padded.annotations { @for (key, value) in annotations.iter() { dt { (key) } dd { (value) } } }
        }
    };
    card("metadata", "Labels and annotations", &html! {}, &content)
}

/// Shows a unified diff without its two titles.
pub(crate) fn diff(unified: &str) -> Markup {
    let lines = || unified.lines().skip(2);
    html! {
        pre.diff tabindex="0" {
            @for line in lines().take(MOST_DIFF_LINES) {
                @match line.chars().next() {
                    Some('+') => ins { (line) },
                    Some('-') => del { (line) },
                    Some('@') => span.hunk { (line) },
                    _ => span { (line) },
                }
            }
            @if lines().count() > MOST_DIFF_LINES { span.hunk { "The rest is left out." } }
        }
    }
}
