//! Shows jobs' progress until they have settled, for `rollout status` and `apply --wait`.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::{Allocation, Job, Kind, ObjectKey, Span, TaskState, TaskStatus, Uid, WaitReason};
use orch_client::{ClientError, Request};
use orch_diagnosis::job_state::{self, JobState};
use tokio::time::{Instant, timeout, timeout_at};

use super::{command, inputs};
use crate::api::{Api, typed};
use crate::selection::{Form, Selection};
use crate::text::{self, Progress};
use crate::watch::Watch;
use crate::{CliError, Out, kinds};

/// Longer than the default `progressDeadline`, so that a rollout gets to say why it failed.
pub(crate) const DEFAULT_TIMEOUT: Span = Span::seconds(900);
const LOG_LINES: usize = 10;
const LOG_PATIENCE: Duration = Duration::from_secs(5);
const MOST_TASKS_SHOWN: usize = 3;

#[derive(Default)]
struct Followed {
    uid: Option<Uid>,
    /// What was last printed of it.
    lines: Vec<String>,
}

/// Fails as soon as one job of a namespace is stuck, since others there may be waiting for it.
pub(crate) async fn until_settled(api: &Api, jobs: &[ObjectKey], time: Span, out: Out<'_>) -> Result<(), CliError> {
    let deadline = Instant::now() + time.0;
    let mut progress = Progress::new(out);
    let mut namespaces = BTreeMap::<_, BTreeMap<_, _>>::new();
    for key in jobs {
        namespaces
            .entry(&key.namespace)
            .or_default()
            .insert(key.clone(), Followed::default());
    }
    for (namespace, pending) in namespaces {
        let only = if pending.len() == 1 {
            pending.keys().next().cloned()
        } else {
            None
        };
        let selection = Selection::new(Kind::Job, only.unwrap_or_else(|| ObjectKey::new(namespace, "")));
        let watch = Watch::start(api, &selection, Form::Objects).await?;
        follow(api, watch, pending, deadline, &mut progress).await?;
    }
    Ok(progress.finish()?)
}

async fn follow(
    api: &Api,
    mut watch: Watch,
    mut pending: BTreeMap<ObjectKey, Followed>,
    deadline: Instant,
    progress: &mut Progress<'_>,
) -> Result<(), CliError> {
    let mut changed: Vec<_> = pending.keys().cloned().collect();
    loop {
        for key in changed {
            let Some(followed) = pending.get_mut(&key) else {
                continue;
            };
            let reference = kinds::reference(Kind::Job, &key.name);
            let job = watch.items.get(&key).map(typed::<Job>).transpose()?;
            let job = job.filter(|job| *followed.uid.get_or_insert(job.metadata.uid) == job.metadata.uid);
            let job = job.ok_or_else(|| CliError::Unmet(format!("{reference} was deleted")))?;
            let lines = lines(&job);
            let news = lines.iter().filter(|line| !followed.lines.contains(line));
            for line in news {
                progress.line(text::printable(line));
            }
            followed.lines = lines;
            match JobState::of(&job) {
                JobState::Unobserved | JobState::UnderWay => {}
                _ if !inputs::are_observed(api, &job).await? => {}
                JobState::Stuck if is_verdict_outdated(api, &job).await? => {}
                JobState::Stuck => return Err(failure(api, &job, "").await),
                JobState::Settled(how) => {
                    progress.line(format_args!("{reference} {how}"));
                    pending.remove(&key);
                }
            }
        }
        let Some(first) = pending.keys().next() else {
            return Ok(());
        };
        match timeout_at(deadline, watch.next()).await {
            Ok(change) => changed = vec![change?.key],
            Err(_) => {
                let job = watch.items.get(first).map(typed::<Job>).transpose()?;
                let job = job.ok_or_else(|| Selection::new(Kind::Job, first.clone()).not_found())?;
                return Err(failure(api, &job, "timed out: ").await);
            }
        }
    }
}

