//! What needs an operator's attention.

use std::sync::Arc;

use maud::{Markup, html};
use orch_api::wire::ingress::{Overview, RouteStatus};
use orch_api::{IdentityProvider, Kind, Lease, Member, NodePhase, Time, WaitReason};
use orch_diagnosis::routes::remarks;
use orch_state::Filter;

use super::control_plane::{controllers_to_lead, is_led};
use crate::parts::icons::Icon;
use crate::parts::state::{State, Tone};
use crate::parts::text::{ago, counted, number, prose};
use crate::parts::widgets::card;
use crate::summaries::{JobSummary, NodeSummary, VolumeSummary};
use crate::{PageContext, paths};

/// Of each kind, so that a thousand silent nodes do not hide one failing controller.
const MOST_SHOWN: usize = 4;

struct Concern {
    state: State,
    subject: String,
    link: String,
    detail: Markup,
}

/// The concerns about one kind, the worst first.
struct Group {
    concerns: Vec<Concern>,
    /// The page that lists them all.
    list: &'static str,
    noun: &'static str,
}

impl Group {
    fn new(mut concerns: Vec<Concern>, list: &'static str, noun: &'static str) -> Self {
        concerns.sort_by_key(|concern| concern.state.tone);
        Self { concerns, list, noun }
    }
}

