//! The steps before each start of a task. Any of them may be slow, and all can be cancelled and repeated.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_agent_core::{Event, Preparation, Prepare, has_inputs, with_token_file};
use orch_api::{Artifact, EventType, FolderUse, Mount, ObjectKey, Task};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::context::{Context, longest_wait};
use super::{image, launch, network};
use crate::artifacts::fetch_artifacts;
use crate::causes::{RetryLog, chain};
use crate::confined::Confined;
use crate::drivers::DriverError;
use crate::identity::Claimant;
use crate::local::{self, Claim};
use crate::templates::{Subject, TaskInputs, Variables};

const DRIVER_RETRY: Duration = Duration::from_secs(1);

/// What goes straight to the launch.
pub(super) struct Prepared {
    /// The whole of it, which may have secrets.
    pub environment: BTreeMap<String, String>,
    /// To be followed while the task runs.
    pub inputs: Option<TaskInputs>,
}

struct Preparer<'a> {
    context: &'a Context,
    index: usize,
    shown: Mutex<String>,
}

pub(super) async fn prepare(context: Context, order: Prepare, for_launch: oneshot::Sender<Box<Prepared>>) {
    let task = order.task;
    let outcome = Preparer {
        context: &context,
        index: task,
        shown: Mutex::default(),
    }
    .run(order)
    .await;
    let outcome = outcome.map(|(prepared, preparation)| {
        let _ = for_launch.send(Box::new(prepared));
        preparation
    });
    context.send(Event::Prepared { task, outcome });
}

/// The inputs of a task that already runs.
pub(super) async fn adopt_inputs(context: &Context, index: usize) -> TaskInputs {
    let mut retry_log = RetryLog::default();
    loop {
        match open_folder(context, index).await {
            Ok(folder) => return inputs(context, index, folder),
            Err(error) => retry_log.failed("follow the inputs of a task", &error),
        }
        tokio::time::sleep(DRIVER_RETRY).await;
    }
}

