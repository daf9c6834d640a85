//! Follows the inputs of a running task, and carries out `onChange` when its agenda says so.

use std::time::Duration;

use futures::StreamExt;
use futures::future::OptionFuture;
use futures::stream::FuturesUnordered;
use orch_agent_core::inputs::Notice;
use orch_agent_core::{ChangeAgenda, Cues, Event, Signal, TaskId};
use orch_api::EventType::{Normal, Warning};
use orch_api::{ChangeAction, OnChange};
use tokio::sync::watch;
use tokio::time::sleep_until;

use super::context::{Context, once_answered};
use super::prepare::adopt_inputs;
use crate::causes::chain;
use crate::clock::{instant_of, monotonic};
use crate::templates::TaskInputs;

const LONGEST_COMMAND: Duration = Duration::from_secs(60);

/// `inputs` are those of the task's start, unless an earlier agent started it.
pub(super) async fn follow(
    context: Context,
    task: usize,
    attempt: TaskId,
    inputs: Option<TaskInputs>,
    mut cues: watch::Receiver<Cues>,
) {
    let context = &context;
    let attempt = &attempt;
    let mut inputs = match inputs {
        Some(inputs) => inputs,
        None => Box::pin(adopt_inputs(context, task)).await,
    };
    let failing = |cause| {
        let message = format!(
            "task {} keeps its identity, which will run out: {cause}",
            context.task(task).name
        );
        context.record_event(Warning, "IdentityStale", &message);
    };
    let mut identity = inputs.identity.take().map(|file| Box::pin(file.keep_renewed(failing)));
    let mut agenda = ChangeAgenda::new(task);
    let mut running = FuturesUnordered::new();
    loop {
        if agenda.cue(*cues.borrow_and_update()) {
            inputs.take().await;
        }
        if agenda.is_idle() && inputs.is_idle().await {
            if agenda.take_acted_changes() {
                inputs.acted().await;
            }
            if let Some(event) = agenda.finish_update() {
                context.send(event);
            }
        }
        tokio::select! {
            notice = inputs.changed() => take_notice(context, task, &mut agenda, notice),
            Some(()) = OptionFuture::from(agenda.wakes_at().map(instant_of).map(sleep_until)) => {
                if let Some(action) = agenda.take_due_action(monotonic()) {
                    running.push(Box::pin(async move { (act(context, task, attempt, &action).await, action) }));
                }
            }
            Some((outcome, action)) = running.next() => agenda.acted(&action, outcome),
            Ok(()) = cues.changed() => {}
            Some(never) = OptionFuture::from(identity.as_mut()) => match never {},
        }
        if let Some(event) = agenda.take_due_report(monotonic()) {
            context.send(event);
        }
    }
}

fn take_notice(context: &Context, task: usize, agenda: &mut ChangeAgenda, notice: Notice) {
    let name = &context.task(task).name;
    match notice {
        Notice::Stale(cause) => context.record_event(
            Warning,
            "InputsStale",
            &format!("task {name} keeps what it has: {cause}"),
        ),
        Notice::Changed(changes) => {
            let names: Vec<_> = changes.iter().map(|change| change.what.as_str()).collect();
            context.record_event(
                Normal,
                "InputsChanged",
                &format!("task {name}: {} changed", names.join(", ")),
            );
            for change in changes {
                agenda.changed(change.on_change, monotonic(), fastrand::f64());
            }
        }
        Notice::Compared(comparison) => {
            agenda.compared(comparison.status, comparison.splay, monotonic(), fastrand::f64())
        }
    }
}

async fn act(context: &Context, task: usize, attempt: &TaskId, on_change: &OnChange) -> Result<(), String> {
    let name = &context.task(task).name;
    let outcome = match (on_change.action(), on_change.signal.map(Signal::from)) {
        (ChangeAction::Restart, _) => {
            let at_once = on_change.at_once;
            context.send_durably(Event::RestartRequired { task, at_once }).await;
            return Ok(());
        }
        (ChangeAction::Signal, Some(signal)) => {
            let sent = once_answered(|| context.services.drivers.signal(attempt, signal)).await;
            sent.map(|()| format!("was sent {signal}"))
                .map_err(|error| format!("cannot send {signal}: {}", chain(&error)))
        }
        (ChangeAction::Command, _) => {
            let ran = context.run(task, attempt, &on_change.command, LONGEST_COMMAND).await;
            ran.map(|()| "ran its onChange command".into())
        }
        (ChangeAction::Signal | ChangeAction::None, _) => return Ok(()),
    };
    match &outcome {
        Ok(words) => context.record_event(Normal, "Reloaded", &format!("task {name} {words}")),
        Err(cause) => context.record_event(Warning, "ReloadFailed", &format!("task {name}: {cause}")),
    }
    outcome.map(drop)
}
