//! `orchctl rollout history` and `undo`.

use orch_api::{Group, Job, JobSpec, JobVersion, Kind, ObjectKey, RolloutState, Time};
use serde_json::{Map, Value, json};

use super::{Named, command};
use crate::api::typed;
use crate::selection::Selection;
use crate::text::Columns;
use crate::{CliError, Out, edit};

/// Oldest first, each also as it was sent.
async fn versions(Named { api, job, .. }: &Named) -> Result<Vec<(JobVersion, Value)>, CliError> {
    let all = Selection::new(Kind::JobVersion, ObjectKey::new(&job.metadata.namespace, ""));
    let found = Selection { fields: format!("spec.job={}", job.metadata.name), ..all }.objects(api).await?;
    let decoded = found.into_iter().map(|sent| typed::<JobVersion>(&sent).map(|version| (version, sent)));
    let mut versions: Vec<_> = decoded.collect::<Result<_, _>>()?;
    versions.retain(|(version, _)| version.spec.job_uid == job.metadata.uid);
    versions.sort_by_key(|(version, _)| version.spec.version);
    Ok(versions)
}

pub(super) async fn list(named: &Named, out: Out<'_>) -> Result<(), CliError> {
    let (versions, now) = (versions(named).await?, Time::now());
    let mut rows = vec![["VERSION", "AGE", "STATE", "CHANGE"].map(String::from).to_vec()];
    let mut previous: Option<&JobVersion> = None;
    for (version, _) in &versions {
        let (number, age) = (version.spec.version, orch_api::age(version.metadata.creation_timestamp, now));
        let change = match previous.replace(version).filter(|previous| previous.spec.version + 1 == number) {
            Some(previous) => change(&previous.spec.template, &version.spec.template),
            None => if number == 1 { "created" } else { "-" }.into(),
        };
        rows.push(vec![number.to_string(), age, state(&named.job, number), change]);
    }
    Ok(Columns::default().write(out, "", &rows)?)
}

fn state(job: &Job, version: u64) -> String {
    let groups = || job.status.groups.iter();
    let mut rollouts = groups().filter_map(|group| group.rollout.as_ref()).filter(|one| one.version == version);
    let marks = [
        (job.metadata.generation == version, "current"),
        (groups().any(|group| group.good_version == Some(version)), "good"),
        (rollouts.any(|one| matches!(one.state, RolloutState::Failed | RolloutState::Reverted)), "failed"),
    ];
    let marks: Vec<_> = marks.into_iter().filter_map(|(holds, mark)| holds.then_some(mark)).collect();
    if marks.is_empty() { "-".into() } else { marks.join(",") }
}

fn change(old: &JobSpec, new: &JobSpec) -> String {
    let mut parts = Vec::new();
    if old.stopped != new.stopped {
        parts.push(if new.stopped { "stopped" } else { "started" }.to_string());
    }
    for group in &new.groups {
        let what = old.group(&group.name).map_or(vec!["added".into()], |old| group_change(old, group));
        parts.extend((!what.is_empty()).then(|| format!("{}: {}", group.name, what.join(", "))));
    }
    let removed = old.groups.iter().filter(|group| new.group(&group.name).is_none());
    parts.extend(removed.map(|group| format!("{}: removed", group.name)));
    if parts.is_empty() { "settings".into() } else { parts.join("; ") }
}

fn group_change(old: &Group, new: &Group) -> Vec<String> {
    let images = new.tasks.iter().map(|task| &task.image);
    let images = images.filter(|image| !image.is_empty() && old.tasks.iter().all(|task| task.image != **image));
    let mut parts: Vec<_> = images.map(|image| format!("image {image}")).collect();
    if parts.is_empty() && !old.runs_like(new) {
        parts.push("tasks changed".into());
    }
    parts.extend((old.count != new.count).then(|| format!("count {} to {}", old.count, new.count)));
    parts
}

pub(super) async fn undo(named: &Named, wanted: Option<u64>, out: Out<'_>) -> Result<(), CliError> {
    let (job, versions) = (&named.job, versions(named).await?);
    let number = wanted.or_else(|| way_back(job, versions.iter().map(|(version, _)| version).collect()));
    let Some((version, sent)) = versions.iter().find(|(version, _)| Some(version.spec.version) == number) else {
        let what = wanted.map_or("earlier version with other tasks".into(), |number| format!("version {number}"));
        return Err(named.refusal(&format!("has no {what}; see {}", command("rollout history", job))));
    };
    // Going back neither starts nor stops a job.
    let mut template = sent["spec"]["template"].clone();
    json_patch::merge(&mut template, &json!({"stopped": job.spec.stopped.then_some(true)}));
    let change = |live: &Value| {
        if live["spec"] == template {
            Ok(None)
        } else if live["metadata"]["generation"] != job.metadata.generation {
            Err(CliError::usage("someone changed it just now; look at its history again"))
        } else {
            Ok(Some(json!({"spec": replacing(&live["spec"], &template)})))
        }
    };
    let verb = format!("rolled back to version {}", version.spec.version);
    edit::each(&named.api, std::slice::from_ref(&named.selection), &verb, change, out).await
}

/// Versions that only scaled, stopped or started the job are passed over.
fn way_back(job: &Job, versions: Vec<&JobVersion>) -> Option<u64> {
    let runs_alike = |old: &JobSpec| {
        let is_kept = |group: &Group| old.group(&group.name).is_some_and(|old| old.runs_like(group));
        old.groups.len() == job.spec.groups.len() && job.spec.groups.iter().all(is_kept)
    };
    let others = versions.into_iter().filter(|version| !runs_alike(&version.spec.template));
    let others: Vec<_> = others.map(|version| version.spec.version).collect();
    let good = job.status.groups.iter().filter_map(|group| group.good_version).filter(|good| others.contains(good));
    good.min().or(others.last().copied())
}

/// The merge patch that leaves nothing of `live` but what is `wanted`.
fn replacing(live: &Value, wanted: &Value) -> Value {
    let (Some(old), Some(new)) = (live.as_object(), wanted.as_object()) else { return wanted.clone() };
    let fields = old.keys().chain(new.keys()).map(|name| (name.clone(), replacing(&live[name], &wanted[name])));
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
            let tasks = vec![Task { image: image.into(), ..Task::default() }];
            job.spec.groups = vec![Group { name: "web".into(), count, tasks, ..Group::default() }];
            JobVersion::of(&job)
        });
        for (good_version, expected) in [(Some(1), 1), (Some(4), 2), (None, 2)] {
            job.status.groups = vec![GroupStatus { good_version, ..GroupStatus::default() }];
            assert_eq!(way_back(&job, versions.iter().collect()), Some(expected), "{good_version:?}");
        }
        assert_eq!(way_back(&job, versions[2..].iter().collect()), None);
        assert_eq!(change(&versions[1].spec.template, &versions[3].spec.template), "web: image c, count 1 to 5");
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
