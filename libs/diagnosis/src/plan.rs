//! What came of a dry run, in words.

use orch_api::wire::{GroupPlan, JobPlan};
use orch_api::{Job, Reason, Status};
use orch_manifest_parser::{Manifest, Problem};

const MOST_VICTIMS_NAMED: usize = 10;

/// The server's refusal of an object, at the lines of its file. `reference` names the object.
pub fn problems_of(manifest: &Manifest, reference: &str, refusal: &Status) -> Vec<Problem> {
    let causes = refusal.details.as_ref().map_or(&[][..], |details| &details.causes);
    let info = manifest.object.kind().info();
    if refusal.reason == Reason::NotFound && refusal.details.is_none() {
        vec![manifest.problem(
            "kind",
            format!("{refusal}; a {} needs servers of {} or later", info.name, info.since),
        )]
    } else if refusal.reason == Reason::NotFound && !manifest.object.metadata().namespace.is_empty() {
        vec![manifest.problem(
            "metadata.namespace",
            format!("{refusal}; create it by applying a Namespace of that name"),
        )]
    } else if causes.is_empty() {
        vec![manifest.problem("", format!("{reference}: {refusal}"))]
    } else {
        causes
            .iter()
            .map(|cause| manifest.problem(&cause.field, &cause.message))
            .collect()
    }
}

pub fn fits(plan: &JobPlan) -> bool {
    plan.groups.iter().all(|group| group.why.is_empty())
}

/// `job` is as it would be after the write. A line that is indented belongs to the one before.
pub fn describe(job: &Job, plan: &JobPlan) -> Vec<String> {
    let mut lines = Vec::new();
    if job.spec.periodic.is_some() && !job.spec.stopped {
        lines.push("If it launched now:".into());
    }
    for group in &plan.groups {
        lines.push(format!("group {}: {}", group.name, counts(group)));
        if !group.why.is_empty() {
            lines.push(format!("  {}", group.why));
        }
    }
    let mut victims: Vec<_> = plan
        .preempt
        .iter()
        .take(MOST_VICTIMS_NAMED)
        .map(ToString::to_string)
        .collect();
    let unnamed = [
        (plan.preempt.len() - victims.len(), "more"),
        (plan.preempt_elsewhere, "in other namespaces"),
    ];
    victims.extend(
        unnamed
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, which)| format!("{count} {which}")),
    );
    if !victims.is_empty() {
        lines.push(format!("It would preempt allocations: {}", victims.join(", ")));
    }
    if job.status.controls.paused {
        lines.push("Its updates are paused, so nothing restarts until `orchctl rollout resume`.".into());
    }
    lines
}

fn counts(group: &GroupPlan) -> String {
    let counts = [
        (group.start, "start"),
        (group.stop, "stop"),
        (group.restart, "restart"),
        (group.in_place, "run on"),
        (group.unplaced, "not fit"),
    ];
    let parts = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, verb)| format!("{count} would {verb}"));
    let parts: Vec<_> = parts.collect();
    if parts.is_empty() {
        "nothing would start or stop".into()
    } else {
        parts.join(", ")
    }
}
