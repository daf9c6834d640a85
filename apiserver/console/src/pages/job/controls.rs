//! The buttons at the top of a job's page. Each is there only if it would do something, and the user may.

use maud::{Markup, html};
use orch_api::{Job, JobVersion, Kind, RolloutState, Verb};
use orch_apply::history;
use orch_diagnosis::controls;

use crate::parts::forms::{Forms, Question, hidden};
use crate::{Fields, paths};

pub(super) fn buttons(forms: &Forms, job: &Job, versions: &[JobVersion]) -> Markup {
    let key = job.metadata.key();
    let may_change = forms.context.may(Verb::Patch, Kind::Job, "", &key);
    let may_steer = forms.context.may(Verb::Create, Kind::Job, "controls", &key);
    let mut rollouts = job.status.groups.iter().filter_map(|group| group.rollout.as_ref());
    let is_rolling = rollouts.any(|rollout| rollout.state == RolloutState::Progressing);
    let version = controls::promotable(job)
        .filter(|it| *it > job.status.controls.promoted)
        .unwrap_or_default();
    let inputs = controls::promotable_inputs(job).filter(|it| *it > job.status.controls.promoted_inputs);
    let stop = Question {
        id: "stop",
        action: "stop",
        label: "Stop",
        title: &format!("Stop {}?", key.name),
        is_dangerous: true,
    };
    html! {
        div.actions {
            @if may_steer {
                @if version > 0 || inputs.is_some() {
                    (forms.form(&format!("promote-{version}{}", inputs.map(|it| format!("-{it}")).unwrap_or_default()), "promote", &html! {
                        (hidden("version", version))
                        @if let Some(change) = inputs { (hidden("inputs", change)) }
                        button.button.primary {
                            @if version > 0 { "Promote version " (version) } @else { "Promote the changed inputs" }
                        }
                    }))
                }
                @if job.status.controls.paused { (forms.button("resume", "Resume")) }
                @else if is_rolling && !job.spec.stopped { (forms.button("pause", "Pause")) }
            }
            @if may_change {
                @if let Some(version) = history::undo_target(job, versions.iter().collect()) {
                    (undo(forms, job, version, "Undo"))
                }
                a.button #edit href=(Fields::default().with("job", &key.to_string()).at(paths::SUBMIT)) { "Edit" }
                @if job.spec.stopped { (forms.button("start", "Start")) } @else {
                    (forms.ask(&stop, &html! {
                        p { "All that it runs is stopped. The job is kept, and can be started again." }
                    }))
                }
            }
        }
    }
}

pub(super) fn undo(forms: &Forms, job: &Job, version: u64, label: &str) -> Markup {
    let generation = job.metadata.generation;
    let id = format!("{}-{generation}-{version}", label.to_lowercase().replace(' ', "-"));
    let title = format!("Go back to version {version}?");
    forms.ask(
        &Question {
            id: &id,
            action: "undo",
            label,
            title: &title,
            is_dangerous: false,
        },
        &html! {
            (hidden("version", version))
            (hidden("generation", generation))
            p { "Its tasks and counts are applied again, as version " (generation + 1) "." }
        },
    )
}
