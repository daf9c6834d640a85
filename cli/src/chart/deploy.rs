//! Takes a release to a new revision. Install, upgrade and rollback all come here.
//!
//! The revision is recorded before any object is written, and history is trimmed only after what it names has been
//! removed. So wherever a command stops, the next one knows of all that may exist.

use http::Method;
use orch_api::{Kind, ObjectKey, Reason};
use orch_chart_renderer::{Hook, Release, Status};
use orch_client::Request;
use serde_json::{Value, json};

use super::handover::Handover;
use super::history::History;
use super::hooks::{HookOptions, Hooks};
use super::objects::{self, Conflicts, Object, Propagation};
use crate::api::Api;
use crate::text::{self, Progress};
use crate::{CliError, Out, jobs};

#[derive(Clone, Copy, clap::Args)]
pub(super) struct DeployOptions {
    /// Have the server check every object, print them, and change nothing
    #[arg(long, conflicts_with_all = ["waiting", "timeout"])]
    dry_run: bool,
    /// Show progress until each job is ready or complete, and fail if one fails
    #[arg(long, group = "waiting")]
    wait: bool,
    #[command(flatten)]
    pub(super) hook_options: HookOptions,
    /// Take over fields that something else has changed, such as a count that was scaled
    #[arg(long)]
    force_conflicts: bool,
}

impl DeployOptions {
    pub(super) fn waiting(self, must_wait: bool) -> Self {
        Self {
            wait: self.wait || must_wait,
            ..self
        }
    }

    fn conflicts(self) -> Conflicts {
        if self.force_conflicts {
            Conflicts::Force
        } else {
            Conflicts::Refuse
        }
    }

    pub(super) fn check_timeout(self, release: &Release) -> Result<(), CliError> {
        self.hook_options.check_timeout(self.wait, release)
    }
}

/// A revision in which the server has found no fault.
pub(super) struct Deployment {
    release: Release,
    objects: Vec<Object>,
    hooks: Hooks,
    options: DeployOptions,
    lacks_namespace: bool,
    follows_unfinished_rollback: bool,
}

impl Deployment {
    /// Changes nothing.
    pub(super) async fn check(
        history: &History<'_>,
        release: Release,
        options: DeployOptions,
        creates_namespace: bool,
    ) -> Result<Self, CliError> {
        let api = history.api;
        let name = &history.name;
        if history.latest().is_ok_and(|latest| !latest.is_applied_server_side()) {
            let advice = "run `helm upgrade --server-side=true` once, so that the server learns which fields are its";
            return Err(CliError::Unmet(format!(
                "helm applied the release {name:?} client-side; {advice}"
            )));
        }
        // One who may use a namespace need not have the right to read it.
        let namespace = api.find(Kind::Namespace, &ObjectKey::new("", &history.namespace)).await;
        let lacks_namespace = matches!(namespace, Ok(None));
        if lacks_namespace && !creates_namespace {
            return Err(CliError::usage(format!(
                "there is no namespace {:?}; add --create-namespace",
                history.namespace
            )));
        }
        let objects = Object::all_of(&release)?;
        let hooks = match release.info.status {
            _ if options.hook_options.no_hooks => Hooks::default(),
            Status::PendingRollback => Hooks::of(&release, &["rollback"])?,
            // A bad hook must not first show when the release is to be rolled back or uninstalled.
            _ => Hooks::of(&release, &["install", "upgrade", "rollback", "delete"])?,
        };
        let namespaces = objects
            .iter()
            .chain(hooks.objects())
            .filter(|one| one.kind == Kind::Namespace);
        let mut coming: Vec<_> = namespaces.map(|one| &*one.key.name).collect();
        if lacks_namespace {
            coming.push(&*history.namespace);
        }
        let mut errors = hooks.errors(api, &coming).await?;
        for object in &objects {
            let error = match api.find(object.kind, &object.key).await? {
                _ if hooks.objects().any(|hook| hook.identity() == object.identity()) => {
                    CliError::usage("the chart has it as a hook too")
                }
                Some(live) if !object.owns(&live) => {
                    CliError::Unmet(format!("exists, and is not part of the release {name:?}"))
                }
                Some(live) if live["metadata"]["deletionTimestamp"].is_string() => {
                    CliError::Unmet("is still being deleted".into())
                }
                _ => match object.dry_run(api, options.conflicts()).await {
                    Ok(_) => continue,
                    Err(error) if error.is_transient() => return Err(error.into()),
                    Err(error) => match error.reason() {
                        Some(Reason::NotFound) if coming.contains(&&*object.key.namespace) => continue,
                        Some(Reason::Conflict) => {
                            CliError::Unmet(format!("{error}\n--force-conflicts takes those fields over"))
                        }
                        _ => error.into(),
                    },
                },
            };
            errors.push(object.error(error));
        }
        CliError::check(errors)?;
        let follows_unfinished_rollback = history
            .latest()
            .is_ok_and(|it| it.info.status == Status::PendingRollback);
        Ok(Self {
            release,
            objects,
            hooks,
            options,
            lacks_namespace,
            follows_unfinished_rollback,
        })
    }

