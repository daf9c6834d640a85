//! A job's versions: what each changed, and how to go back to one.

use orch_api::{Group, Job, JobSpec, JobVersion, RolloutState};
use serde_json::{Map, Value, json};

/// What a version changed. None if the one just before it is no longer kept.
pub fn summary(previous: Option<&JobVersion>, version: &JobVersion) -> Option<String> {
    match previous.filter(|previous| previous.spec.version + 1 == version.spec.version) {
        Some(previous) => Some(change(&previous.spec.template, &version.spec.template)),
        None => (version.spec.version == 1).then(|| "created".into()),
    }
}

/// Which of `current`, `good` and `failed` a version is.
pub fn marks(job: &Job, version: u64) -> Vec<&'static str> {
    let groups = || job.status.groups.iter();
    let mut rollouts = groups()
        .filter_map(|group| group.rollout.as_ref())
        .filter(|one| one.version == version);
    let marks = [
        (job.metadata.generation == version, "current"),
        (groups().any(|group| group.good_version == Some(version)), "good"),
        (
            rollouts.any(|one| matches!(one.state, RolloutState::Failed | RolloutState::Reverted)),
            "failed",
        ),
    ];
    marks
        .into_iter()
        .filter_map(|(applies, mark)| applies.then_some(mark))
        .collect()
}

fn change(old: &JobSpec, new: &JobSpec) -> String {
    let mut parts = Vec::new();
    if old.stopped != new.stopped {
        parts.push(if new.stopped { "stopped" } else { "started" }.to_string());
    }
    for group in &new.groups {
        let what = old
            .group(&group.name)
            .map_or(vec!["added".into()], |old| group_change(old, group));
        if !what.is_empty() {
            parts.push(format!("{}: {}", group.name, what.join(", ")));
        }
    }
    let removed = old.groups.iter().filter(|group| new.group(&group.name).is_none());
    parts.extend(removed.map(|group| format!("{}: removed", group.name)));
    if parts.is_empty() {
        "settings".into()
    } else {
        parts.join("; ")
    }
}

fn group_change(old: &Group, new: &Group) -> Vec<String> {
    let images = new.tasks.iter().map(|task| &task.image);
    let images = images.filter(|image| !image.is_empty() && old.tasks.iter().all(|task| task.image != **image));
    let mut parts: Vec<_> = images.map(|image| format!("image {image}")).collect();
    if parts.is_empty() && !old.runs_like(new) {
        parts.push("tasks changed".into());
    }
    if old.checks != new.checks {
        parts.push("checks changed".into());
    }
    if old.services != new.services {
        parts.push("services changed".into());
    }
    if old.count != new.count {
        parts.push(format!("count {} to {}", old.count, new.count));
    }
    parts
}

/// The merge patch that gives the job `live` an earlier version's template. None if it has that already.
pub fn undo_patch(live: &Value, template: &Value) -> Option<Value> {
    // Going back neither starts nor stops a job.
    let mut template = template.clone();
    json_patch::merge(&mut template, &json!({"stopped": live["spec"]["stopped"]}));
    let generation = live["metadata"]["generation"].as_u64().unwrap_or_default() + 1;
    let metadata = json!({"annotations": {Job::UNDO_ANNOTATION: generation.to_string()}});
    (live["spec"] != template).then(|| json!({"metadata": metadata, "spec": replacing(&live["spec"], &template)}))
}

/// Versions that only scaled, stopped or started the job are passed over.
pub fn undo_target(job: &Job, versions: Vec<&JobVersion>) -> Option<u64> {
    let runs_alike = |old: &JobSpec| {
        let is_kept = |group: &Group| old.group(&group.name).is_some_and(|old| old.serves_like(group));
        old.groups.len() == job.spec.groups.len() && job.spec.groups.iter().all(is_kept)
    };
    let others = versions
        .into_iter()
        .filter(|version| !runs_alike(&version.spec.template));
    let others: Vec<_> = others.map(|version| version.spec.version).collect();
    let good = job
        .status
        .groups
        .iter()
        .filter_map(|group| group.good_version)
        .filter(|good| others.contains(good));
    good.min().or(others.last().copied())
}

/// The merge patch that leaves nothing of `live` but what is `wanted`.
fn replacing(live: &Value, wanted: &Value) -> Value {
    let (Some(old), Some(new)) = (live.as_object(), wanted.as_object()) else {
        return wanted.clone();
    };
    let fields = old
        .keys()
        .chain(new.keys())
        .map(|name| (name.clone(), replacing(&live[name], &wanted[name])));
    Value::Object(Map::from_iter(fields))
}

#[cfg(test)]
mod tests {
    use orch_api::{GroupStatus, Task};

    use super::*;

    #[test]
    fn undo_goes_to_the_good_version_or_else_the_last_with_other_tasks() {
        let mut job = Job::default();
        let versions = [("a", 1), ("b", 1), ("c", 1), ("c", 5)].map(|(image, count)| {
            job.metadata.generation += 1;
            let tasks = vec![Task {
                image: image.into(),
                ..Task::default()
            }];
            job.spec.groups = vec![Group {
                name: "web".into(),
                count,
                tasks,
                ..Group::default()
            }];
            JobVersion::of(&job)
        });
        for (good_version, expected) in [(Some(1), 1), (Some(4), 2), (None, 2)] {
            job.status.groups = vec![GroupStatus {
                good_version,
                ..GroupStatus::default()
            }];
            assert_eq!(
                undo_target(&job, versions.iter().collect()),
                Some(expected),
                "{good_version:?}"
            );
        }
        assert_eq!(undo_target(&job, versions[2..].iter().collect()), None);
        assert_eq!(
            change(&versions[1].spec.template, &versions[3].spec.template),
            "web: image c, count 1 to 5"
        );
    }

    #[test]
    fn a_replacing_patch_removes_what_the_old_version_lacks() {
        let mut live = json!({"priority": 70, "periodic": {"schedules": ["a"], "timeZone": "CET"}});
        let wanted = json!({"periodic": {"schedules": ["b"]}, "groups": []});
        let patch = replacing(&live, &wanted);
        json_patch::merge(&mut live, &patch);
        assert_eq!(live, wanted);
    }
}
