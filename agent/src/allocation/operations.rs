//! The operations that run beside one allocation's runner, each as a task of its own.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use orch_agent_core::{Cues, Event, LaunchOutcome, Operation, OperationId, TaskId, Workload};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::context::Context;
use super::prepare::Prepared;
use super::services::Services;
use super::{changes, checks, launching, network, prefetch, prepare};
use crate::mailbox::{Mailbox, Message, Serial};
use crate::spawner::Spawner;
use crate::templates::TaskInputs;

#[derive(Default)]
pub(super) struct Operations {
    /// Few, so a map would only take more memory.
    running: Vec<Running>,
    latest: Serial,
}

/// Dropping it ends the operation.
struct Running {
    id: OperationId,
    serial: Serial,
    task: AbortOnDropHandle<Option<()>>,
    link: Link,
}

/// What an operation is told while it runs, or leaves to the one that takes over from it.
enum Link {
    None,
    Prepare(oneshot::Receiver<Box<Prepared>>),
    Launch {
        called_off: CancellationToken,
        inputs: Option<TaskInputs>,
    },
    FollowInputs(watch::Sender<Cues>),
}

impl Operations {
    /// For the next operation.
    pub(super) fn context(
        &mut self,
        services: &Arc<Services>,
        workload: Arc<Workload>,
        mailbox: &Arc<Mailbox>,
    ) -> Context {
        self.latest.0 += 1;
        Context {
            services: services.clone(),
            workload,
            mailbox: mailbox.clone(),
            serial: self.latest,
        }
    }

    pub(super) fn begin(&mut self, id: OperationId, operation: Operation, context: Context, spawner: &Spawner) {
        let before = self.running.extract_if(.., |running| running.id == id).next();
        let before = before.map_or(Link::None, |running| running.link);
        let serial = context.serial;
        let mailbox = context.mailbox.clone();
        let (work, link) = work_of(operation, context, before);
        let work = AssertUnwindSafe(work).catch_unwind();
        let work = work.map(move |outcome| outcome.unwrap_or_else(|_panic| mailbox.post(Message::Panicked)));
        let task = AbortOnDropHandle::new(tokio::spawn(spawner.bind(work)));
        self.running.reserve_exact(1);
        self.running.push(Running { id, serial, task, link });
    }

    pub(super) fn cancel(&mut self, id: &OperationId) {
        self.running.retain(|running| running.id != *id);
        self.running.shrink_to_fit();
    }

    /// False for one that was cancelled or replaced.
    pub(super) fn is_current(&self, serial: Serial) -> bool {
        self.running.iter().any(|running| running.serial == serial)
    }

    fn link_of(&self, task: usize) -> Option<&Link> {
        self.running
            .iter()
            .find(|running| running.id == OperationId::Task(task))
            .map(|running| &running.link)
    }

    pub(super) fn call_off_launch(&self, task: usize) {
        if let Some(Link::Launch { called_off, .. }) = self.link_of(task) {
            called_off.cancel();
        }
    }

    pub(super) fn cue(&self, task: usize, cues: Cues) {
        if let Some(Link::FollowInputs(sender)) = self.link_of(task) {
            sender.send_replace(cues);
        }
    }

    /// The tasks whose launches run, or have left their outcome in the mailbox.
    pub(super) fn launching(&self, mailbox: &Mailbox) -> Vec<usize> {
        let goes_on = |running: &&Running| !running.task.is_finished() || mailbox.has_event_from(running.serial);
        let launches = self
            .running
            .iter()
            .filter(goes_on)
            .filter_map(|running| match (&running.id, &running.link) {
                (OperationId::Task(task), Link::Launch { .. }) => Some(*task),
                _ => None,
            });
        launches.collect()
    }
}

/// `before` is from the operation that this one replaces.
fn work_of(operation: Operation, context: Context, before: Link) -> (BoxFuture<'static, ()>, Link) {
    match operation {
        Operation::Prepare(order) => {
            let (sender, prepared) = oneshot::channel();
            (
                prepare::prepare(context, order, sender).boxed(),
                Link::Prepare(prepared),
            )
        }
        Operation::Launch(launch) => {
            let prepared = if let Link::Prepare(mut prepared) = before {
                prepared.try_recv().ok()
            } else {
                None
            };
            let Some(prepared) = prepared else {
                // It was lost in a panic. Nothing has started, so the runner prepares the task again.
                let event = Event::Launched {
                    task: launch.task,
                    outcome: LaunchOutcome::GivenUp,
                };
                return (async move { context.send(event) }.boxed(), Link::None);
            };
            let Prepared { environment, inputs } = *prepared;
            let called_off = CancellationToken::new();
            let work = launching::run(context, launch, environment, called_off.clone());
            (work.boxed(), Link::Launch { called_off, inputs })
        }
        Operation::FollowInputs { task, attempt } => {
            let inputs = if let Link::Launch { inputs, .. } = before {
                inputs
            } else {
                None
            };
            let (sender, cues) = watch::channel(Cues::default());
            (
                changes::follow(context, task, attempt, inputs, cues).boxed(),
                Link::FollowInputs(sender),
            )
        }
        Operation::RunStopCommand { task, attempt } => (run_stop_command(context, task, attempt).boxed(), Link::None),
        Operation::Check {
            check,
            task,
            attempt,
            monitor,
        } => (
            checks::repeat(context, check, task, attempt, monitor).boxed(),
            Link::None,
        ),
        Operation::ProbeNewPort { service, old_port } => {
            (checks::probe_new_port(context, service, old_port).boxed(), Link::None)
        }
        Operation::AwaitListening => (network::await_listening(context).boxed(), Link::None),
        Operation::Drain { patience } => (network::drain(context, patience).boxed(), Link::None),
        Operation::ProbePlugin { task } => (probe_plugin(context, task).boxed(), Link::None),
        Operation::Prefetch { version, images } => (prefetch::prefetch(context, version, images).boxed(), Link::None),
    }
}

async fn run_stop_command(context: Context, task: usize, attempt: TaskId) {
    let policy = &context.task(task).stop;
    let outcome = context.run(task, &attempt, &policy.command, policy.timeout.0).await;
    context.send(Event::StopCommandEnded { task, outcome });
}

async fn probe_plugin(context: Context, task: usize) {
    if let Some(plugin) = &context.task(task).csi_plugin {
        context
            .services
            .volumes
            .plugins
            .probe(&context.assignment, task, plugin)
            .await;
    }
}