pub(super) fn section(
    context: &PageContext,
    jobs: &[Arc<JobSummary>],
    nodes: &[Arc<NodeSummary>],
    routes: &Overview,
) -> Markup {
    let routes = context.visible_routes(routes).unwrap_or_default();
    let volumes = context.summaries::<VolumeSummary>().unwrap_or_default();
    let groups = [
        Group::new(controllers(context), paths::CONTROL_PLANE, "member"),
        Group::new(identity_providers(context), paths::CONTROL_PLANE, "provider"),
        Group::new(
            nodes.iter().filter_map(|node| of_node(node)).collect(),
            paths::NODES,
            "node",
        ),
        Group::new(jobs.iter().filter_map(|job| of_job(job)).collect(), paths::JOBS, "job"),
        Group::new(
            routes.into_iter().filter_map(of_route).collect(),
            paths::ROUTES,
            "route",
        ),
        Group::new(
            volumes.iter().filter_map(|volume| of_volume(volume)).collect(),
            paths::VOLUMES,
            "volume",
        ),
    ];
    let total: usize = groups.iter().map(|group| group.concerns.len()).sum();
    if total == 0 {
        return html! { p.callout.good #all-well { (Icon::CHECK) strong { "Nothing needs attention." } } };
    }
    let content = html! {
        ul.concerns { @for Group { concerns, list, noun } in &groups {
            @for concern in concerns.iter().take(MOST_SHOWN) {
                li { span { (concern.state) } a.row href=(concern.link) { (concern.subject) } p { (concern.detail) } }
            }
            @if concerns.len() > MOST_SHOWN {
                li { span {} a href=(list) { (counted(concerns.len() - MOST_SHOWN, &format!("more {noun}"))) } }
            }
        } }
    };
    card(
        "attention",
        "Needs attention",
        &html! { span.count { (number(total)) } },
        &content,
    )
}

fn of_node(node: &NodeSummary) -> Option<Concern> {
    if let Some(problem) = &node.problem {
        let subject = node.key.name.to_string();
        let link = paths::node(&node.key.name);
        return Some(Concern {
            state: node.state.tone.says("Sick node"),
            subject,
            link,
            detail: html! { (problem) },
        });
    }
    let outcome = match node.phase {
        NodePhase::Down => "Its work was given up.",
        NodePhase::Disconnected => "The fault may be the control plane's, so its work is not replaced yet.",
        NodePhase::Pending | NodePhase::Ready => return None,
    };
    Some(Concern {
        state: node.state.tone.says("Silent node"),
        subject: node.key.name.to_string(),
        link: paths::node(&node.key.name),
        detail: html! { @if node.silent_since.is_some() { "It fell silent " (ago(node.silent_since)) ". " } (outcome) },
    })
}

fn of_job(job: &JobSummary) -> Option<Concern> {
    let wait = job.wait.as_ref()?;
    let state = match wait.reason {
        WaitReason::RolloutFailed => Tone::Bad.says("Stalled rollout"),
        WaitReason::Failed => Tone::Bad.says("Failed job"),
        WaitReason::Disconnected => Tone::Warn.says("Held replacement"),
        _ if job.is_stalled => Tone::Bad.says("Stalled job"),
        WaitReason::Blocked => Tone::Warn.says("No room"),
        WaitReason::Rescheduling => Tone::Warn.says("Failing job"),
        WaitReason::AwaitingPromotion => Tone::Warn.says("Awaits promotion"),
        WaitReason::Paused => Tone::Warn.says("Paused rollout"),
        _ => return None,
    };
    Some(Concern {
        state,
        subject: job.key.to_string(),
        link: paths::job(&job.key),
        detail: prose(&wait.message),
    })
}

fn of_route(status: &RouteStatus) -> Option<Concern> {
    let remark = remarks(status).next()?;
    let state = if status.problems.is_empty() {
        Tone::Warn.says("Route at risk")
    } else {
        Tone::Bad.says("Broken route")
    };
    Some(Concern {
        state,
        subject: status.route.to_string(),
        link: paths::job(&status.job),
        detail: html! { (remark) },
    })
}

fn of_volume(VolumeSummary { key, volume, state, .. }: &VolumeSummary) -> Option<Concern> {
    (state.tone <= Tone::Warn).then(|| Concern {
        state: state.tone.says("Waiting volume"),
        subject: key.to_string(),
        link: paths::filtered(paths::VOLUMES, &key.to_string()),
        detail: prose(&volume.status.message),
    })
}

fn identity_providers(context: &PageContext) -> Vec<Concern> {
    let concern = |provider: &IdentityProvider| {
        Some(Concern {
            state: Tone::Bad.says("Broken sign-on"),
            subject: provider.metadata.name.to_string(),
            link: paths::CONTROL_PLANE.into(),
            detail: html! { (provider.problem()?) },
        })
    };
    let providers = context.list(&Filter::all(Kind::IdentityProvider)).unwrap_or_default();
    providers.iter().filter_map(concern).collect()
}

fn controllers(context: &PageContext) -> Vec<Concern> {
    let now = Time::now();
    let mut concerns = Vec::new();
    let mut add = |state, subject: String, detail| {
        concerns.push(Concern {
            state,
            subject,
            link: paths::CONTROL_PLANE.into(),
            detail,
        });
    };
    if let Ok(leases) = context.list::<Lease>(&Filter::all(Kind::Lease)) {
        let has_leader = |name: &&str| {
            leases
                .iter()
                .any(|lease| lease.metadata.name == *name && is_led(lease, now))
        };
        let idle: Vec<_> = controllers_to_lead(context).filter(|name| !has_leader(name)).collect();
        if !idle.is_empty() {
            let detail = format!(
                "Nothing leads {}. Run `orch server` or `orch controller`.",
                idle.join(", ")
            );
            add(
                Tone::Bad.says("No leader"),
                counted(idle.len(), "controller"),
                prose(&detail),
            );
        }
    }
    for member in context.list::<Member>(&Filter::all(Kind::Member)).unwrap_or_default() {
        let spec = &member.spec;
        let tone = State::of_member(&member, now).tone;
        let subject = format!("{} on {}", spec.component, spec.host);
        match (tone, member.is_api_server()) {
            (Tone::Bad, true) => add(tone.says("Failing server"), subject, prose(&spec.failure)),
            (Tone::Bad, false) => add(tone.says("Failing controller"), subject, prose(&spec.failure)),
            (Tone::Warn, true) => add(
                tone.says("Silent server"),
                subject,
                html! { "Last heard " (ago(spec.renewed_at)) "." },
            ),
            _ => {}
        }
    }
    concerns
}
