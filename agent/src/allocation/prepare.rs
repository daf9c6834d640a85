//! The steps before each start of a task. Any of them may be slow, and all can be cancelled and repeated.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use orch_api::{Artifact, EventType, FolderUse, Input, Lifecycle, Mount, ObjectKey, Task};
use parking_lot::Mutex;

use super::context::Context;
use super::mailbox::Notice;
use super::{image, launch};
use crate::agent::Agent;
use crate::artifacts::fetch_artifacts;
use crate::confined::Confined;
use crate::drivers::DriverError;
use crate::error::{Complaint, chain};
use crate::local;
use crate::templates::{Subject, TaskInputs, Variables};

const DRIVER_RETRY: Duration = Duration::from_secs(1);

/// For a secret or a config map that does not exist. A poststop task holds its allocation's ports meanwhile.
pub(super) fn longest_wait(task: &Task) -> Option<Duration> {
    (task.lifecycle == Some(Lifecycle::Poststop)).then_some(Duration::from_secs(5))
}

pub(super) struct Prepared {
    /// The whole of it, which may hold secrets.
    pub environment: BTreeMap<String, String>,
    /// To be followed while the task runs.
    pub inputs: Option<TaskInputs>,
    /// As in [`Variables`].
    pub seen: Option<Vec<Input>>,
    /// With its digest, or empty.
    pub image: String,
}

pub(super) struct Start {
    pub has_run: bool,
    /// It was healthy with the inputs that it had, so changed ones wait for its turn.
    pub keeps_inputs: bool,
    /// What tags are known to stand for.
    pub images: Vec<String>,
}

struct Preparation<'a> {
    context: &'a Context,
    index: usize,
    shown: Mutex<String>,
}

pub(super) async fn prepare(context: Arc<Context>, index: usize, start: Start) {
    let outcome = Preparation { context: &context, index, shown: Mutex::default() }.run(start).await;
    context.mailbox.post(Notice::Prepared(index, outcome.map(Box::new)));
}

/// The inputs of a task that already runs.
pub(super) async fn adopt_inputs(context: &Context, index: usize) -> TaskInputs {
    let mut complaint = Complaint::default();
    loop {
        match open_folder(context, index).await {
            Ok(folder) => return inputs(context, index, folder),
            Err(error) => complaint.raise("follow the inputs of a task", &error),
        }
        tokio::time::sleep(DRIVER_RETRY).await;
    }
}

