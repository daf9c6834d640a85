//! The parts that descriptions of several kinds share.

use std::cmp::Reverse;

use orch_api::{Allocation, Conditions, Phase, Task};
use orch_apply::patch;
use serde_json::Value;

use super::page::Page;
use crate::api::{key_of, typed};
use crate::text;

/// A job may have a hundred thousand. Those in trouble come first, and `get` lists the rest.
const MOST_ALLOCATIONS: usize = 50;

pub(super) fn metadata(page: &mut Page, kind: &str, object: &Value) {
    let mut object = serde_json::json!({"metadata": object["metadata"]});
    patch::remove_record(&mut object);
    let key = key_of(&object);
    let metadata = &object["metadata"];
    page.field("Name", key.name);
    page.field("Namespace", key.namespace);
    page.field("Kind", kind);
    for (label, field) in [("Labels", "labels"), ("Annotations", "annotations")] {
        let entries = metadata[field].as_object().into_iter().flatten();
        page.fields(
            label,
            entries.map(|(key, value)| format!("{key}={}", text::of_value(value))),
        );
    }
    page.field("Created", page.moment(typed(&metadata["creationTimestamp"]).ok()));
    page.field(
        "Being deleted since",
        page.moment(typed(&metadata["deletionTimestamp"]).ok()),
    );
}

pub(super) fn general(page: &mut Page, object: &Value) {
    let fields = object.as_object().into_iter().flatten();
    for (name, value) in fields.filter(|(name, _)| !matches!(name.as_str(), "apiVersion" | "kind" | "metadata")) {
        let mut title = name.clone();
        if let Some(first) = title.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        if value.is_object() || value.is_array() {
            page.section(
                &title,
                orch_yaml::to_yaml(value)
                    .lines()
                    .map(|line| vec![line.into()])
                    .collect(),
            );
        } else {
            page.field(&title, text::of_value(value));
        }
    }
}

pub(super) fn conditions(page: &mut Page, conditions: &Conditions) {
    let rows = conditions.0.iter().map(|condition| {
        let name = crate::text::of_value(&serde_json::json!(condition.r#type));
        let status = format!("{:?}", condition.status);
        let age = page.age(Some(condition.last_transition_time));
        [name, status, condition.reason.clone(), age, condition.message.clone()]
    });
    page.table(
        "Conditions",
        ["TYPE", "STATUS", "REASON", "AGE", "MESSAGE"],
        rows.collect(),
    );
}

/// The allocations to show, and a title that says if there are more.
pub(super) fn most_telling(allocations: &[Allocation]) -> (String, Vec<&Allocation>) {
    let mut shown: Vec<_> = allocations.iter().collect();
    shown.sort_by_key(|Allocation { spec, status, .. }| {
        let rank = match status.phase {
            Phase::Failed | Phase::Lost | Phase::Unknown | Phase::Pending => 0,
            Phase::Running => 1,
            Phase::Succeeded | Phase::Stopped => 2,
        };
        (
            spec.desired != orch_api::Desired::Run,
            rank,
            &spec.job,
            &spec.group,
            spec.index,
            Reverse(spec.sequence),
        )
    });
    if shown.len() <= MOST_ALLOCATIONS {
        return ("Allocations".into(), shown);
    }
    shown.truncate(MOST_ALLOCATIONS);
    (
        format!(
            "Allocations ({MOST_ALLOCATIONS} of {}; `orchctl get allocations` lists all)",
            allocations.len()
        ),
        shown,
    )
}

/// On one line, cut after `longest` characters.
pub(super) fn command(task: &Task, longest: usize) -> String {
    let words: Vec<_> = task
        .command
        .iter()
        .chain(&task.args)
        .flat_map(|word| word.split_whitespace())
        .collect();
    let line = words.join(" ");
    line.char_indices()
        .nth(longest)
        .map_or_else(|| line.clone(), |(end, _)| format!("{}...", &line[..end]))
}
