//! Follows the inputs of a running task, and carries out `onChange`.

use std::sync::Arc;
use std::time::Duration;

use orch_api::EventType::{Normal, Warning};
use orch_api::{ChangeAction, OnChange};
use orch_supervisor::TaskId;
use tokio::sync::oneshot;

use super::context::{Context, once_answered};
use super::launch;
use super::mailbox::Notice;
use super::prepare::adopt_inputs;
use crate::error::chain;
use crate::templates::{self, Change, TaskInputs};

const LONGEST_COMMAND: Duration = Duration::from_secs(60);

/// `inputs` are those of the task's start, unless an earlier agent started it.
pub(super) async fn follow(context: Arc<Context>, index: usize, id: TaskId, inputs: Option<TaskInputs>) {
    let name = &context.task(index).name;
    let mut inputs = match inputs {
        Some(inputs) => inputs,
        None => Box::pin(adopt_inputs(&context, index)).await,
    };
    loop {
        match inputs.changed().await {
            templates::Notice::Stale(cause) => {
                context.tell(Warning, "InputsStale", &format!("task {name} keeps what it has: {cause}"));
            }
            templates::Notice::Changed(changes) => {
                let names: Vec<_> = changes.iter().map(|change| change.what.as_str()).collect();
                context.tell(Normal, "InputsChanged", &format!("task {name}: {} changed", names.join(", ")));
                let actions = plan(changes, fastrand::f64());
                Box::pin(futures::future::join_all(actions.iter().map(|one| act(&context, index, &id, one)))).await;
                inputs.acted().await;
            }
        }
    }
}

/// Each action once, however many changes call for it, with `splay` cut down to the wait before it.
fn plan(changes: Vec<Change>, chance: f64) -> Vec<OnChange> {
    let mut actions: Vec<OnChange> = Vec::new();
    for Change { on_change: mut new, .. } in changes {
        new.splay.0 = new.splay.0.mul_f64(chance);
        let is_same =
            |old: &&mut OnChange| (old.action, old.signal, &old.command) == (new.action, new.signal, &new.command);
        match actions.iter_mut().find(is_same) {
            Some(old) => old.splay = old.splay.max(new.splay),
            None if new.action == ChangeAction::None => {}
            None => actions.push(new),
        }
    }
    actions
}

async fn act(context: &Context, index: usize, id: &TaskId, on_change: &OnChange) {
    tokio::time::sleep(on_change.splay.0).await;
    let name = &context.task(index).name;
    let outcome = match (on_change.action, on_change.signal.map(launch::signal)) {
        (ChangeAction::Restart, _) => {
            let (reply, ticket) = oneshot::channel();
            context.mailbox.post(Notice::Outdated(index, reply));
            if let Ok(ticket) = ticket.await {
                context.agent.state.stored(ticket).await;
            }
            return;
        }
        (ChangeAction::Signal, Some(signal)) => {
            let sent = once_answered(|| context.agent.drivers.signal(id, signal)).await;
            sent.map(|()| format!("was sent {signal}"))
                .map_err(|error| format!("cannot send {signal}: {}", chain(&error)))
        }
        (ChangeAction::Command, _) => {
            let ran = context.run(index, id, &on_change.command, LONGEST_COMMAND).await;
            ran.map(|()| "ran its onChange command".into())
        }
        (ChangeAction::Signal | ChangeAction::None, _) => return,
    };
    match outcome {
        Ok(words) => context.tell(Normal, "Reloaded", &format!("task {name} {words}")),
        Err(cause) => context.tell(Warning, "ReloadFailed", &format!("task {name}: {cause}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn each_action_is_taken_once_after_its_share_of_the_splay() {
        let written: Vec<OnChange> = from_value(json!([
            {"action": "signal", "signal": "SIGHUP", "splay": "2s"},
            {"action": "signal", "signal": "SIGHUP", "splay": "8s"},
            {"action": "signal", "signal": "SIGUSR1"},
            {"action": "none", "splay": "1h"},
            {"action": "command", "command": ["reload"], "splay": "4s"},
            {"action": "restart", "splay": "6s"},
        ]))
        .unwrap();
        let expected: Vec<OnChange> = from_value(json!([
            {"action": "signal", "signal": "SIGHUP", "splay": "4s"},
            {"action": "signal", "signal": "SIGUSR1"},
            {"action": "command", "command": ["reload"], "splay": "2s"},
            {"action": "restart", "splay": "3s"},
        ]))
        .unwrap();
        let changes = written.into_iter().map(|on_change| Change { what: String::new(), on_change });
        assert_eq!(plan(changes.collect(), 0.5), expected);
    }
}
