//! `orchctl rollout history` and `undo`.

use orch_api::{JobVersion, Kind, ObjectKey, Time};
use orch_apply::history;
use serde_json::Value;

use super::{Named, command};
use crate::api::typed;
use crate::selection::Selection;
use crate::text::Columns;
use crate::{CliError, Out, edit};

/// Oldest first, each also as it was sent.
async fn versions(Named { api, job, .. }: &Named) -> Result<Vec<(JobVersion, Value)>, CliError> {
    let all = Selection::new(Kind::JobVersion, ObjectKey::new(&job.metadata.namespace, ""));
    let found = Selection {
        fields: format!("spec.job={}", job.metadata.name),
        ..all
    }
    .objects(api)
    .await?;
    let decoded = found
        .into_iter()
        .map(|sent| typed::<JobVersion>(&sent).map(|version| (version, sent)));
    let mut versions: Vec<_> = decoded.collect::<Result<_, _>>()?;
    versions.retain(|(version, _)| version.spec.job_uid == job.metadata.uid);
    versions.sort_by_key(|(version, _)| version.spec.version);
    Ok(versions)
}

pub(super) async fn list(named: &Named, out: Out<'_>) -> Result<(), CliError> {
    let versions = versions(named).await?;
    let now = Time::now();
    let mut rows = vec![["VERSION", "AGE", "STATE", "CHANGE"].map(String::from).to_vec()];
    for (index, (version, _)) in versions.iter().enumerate() {
        let number = version.spec.version;
        let age = orch_api::age(version.metadata.creation_timestamp, now);
        let change = history::summary(versions[..index].last().map(|(previous, _)| previous), version);
        let marks = history::marks(&named.job, number);
        let state = if marks.is_empty() { "-".into() } else { marks.join(",") };
        rows.push(vec![number.to_string(), age, state, change.unwrap_or("-".into())]);
    }
    Ok(Columns::default().write(out, "", &rows)?)
}

pub(super) async fn undo(named: &Named, wanted: Option<u64>, out: Out<'_>) -> Result<(), CliError> {
    let job = &named.job;
    let versions = versions(named).await?;
    let number = wanted.or_else(|| history::undo_target(job, versions.iter().map(|(version, _)| version).collect()));
    let Some((version, sent)) = versions
        .iter()
        .find(|(version, _)| Some(version.spec.version) == number)
    else {
        let what = wanted.map_or(
            "earlier version with other tasks, checks or services".into(),
            |number| format!("version {number}"),
        );
        return Err(named.refusal(&format!("has no {what}; see {}", command("rollout history", job))));
    };
    let change = |live: &Value| match history::undo_patch(live, &sent["spec"]["template"]) {
        Some(_) if live["metadata"]["generation"] != job.metadata.generation => Err(CliError::usage(
            "someone changed it just now; look at its history again",
        )),
        patch => Ok(patch),
    };
    let counts = job.spec.groups.iter().filter_map(|now| {
        let then = version
            .spec
            .template
            .group(&now.name)
            .filter(|then| then.count != now.count)?;
        Some(format!(
            ", and scaled {} from {} to {}",
            now.name, now.count, then.count
        ))
    });
    let verb = format!(
        "rolled back to version {}{}",
        version.spec.version,
        String::from_iter(counts)
    );
    edit::each(&named.api, std::slice::from_ref(&named.selection), &verb, change, out).await
}