    /// The outer error says that the record could not be kept, so nothing more may be done to the release.
    /// The inner one says why the revision is now recorded as failed.
    pub(super) async fn run(&self, history: &mut History<'_>, out: Out<'_>) -> Result<Result<(), CliError>, CliError> {
        let Release {
            name,
            info,
            manifest,
            hooks,
            ..
        } = &self.release;
        if self.options.dry_run {
            if !hooks.is_empty() && !self.options.hook_options.no_hooks {
                // helm's headings, as comments, so that the whole is still YAML.
                write!(out, "# HOOKS:\n{}# MANIFEST:\n", Hook::print(hooks))?;
            }
            out.write_all(manifest.as_bytes())?;
            text::note(format_args!(
                "this would be revision {} of {name}; nothing was changed",
                history.next_number()
            ));
            return Ok(Ok(()));
        }
        self.open(history).await?;
        let own = history.revisions.len() - 1;
        let number = history.latest()?.revision;
        let (action, success) = match info.status {
            Status::PendingInstall => ("Install", "Install complete"),
            Status::PendingUpgrade => ("Upgrade", "Upgrade complete"),
            _ => (&*info.description, &*info.description),
        };
        if let Err(cause) = self.carry_out(history, out).await {
            return match history
                .mark(
                    own,
                    Status::Failed,
                    Some(format!("{action} failed: {:.500}", cause.to_string())),
                )
                .await
            {
                Ok(()) => Ok(Err(cause)),
                Err(error @ CliError::Overtaken(_)) => Err(error),
                Err(error) => Err(CliError::Several(vec![cause, error])),
            };
        }
        history.mark(own, Status::Deployed, Some(success.into())).await?;
        for index in 0..own {
            if history.revisions[index].release.info.status == Status::Deployed {
                history.mark(index, Status::Superseded, None).await?;
            }
        }
        history.trim().await?;
        let mut progress = Progress::new(out);
        progress.line(format_args!("release {name} is deployed, as revision {number}"));
        for line in info.notes.trim_end().lines() {
            progress.line(text::printable(&line.replace('\t', "    ")));
        }
        Ok(progress.finish().map(Ok)?)
    }

    /// Records the revision as pending. Nobody can tell whether the command behind an earlier pending one is dead, so
    /// that is closed: if it lives, it notices before it removes or records anything.
    async fn open(&self, history: &mut History<'_>) -> Result<(), CliError> {
        if self.lacks_namespace {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": history.namespace}});
            let request = || Request::post(Kind::Namespace.path(&ObjectKey::new("", ""))).json(&namespace);
            match history.api.json::<Value>(request).await {
                Err(error) if error.reason() != Some(Reason::AlreadyExists) => return Err(error.into()),
                _ => {}
            }
        }
        history.append(self.release.clone()).await?;
        for index in 0..history.revisions.len() - 1 {
            let earlier = &history.revisions[index].release;
            if earlier.info.status.is_pending() {
                text::note(format_args!(
                    "revision {} did not finish; taking over",
                    earlier.revision
                ));
                history.mark(index, Status::Failed, Some("Interrupted".into())).await?;
            }
        }
        Ok(())
    }

