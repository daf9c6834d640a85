//! Numbers, times and sentences, for people.

use maud::{Markup, html};
use orch_api::{Cpu, Time};
use orch_diagnosis::refusal;

/// Such as `10,000`.
pub(crate) fn number(count: impl ToString) -> String {
    let mut digits = count.to_string();
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    digits
}

/// Such as `1 node` or `2 nodes`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub(crate) fn cores(cpu: Cpu) -> String {
    if cpu.0 >= 100_000 {
        number(cpu.0 / 1000)
    } else {
        ((cpu.0 / 10) as f64 / 100.0).to_string()
    }
}

pub(crate) fn ago(then: Option<Time>) -> Markup {
    html! {
        @if let Some(then) = then {
            time datetime=(then) title=(then.whole_seconds()) { (orch_api::age(Some(then), Time::now())) " ago" }
        }
    }
}

/// Such as `in 5s`, or `now` once it is due.
pub(crate) fn until(then: Time) -> Markup {
    let now = Time::now();
    html! {
        time datetime=(then) title=(then.whole_seconds()) {
            @if then > now { "in " (orch_api::age(Some(now), then)) } @else { "now" }
        }
    }
}

/// The API's messages put commands in backticks, and a refusal may end with a manifest.
pub(crate) fn prose(message: &str) -> Markup {
    let (words, manifests) = refusal::split(message);
    html! {
        @for (index, part) in words.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
        @if !manifests.is_empty() { br; code.command { (manifests) } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_and_markup_stays_text() {
        assert_eq!(
            [0, 999, 1000, 100_000, 1_234_567].map(number),
            ["0", "999", "1,000", "100,000", "1,234,567"]
        );
        assert_eq!(
            [250, 2000, 320_000_000].map(|count| cores(Cpu(count))),
            ["0.25", "2", "320,000"]
        );
        assert_eq!(prose("<b> `<i>`").into_string(), "&lt;b&gt; <code>&lt;i&gt;</code>");
        assert_eq!(
            prose("no\n---\n`<\n...").into_string(),
            "no<br><code class=\"command\">---\n`&lt;\n</code>"
        );
    }
}
