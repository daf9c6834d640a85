//! Runs a revision's hooks, in helm's order.
//!
//! A hook's start and its end are each a write to the revision, which fails if another command has taken over. So a
//! command that was overtaken while it waited deletes nothing.

use jiff::Timestamp;
use orch_api::{Allocation, ConditionType, Job, Kind, ObjectKey, Phase, Reason, Span};
use orch_chart_renderer::{Deletion, Hook, Release};
use orch_diagnosis::job_state::JobState;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::history::History;
use super::objects::{self, Conflicts, Object, Propagation};
use crate::api::{Api, typed};
use crate::selection::{Form, Selection};
use crate::text::{self, Progress};
use crate::watch::Watch;
use crate::{CliError, Out, jobs, logs, wait};

#[derive(Clone, Copy, clap::Args)]
pub(super) struct HookOptions {
    /// How long to wait for each hook, and with --wait for the jobs [default: 15m]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// Run none of the chart's hooks
    #[arg(long)]
    pub(super) no_hooks: bool,
}

impl HookOptions {
    pub(super) fn timeout(self) -> Span {
        self.timeout.unwrap_or(jobs::DEFAULT_TIMEOUT)
    }

    pub(super) fn check_timeout(self, waits: bool, release: &Release) -> Result<(), CliError> {
        if self.timeout.is_some() && !waits && (self.no_hooks || release.hooks.iter().all(Hook::is_for_tests)) {
            return Err(CliError::usage(
                "--timeout does nothing without --wait, as there is no hook to wait for",
            ));
        }
        Ok(())
    }
}

/// Those of a release's hooks that a command has checked, by weight, then by name, then by kind.
#[derive(Default)]
pub(super) struct Hooks(Vec<Step>);

struct Step {
    /// Its place in the revision's record.
    index: usize,
    hook: Hook,
    object: Object,
}