    async fn carry_out(&self, history: &mut History<'_>, out: Out<'_>) -> Result<(), CliError> {
        let action = match self.release.info.status {
            Status::PendingInstall => "install",
            Status::PendingRollback => "rollback",
            _ => "upgrade",
        };
        self.hooks
            .run(
                &format!("pre-{action}"),
                history,
                self.options.hook_options.timeout(),
                out,
            )
            .await?;
        self.write_objects(history, out).await?;
        self.hooks
            .run(
                &format!("post-{action}"),
                history,
                self.options.hook_options.timeout(),
                out,
            )
            .await
    }

    async fn write_objects(&self, history: &History<'_>, out: Out<'_>) -> Result<(), CliError> {
        let handover = Handover::find(history.api, &self.objects).await?;
        self.write_each(history, |object| !handover.defers(object), out).await?;
        self.until_settled(history.api, &handover.successors, out).await?;
        self.write_each(history, |object| handover.defers(object), out).await?;
        let mut progress = Progress::new(out);
        let retired = handover.retired.into_iter().map(|object| (object, true));
        let others = objects::leftovers(history.releases(), &self.objects)?
            .into_iter()
            .map(|object| (object, false));
        for (object, is_retired) in retired.chain(others) {
            history.check_not_overtaken().await?;
            let gone = if is_retired {
                object.retire(history.api).await
            } else {
                object.remove(history.api, Propagation::Background).await
            };
            if gone?.is_some() {
                progress.line(format_args!("{} deleted", object.reference()));
            }
        }
        if !self.options.wait {
            return Ok(());
        }
        let keys = jobs::concerned(
            history.api,
            self.objects.iter().map(|one| (one.kind, one.key.clone())).collect(),
        )
        .await?;
        self.until_settled(history.api, &keys, out).await
    }

    async fn write_each(
        &self,
        history: &History<'_>,
        is_due: impl Fn(&Object) -> bool,
        out: Out<'_>,
    ) -> Result<(), CliError> {
        // A closed pipe must neither stop the work nor fail the release, so errors of the output are dropped.
        let mut progress = Progress::new(out);
        for object in &self.objects {
            if is_due(object) {
                history.check_not_overtaken().await?;
                let outcome = self.write(history.api, object).await;
                outcome.map_err(|error| CliError::about(object.reference(), error))?;
                progress.line(format_args!("{} applied", object.reference()));
            }
        }
        Ok(())
    }

    async fn until_settled(&self, api: &Api, jobs: &[ObjectKey], out: Out<'_>) -> Result<(), CliError> {
        match jobs::until_settled(api, jobs, self.options.hook_options.timeout(), out).await {
            Err(CliError::Output(_)) => Ok(()),
            outcome => outcome,
        }
    }

    /// A job that a rollback changes is marked, so that going back does not wait for its `dependsOn`.
    async fn write(&self, api: &Api, object: &Object) -> Result<(), CliError> {
        let is_undo = object.kind == Kind::Job && self.release.info.status == Status::PendingRollback;
        let before = if is_undo {
            api.find(Kind::Job, &object.key).await?
        } else {
            None
        };
        let after = object.apply(api, self.options.conflicts()).await?;
        let generation = &after["metadata"]["generation"];
        // The earlier command may have died between changing the job and marking it.
        if before
            .is_some_and(|before| before["metadata"]["generation"] != *generation || self.follows_unfinished_rollback)
        {
            let patch = json!({"metadata": {"annotations": {orch_api::Job::UNDO_ANNOTATION: generation.to_string()}}});
            api.json::<Value>(|| Request::new(Method::PATCH, Kind::Job.path(&object.key)).merge_patch(&patch))
                .await?;
        }
        Ok(())
    }
}