impl Preparation<'_> {
    async fn run(&self, Start { has_run, keeps_inputs, images }: Start) -> Result<Prepared, String> {
        let (context, task) = (self.context, self.context.task(self.index));
        orch_api::trip("chore", &context.assignment.spec.job);
        let Agent { roll, tenancy, state, .. } = &*context.agent;
        while let Some(folder) = roll.other_agent(context.uid()) {
            self.show("Waiting", format!("the allocation still runs on this machine, from the data folder {folder}"));
            tokio::time::sleep(DRIVER_RETRY).await;
        }
        if tenancy.admit(&context.assignment.key.namespace)? {
            state.stored(tenancy.store(state).unwrap_or_default()).await;
        }
        context.scope(None).check(&context.assignment, context.group())?;
        let created = context.agent.folders.create(context.uid(), &task.name).await;
        created.map_err(|error| format!("cannot create its folders: {error}"))?;
        let folder = self.patiently(|| open_folder(context, self.index)).await?;
        let progress = |line| self.show("Pulling", line);
        let image = self.patiently(|| image::fetch(context, task, &images, has_run, &progress)).await?;
        self.download(&folder, has_run).await?;

        for usage in &context.assignment.spec.volumes {
            let volume = ObjectKey::new(&context.assignment.key.namespace, &usage.name);
            context.agent.volumes.await_published(&volume, context.uid(), |line| self.show("Waiting", line)).await;
        }
        for usage in context.assignment.spec.folders.iter().filter(|usage| !usage.volume.is_empty()) {
            self.take_local_volume(usage, &folder).await?;
        }
        let mut inputs = TaskInputs::is_needed(task).then(|| inputs(context, self.index, folder));
        let Variables { inherited: mut environment, rendered, seen } = match &mut inputs {
            Some(inputs) => {
                let preparing = inputs.prepare(keeps_inputs, longest_wait(task), |line| self.show("Waiting", line));
                preparing.await.map_err(|error| chain(&error))?
            }
            None => Variables::default(),
        };
        environment.extend(launch::environment(&context.scope(Some(task)), task));
        environment.extend(rendered);
        // A start that has been sent cannot be called off until it is answered.
        self.patiently(|| context.agent.drivers.await_ready(task)).await?;
        Ok(Prepared { environment, inputs, seen, image })
    }

    /// Its files go to the first main task that mounts it, whichever task is the first to start.
    async fn take_local_volume(&self, usage: &FolderUse, own: &Confined) -> Result<(), String> {
        let (context, agent) = (self.context, &self.context.agent);
        let is_it = |mount: &&Mount| mount.volume == usage.volume;
        let users =
            Vec::from_iter(context.group().tasks.iter().filter(|task| task.mounts.iter().any(|mount| is_it(&mount))));
        let Some(user) = users.iter().copied().min_by_key(|task| task.lifecycle.is_some()) else { return Ok(()) };
        let failed = |error| format!("cannot use the volume {}: {error}", usage.name);
        let (owner, mut helper) = (self.owner_of(user).await?, None);
        if let Some(process) = users
            .into_iter()
            .find(|task| !crate::drivers::capabilities(task).has_own_filesystem && task.user.is_empty())
        {
            helper = self.owner_of(process).await?.filter(|helper| Some(*helper) != owner);
        }
        let show = |line| self.show("Waiting", line);
        local::await_folder(agent, usage, context.uid(), [owner, helper], show).await.map_err(failed)?;
        let task = context.task(self.index);
        for mount in task.mounts.iter().filter(is_it).filter(|mount| launch::is_linked(context, task, mount)) {
            let path = context.scope(Some(task)).fill(&mount.path);
            local::link(agent, usage.id, own, path.as_ref(), owner).map_err(failed)?;
        }
        Ok(())
    }

    /// Whom any task of the group runs as.
    async fn owner_of(&self, task: &Task) -> Result<Option<(u32, u32)>, String> {
        let (Context { agent, assignment, .. }, uid) = (self.context, self.context.uid());
        agent.folders.create(uid, &task.name).await.map_err(|error| format!("cannot create its folders: {error}"))?;
        let folders = agent.folders.task(uid, &task.name);
        let owner = self.patiently(|| agent.drivers.prepare(&assignment.key.namespace, task, &folders)).await?;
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
            self.context.tell(EventType::Normal, reason, &format!("task {name}: {line}"));
            self.context.mailbox.post(Notice::Progress(self.index, line));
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
    let folders = context.agent.folders.task(context.uid(), &task.name);
    let owner = context.agent.drivers.prepare(&context.assignment.key.namespace, task, &folders).await?;
    Ok(Confined::new(&folders, owner.map(|owner| (owner.uid, owner.gid))))
}

fn inputs(context: &Context, index: usize, folder: Confined) -> TaskInputs {
    let mut task = context.task(index).clone();
    let scope = context.scope(Some(&task));
    task.templates.iter_mut().for_each(|template| template.destination = scope.fill_own_path(&template.destination));
    task.mounts.iter_mut().for_each(|mount| mount.file = scope.fill_own_path(&mount.file));
    let (cluster_id, namespace) = (context.assignment.cluster_id, context.assignment.key.namespace.clone());
    let is_batch = context.rules().job_type.is_batch();
    let subject =
        Subject { cluster_id, namespace, is_batch, environment: launch::environment(&scope, &task), task, folder };
    TaskInputs::new(context.agent.clone(), subject)
}