impl Hooks {
    /// The hooks that run before or after any of the `actions`, such as `install`.
    pub(super) fn of(release: &Release, actions: &[&str]) -> Result<Self, CliError> {
        let mut steps = Vec::new();
        for (index, hook) in release.hooks.iter().enumerate() {
            if actions
                .iter()
                .any(|it| hook.runs_at(&format!("pre-{it}")) || hook.runs_at(&format!("post-{it}")))
            {
                steps.push(Step {
                    index,
                    hook: hook.clone(),
                    object: Object::of_hook(hook, release)?,
                });
            }
        }
        steps.sort_by_key(|step| (step.hook.weight, step.hook.name.clone()));
        Ok(Self(steps))
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &Object> {
        self.0.iter().map(|step| &step.object)
    }

    pub(super) fn has(&self, event: &str) -> bool {
        self.0.iter().any(|step| step.hook.runs_at(event))
    }

    /// Changes nothing. `coming` are the namespaces that are yet to be made.
    pub(super) async fn errors(&self, api: &Api, coming: &[&str]) -> Result<Vec<CliError>, CliError> {
        let mut errors = Vec::new();
        for step @ Step { object, .. } in &self.0 {
            let live = api.find(object.kind, &object.key).await?;
            let is_replaced = live.is_some() && step.is_deleted(Deletion::BeforeCreation);
            let error = match step.obstacle(live.as_ref()) {
                Some(obstacle) => obstacle,
                None => match object.dry_run(api, Conflicts::Force).await {
                    Ok(_) => continue,
                    Err(error) if error.is_transient() => return Err(error.into()),
                    Err(error) => match error.reason() {
                        Some(Reason::NotFound) if coming.contains(&&*object.key.namespace) => continue,
                        // The server can only judge it as a change to the old object, which may be immutable.
                        Some(Reason::Invalid) if is_replaced && object.is_valid_alone() => continue,
                        _ => error.into(),
                    },
                },
            };
            errors.push(object.error(error));
        }
        Ok(errors)
    }

    /// Runs the hooks of one event, such as `pre-install`, for the latest revision. Each has `timeout` of its own.
    pub(super) async fn run(
        &self,
        event: &str,
        history: &mut History<'_>,
        timeout: Span,
        out: Out<'_>,
    ) -> Result<(), CliError> {
        let steps: Vec<_> = self.0.iter().filter(|step| step.hook.runs_at(event)).collect();
        // What an interrupted command left running must not run beside the hooks that come before it.
        for step in steps.iter().filter(|step| step.object.kind == Kind::Job) {
            let live = history.api.find(Kind::Job, &step.object.key).await?;
            let state = live
                .as_ref()
                .map(typed::<Job>)
                .transpose()?
                .map(|job| JobState::of(&job));
            if matches!(state, Some(JobState::Unobserved | JobState::UnderWay)) {
                step.delete(Deletion::BeforeCreation, history, timeout, out).await?;
            }
        }
        for (done, step) in steps.iter().enumerate() {
            history
                .amend(|release| release.hooks[step.index].note_start(Timestamp::now()))
                .await?;
            Progress::new(out).line(format_args!("{event} hook {}", step.object.reference()));
            let made = step.make(history, timeout, out).await;
            let is_made = made.is_ok();
            let outcome = if is_made {
                step.complete(history.api, timeout, out).await
            } else {
                made
            };
            history
                .amend(|release| release.hooks[step.index].note_end(outcome.is_ok(), Timestamp::now()))
                .await?;
            if is_made {
                step.show_output(outcome.is_ok(), history.api, out).await;
            }
            if let Err(cause) = outcome {
                let mut errors = vec![CliError::about(
                    format!("the {event} hook {} failed", step.hook.name),
                    cause,
                )];
                // Like helm, this deletes nothing if the hook could not even be made.
                if is_made {
                    errors.extend(step.delete(Deletion::Failed, history, timeout, out).await.err());
                    for earlier in &steps[..done] {
                        errors.extend(earlier.delete(Deletion::Succeeded, history, timeout, out).await.err());
                    }
                }
                return CliError::check(errors);
            }
        }
        // Only now, so that a job can use the Secret that an earlier hook made.
        for step in steps.iter().rev() {
            step.delete(Deletion::Succeeded, history, timeout, out).await?;
        }
        Ok(())
    }
}

impl Step {
    /// A Namespace or a Volume would take data with it.
    fn is_deleted(&self, deletion: Deletion) -> bool {
        self.hook.asks_for(deletion) && !matches!(self.object.kind, Kind::Namespace | Kind::Volume)
    }

    /// Why it cannot run, if `live` is what bears its name.
    fn obstacle(&self, live: Option<&Value>) -> Option<CliError> {
        let is_job = self.object.kind == Kind::Job;
        let spec = &self.object.body["spec"];
        let obstacle = if is_job && spec["type"] != "batch" && spec["type"] != "sysbatch" {
            "a hook must complete, which a service or system job never does; give it `type: batch`"
        } else if is_job && !spec["periodic"].is_null() {
            "a hook must complete, which a periodic job never does"
        } else if is_job && spec["stopped"] == true {
            "a hook must complete, which a stopped job never does"
        } else if live.is_some_and(|live| !self.object.may_replace(live)) {
            "exists, and is not a hook of this release"
        } else {
            return None;
        };
        Some(CliError::Unmet(obstacle.into()))
    }

    async fn make(&self, history: &History<'_>, timeout: Span, out: Out<'_>) -> Result<(), CliError> {
        let api = history.api;
        let Self { object, .. } = self;
        self.delete(Deletion::BeforeCreation, history, timeout, out).await?;
        let live = api.find(object.kind, &object.key).await?;
        let deadline = Instant::now() + timeout.0;
        self.obstacle(live.as_ref()).map_or(Ok(()), Err)?;
        match &live {
            Some(live) if live["metadata"]["deletionTimestamp"].is_string() => {
                self.until_gone(api, live, deadline).await?
            }
            Some(_) if object.kind == Kind::Job => text::note(format_args!(
                "{} is left from before; without the policy before-hook-creation, it runs again only if it has changed",
                object.reference()
            )),
            None if object.kind == Kind::Job => until_stopped(api, &object.key, deadline).await?,
            _ => {}
        }
        history.check_not_overtaken().await?;
        Ok(object.apply(api, Conflicts::Force).await.map(drop)?)
    }