/// Whether all that stalls it is a failed dependency, which has been changed or run again since.
async fn is_verdict_outdated(api: &Api, job: &Job) -> Result<bool, CliError> {
    let waits = job.status.groups.iter().flat_map(|group| &group.waits);
    if waits.map(|wait| wait.reason).min() != Some(WaitReason::Dependency) {
        return Ok(false);
    }
    for reference in &job.spec.depends_on {
        let found = api
            .find(Kind::Job, &ObjectKey::new(&job.metadata.namespace, &reference.job))
            .await?;
        let other = found.as_ref().map(typed::<Job>).transpose()?;
        if other.is_some_and(|other| other.spec.periodic.is_some() || JobState::of(&other) == JobState::Stuck) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn lines(job: &Job) -> Vec<String> {
    if !job.is_observed() {
        return Vec::new();
    }
    let lines = job.status.groups.iter().map(|group| {
        let wait = if JobState::of(job) == JobState::UnderWay {
            group.waits.first()
        } else {
            None
        };
        let wait = wait.map(|wait| format!("; {}", wait.message)).unwrap_or_default();
        format!(
            "{}/{}: {}{wait}",
            job.metadata.name,
            group.name,
            job_state::progress(job, group)
        )
    });
    lines.collect()
}

async fn failure(api: &Api, job: &Job, prefix: &str) -> CliError {
    if job.is_observed()
        && let Some(wait) = job_state::blocking_wait(job)
        && let Ok(Some(found)) = api
            .find(
                Kind::Allocation,
                &ObjectKey::new(&job.metadata.namespace, &wait.allocation),
            )
            .await
        && let Ok(allocation) = typed::<Allocation>(&found)
    {
        note_tasks(api, &allocation).await;
    }
    let reference = kinds::reference(Kind::Job, &job.metadata.name);
    let mut headline = job_state::headline(job);
    if matches!(JobState::of(job), JobState::Settled(_)) {
        headline = "waits for the scheduler to act on its changed inputs".into();
    }
    CliError::Unmet(format!(
        "{prefix}{reference} {}; see {}",
        text::printable(&headline),
        command("why", job)
    ))
}

/// Shows the tasks that failed or, if none did, those that run without becoming healthy.
async fn note_tasks(api: &Api, allocation: &Allocation) {
    let has_done_its_work = |task: &&TaskStatus| task.state == TaskState::Ended && task.exit_code == Some(0);
    let mut tasks: Vec<_> = allocation
        .status
        .tasks
        .iter()
        .filter(|task| !has_done_its_work(task))
        .collect();
    // A task that was stopped because another failed ends by a signal, and later.
    tasks.sort_by_key(|task| (task.exit_code.is_none_or(|code| code == 0), task.finished_at));
    for task in tasks.into_iter().take(MOST_TASKS_SHOWN) {
        let state = if task.message.is_empty() {
            format!("{:?}", task.state)
        } else {
            task.message.clone()
        };
        text::note(format_args!(
            "task {} of {}: {state}",
            task.name, allocation.metadata.name
        ));
        if task.started_at.is_some() || task.exit_code.is_some() {
            match timeout(LOG_PATIENCE, last_lines(api, allocation, task)).await {
                Ok(Ok(log)) => {
                    for line in log.lines() {
                        text::note(format_args!("  | {line:.500}"));
                    }
                }
                Ok(Err(error)) => text::note(format_args!("  its log cannot be read: {error}")),
                Err(_) => text::note("  its log did not arrive in time"),
            }
        }
    }
}

async fn last_lines(api: &Api, allocation: &Allocation, task: &TaskStatus) -> Result<String, ClientError> {
    let request = Request::get(Kind::Allocation.path(&allocation.metadata.key()) + "/log");
    let response = api
        .client
        .send(request.query("task", &task.name).query("tailLines", LOG_LINES))
        .await?;
    Ok(String::from_utf8_lossy(&response.bytes().await?).into_owned())
}
