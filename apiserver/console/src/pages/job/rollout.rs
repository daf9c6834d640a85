//! How far each of a job's groups has come.

use maud::{Markup, html};
use orch_api::{Group, Job, JobSpec, Kind, Verb};
use orch_diagnosis::job_state;

use crate::parts::forms::{Forms, hidden};
use crate::parts::text::{cores, number};
use crate::parts::widgets::{bar, card};

pub(super) fn section(forms: &Forms, job: &Job) -> Markup {
    let may = |part| forms.context.may(Verb::Patch, Kind::Job, part, &job.metadata.key());
    let can_scale = !job.spec.r#type.is_per_node() && (may("scale") || may(""));
    let groups = html! {
        ul.groups { @for group in &job.spec.groups {
            li id={ "group-" (group.name) } {
                div {
                    strong { (group.name) }
                    p.detail { (tasks(group)) }
                }
                div { (progress(job, group)) }
                @if can_scale {
                    (forms.form(&format!("scale-{}-{}", group.name, group.count), "scale", &html! {
                        (hidden("group", &group.name))
                        input type="number" name="count" value=(group.count) min="0" max=(JobSpec::MAX_COUNT) required
                            aria-label={ "Instances of " (group.name) };
                        button.button { "Scale" }
                    }))
                }
            }
        } }
    };
    card("rollout", "Rollout", &html! {}, &groups)
}

fn tasks(group: &Group) -> String {
    let names = group.tasks.iter().map(|task| {
        if task.driver().runs_images() {
            &task.image
        } else {
            task.name.as_str()
        }
    });
    let names = Vec::from_iter(names).join(", ");
    let each = group.resources();
    format!("{names} · {} CPU · {}", cores(each.cpu), each.memory.approximate())
}

fn progress(job: &Job, group: &Group) -> Markup {
    let Some(status) = job.status.group(&group.name) else {
        return html! { (bar(&[], 0)) p.legend { "Nothing runs" } };
    };
    // The status counts healthy and updated instances apart, so this takes the old ones to be the healthy ones.
    let old = status.placed.saturating_sub(status.updated);
    let fresh = status.healthy.saturating_sub(old).min(status.updated);
    let parts = match status.rollout {
        Some(_) => [
            ("good", fresh, if old == 0 { "healthy" } else { "new and healthy" }),
            ("busy", status.updated - fresh, "not healthy yet"),
        ],
        None => [("good", 0, ""), ("busy", status.updated, "placed")],
    };
    let parts = [
        &parts[..],
        &[
            ("idle", old, "on an earlier version"),
            ("warn", status.unplaced, "without room"),
        ],
    ]
    .concat();
    let whole = parts.iter().map(|part| part.1).sum::<u32>().max(status.desired);
    html! {
        div role="img" aria-label=(job_state::progress(job, status)) {
            (bar(&Vec::from_iter(parts.iter().map(|part| (part.0, part.1.into()))), whole.into()))
        }
        p.legend {
            @if parts.iter().all(|part| part.1 == 0) { "Nothing runs" }
            @for (class, count, word) in parts.iter().filter(|part| part.1 > 0) {
                span class=(class) { (number(count)) " " (word) }
            }
        }
    }
}