    async fn complete(&self, api: &Api, timeout: Span, out: Out<'_>) -> Result<(), CliError> {
        let Self { object, .. } = self;
        if object.kind != Kind::Job {
            return Ok(());
        }
        match jobs::until_settled(api, std::slice::from_ref(&object.key), timeout, out).await {
            Ok(()) | Err(CliError::Output(_)) => {}
            Err(error) => return Err(error),
        }
        // A job that someone has stopped has settled too.
        match api
            .find(Kind::Job, &object.key)
            .await?
            .as_ref()
            .map(typed::<Job>)
            .transpose()?
        {
            Some(job) if job.status.conditions.is_true(ConditionType::Complete) => Ok(()),
            _ => Err(CliError::Unmet(format!(
                "{} was stopped before it was complete",
                object.reference()
            ))),
        }
    }

    /// If its policy says so. Output that cannot be read does not change how the hook has ended.
    async fn show_output(&self, has_succeeded: bool, api: &Api, out: Out<'_>) {
        if self.object.kind == Kind::Job
            && self.hook.shows_output(has_succeeded)
            && let Err(error) = logs::print_job(api, &self.object.key, out).await
        {
            text::note(format_args!(
                "warning: cannot show the output of {}: {error}",
                self.object.reference()
            ));
        }
    }

    /// If its policy says so. Returns once a job's tasks have stopped.
    async fn delete(
        &self,
        deletion: Deletion,
        history: &History<'_>,
        timeout: Span,
        out: Out<'_>,
    ) -> Result<(), CliError> {
        let api = history.api;
        let Self { object, .. } = self;
        if !self.is_deleted(deletion) {
            return Ok(());
        }
        let live = api
            .find(object.kind, &object.key)
            .await?
            .filter(|live| object.may_replace(live));
        let Some(live) = live else { return Ok(()) };
        history.check_not_overtaken().await?;
        let propagation = if object.kind == Kind::Job {
            Propagation::Foreground
        } else {
            Propagation::Background
        };
        objects::delete(api, object.kind, &object.key, &live["metadata"]["uid"], propagation).await?;
        self.until_gone(api, &live, Instant::now() + timeout.0).await?;
        Progress::new(out).line(format_args!("{} deleted", object.reference()));
        Ok(())
    }

    async fn until_gone(&self, api: &Api, live: &Value, deadline: Instant) -> Result<(), CliError> {
        let selection = Selection::new(self.object.kind, self.object.key.clone());
        wait::until_gone(api, &selection, &live["metadata"]["uid"], deadline).await
    }
}

/// Waits for the tasks of a job that is gone. They outlast it if it was deleted in the background, as helm does it.
async fn until_stopped(api: &Api, job: &ObjectKey, deadline: Instant) -> Result<(), CliError> {
    let labels = format!("{}={}", Allocation::JOB_LABEL, job.name);
    let selection = Selection {
        labels,
        ..Selection::new(Kind::Allocation, ObjectKey::new(&job.namespace, ""))
    };
    let mut watch = Watch::start(api, &selection, Form::Objects).await?;
    let mut has_told = false;
    // Like a deletion in the foreground, this does not wait for a lost node.
    let may_run = |one: &Allocation| !one.status.phase.is_finished() && one.status.phase != Phase::Lost;
    while let Some(running) = watch.items.values().filter_map(|one| typed(one).ok()).find(may_run) {
        let state = format!(
            "the allocation {} of the deleted job {} has yet to stop",
            running.metadata.name, job.name
        );
        if !std::mem::replace(&mut has_told, true) {
            text::note(&state);
        }
        timeout_at(deadline, watch.next())
            .await
            .map_err(|_| CliError::Unmet(format!("timed out: {state}")))??;
    }
    Ok(())
}