impl Preparer<'_> {
    async fn run(
        &self,
        Prepare {
            has_run,
            keeps_inputs,
            is_told_to_stop,
            images,
            ..
        }: Prepare,
    ) -> Result<(Prepared, Preparation), String> {
        let context = self.context;
        let task = context.task(self.index);
        orch_api::trip("chore", &context.assignment.spec.job);

        while let Some(folder) = context.services.inventory.other_agent(context.uid()) {
            self.show(
                "Waiting",
                format!("the allocation still runs on this machine, from the data folder {folder}"),
            );
            tokio::time::sleep(DRIVER_RETRY).await;
        }
        context
            .services
            .namespaces
            .admit(&context.assignment.key.namespace)
            .await?;
        context.scope(None).check(&context.assignment, context.group())?;
        let created = context.services.folders.create(context.uid(), &task.name).await;
        created.map_err(|error| format!("cannot create its folders: {error}"))?;
        let folder = self.patiently(|| open_folder(context, self.index)).await?;
        let progress = |line| self.show("Pulling", line);
        let image = self
            .patiently(|| image::fetch(context, task, &images, has_run, &progress))
            .await?;
        self.download(&folder, has_run).await?;

        for usage in &context.assignment.spec.volumes {
            let volume = ObjectKey::new(&context.assignment.key.namespace, &usage.name);
            context
                .services
                .volumes
                .await_published(&volume, context.uid(), is_told_to_stop, |line| {
                    self.show("Waiting", line)
                })
                .await?;
        }
        for usage in context
            .assignment
            .spec
            .folders
            .iter()
            .filter(|usage| !usage.volume.is_empty())
        {
            self.take_local_volume(usage, &folder).await?;
        }
        self.patiently(|| network::admit(context, task)).await?;
        let mut inputs = has_inputs(task).then(|| inputs(context, self.index, folder));
        let Variables {
            inherited: mut environment,
            rendered,
            seen,
        } = match &mut inputs {
            Some(inputs) => {
                let preparing = inputs.prepare(keeps_inputs, longest_wait(task), |line| self.show("Waiting", line));
                preparing.await.map_err(|error| chain(&error))?
            }
            None => Variables::default(),
        };
        environment.extend(launch::environment(&context.scope(Some(task)), task));
        environment.extend(rendered);
        // A start that has been sent cannot be called off until it is answered.
        self.patiently(|| context.services.drivers.await_ready(task)).await?;
        Ok((Prepared { environment, inputs }, Preparation { seen, image }))
    }

    /// Its files go to the first main task that mounts it, whichever task is the first to start.
    async fn take_local_volume(&self, usage: &FolderUse, own: &Confined) -> Result<(), String> {
        let context = self.context;
        let volumes = &context.services.local_volumes;
        let is_it = |mount: &&Mount| mount.volume == usage.volume;
        let users = Vec::from_iter(
            context
                .group()
                .tasks
                .iter()
                .filter(|task| task.mounts.iter().any(|mount| is_it(&mount))),
        );
        let Some(user) = users.iter().copied().min_by_key(|task| task.lifecycle.is_some()) else {
            return Ok(());
        };
        let failed = |error| format!("cannot use the volume {}: {error}", usage.name);
        let owner = self.owner_of(user).await?;
        let mut helper = None;
        if let Some(process) = users
            .into_iter()
            .find(|task| !task.driver().isolates_files() && task.user.is_empty())
        {
            helper = self.owner_of(process).await?.filter(|helper| Some(*helper) != owner);
        }
        let show = |line| self.show("Waiting", line);
        local::claim(
            volumes,
            usage,
            Claim {
                allocation: context.uid(),
                owner,
                helper,
            },
            show,
        )
        .await
        .map_err(failed)?;
        let task = context.task(self.index);
        for mount in task
            .mounts
            .iter()
            .filter(is_it)
            .filter(|mount| launch::is_linked(context, task, mount))
        {
            let path = context.scope(Some(task)).fill(&mount.path);
            local::link(&volumes.store, usage.id, own, path.as_ref(), owner).map_err(failed)?;
        }
        Ok(())
    }

    /// Whom any task of the group runs as.
    async fn owner_of(&self, task: &Task) -> Result<Option<(u32, u32)>, String> {
        let services = &self.context.services;
        let assignment = &self.context.assignment;
        let uid = assignment.uid;
        services
            .folders
            .create(uid, &task.name)
            .await
            .map_err(|error| format!("cannot create its folders: {error}"))?;
        let folders = services.folders.task(uid, &task.name);
        let owner = self
            .patiently(|| services.drivers.prepare(&assignment.key.namespace, task, &folders))
            .await?;
        Ok(owner.map(|owner| (owner.uid, owner.gid)))
    }

    async fn download(&self, folder: &Confined, has_run: bool) -> Result<(), String> {
        let task = self.context.task(self.index);
        if task.artifacts.is_empty() {
            return Ok(());
        }
        if !has_run {
            self.show("Downloading", "downloading its artifacts".into());
        }
        let scope = self.context.scope(Some(task));
        let fill = |one: &Artifact| Artifact {
            url: scope.fill(&one.url),
            destination: scope.fill_own_path(&one.destination),
            ..one.clone()
        };
        fetch_artifacts(&task.artifacts.iter().map(fill).collect::<Vec<_>>(), folder)
            .await
            .map_err(|error| chain(&error))
    }

    /// Puts a line in the allocation's status and events.
    fn show(&self, reason: &'static str, line: String) {
        if std::mem::replace(&mut *self.shown.lock(), line.clone()) != line {
            let name = &self.context.task(self.index).name;
            self.context
                .record_event(EventType::Normal, reason, &format!("task {name}: {line}"));
            self.context.send(Event::Progress { task: self.index, line });
        }
    }

    /// A driver that is away is not the task's fault, so it is waited for.
    async fn patiently<T, F>(&self, call: impl Fn() -> F) -> Result<T, String>
    where
        F: Future<Output = Result<T, DriverError>>,
    {
        loop {
            match call().await {
                Err(error) if error.is_transient() => self.show("Waiting", chain(&error)),
                outcome => return outcome.map_err(|error| chain(&error)),
            }
            tokio::time::sleep(DRIVER_RETRY).await;
        }
    }
}

/// Gives the task its folders, and returns the agent's way to write in them.
async fn open_folder(context: &Context, index: usize) -> Result<Confined, DriverError> {
    let task = context.task(index);
    let folders = context.services.folders.task(context.uid(), &task.name);
    let owner = context
        .services
        .drivers
        .prepare(&context.assignment.key.namespace, task, &folders)
        .await?;
    Ok(Confined::new(&folders, owner.map(|owner| (owner.uid, owner.gid))))
}

fn inputs(context: &Context, index: usize, folder: Confined) -> TaskInputs {
    let is_batch = context.job_type().is_batch();
    let mut task = with_token_file(context.task(index), is_batch).into_owned();
    let scope = context.scope(Some(&task));
    for template in &mut task.templates {
        template.destination = scope.fill_own_path(&template.destination);
    }
    for mount in &mut task.mounts {
        mount.file = scope.fill_own_path(&mount.file);
    }
    let subject = Subject {
        claimant: Claimant {
            cluster_id: context.assignment.cluster_id,
            allocation: context.uid(),
            key: context.assignment.key.clone(),
            task: task.name.clone(),
        },
        is_batch,
        environment: launch::environment(&scope, &task),
        task,
        folder,
    };
    let services = &context.services;
    TaskInputs::new(services.sources.clone(), &services.wallets, &services.sessions, subject)
}
