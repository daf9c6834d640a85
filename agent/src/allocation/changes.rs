//! Follows the inputs of a running task, and carries out `onChange`.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::OptionFuture;
use futures::stream::FuturesUnordered;
use orch_api::EventType::{Normal, Warning};
use orch_api::{ChangeAction, OnChange};
use orch_supervisor::TaskId;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep_until};

use super::context::{Context, once_answered};
use super::launch;
use super::mailbox::Notice;
use super::prepare::adopt_inputs;
use crate::error::chain;
use crate::templates::{self, Standing, TaskInputs};

const LONGEST_COMMAND: Duration = Duration::from_secs(60);

/// From the runner.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Cues {
    /// It has got far enough with its start for a signal or a command.
    pub may_reload: bool,
    /// The number of the turn in which it is to take its inputs.
    pub turn: Option<u32>,
}

/// The actions that wait or run. Each has its own time, and is taken once however many changes call for it.
#[derive(Default)]
struct Agenda {
    waiting: Vec<(Instant, OnChange)>,
    running: Vec<OnChange>,
}

impl Agenda {
    fn add(&mut self, on_change: OnChange, due: Instant) {
        let action =
            OnChange { action: Some(on_change.action()), splay: Default::default(), at_once: false, ..on_change };
        match self.waiting.iter_mut().find(|(_, other)| *other == action) {
            Some((earlier, _)) => *earlier = due.min(*earlier),
            None if action.action() == ChangeAction::None => {}
            None => self.waiting.push((due, action)),
        }
    }

    /// The soonest of those that may begin, by its position.
    fn next(&self, may_reload: bool) -> Option<(Instant, usize)> {
        let is_free =
            |one: &OnChange| (may_reload || one.action() == ChangeAction::Restart) && !self.running.contains(one);
        self.waiting
            .iter()
            .enumerate()
            .filter(|(_, (_, one))| is_free(one))
            .map(|(position, (due, _))| (*due, position))
            .min()
    }

    fn begin(&mut self, position: usize) -> OnChange {
        let (_, action) = self.waiting.swap_remove(position);
        self.running.push(action.clone());
        action
    }

    fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }
}

fn after_a_share_of(splay: Duration) -> Instant {
    Instant::now() + splay.mul_f64(fastrand::f64())
}

/// `inputs` are those of the task's start, unless an earlier agent started it.
pub(super) async fn follow(
    context: Arc<Context>,
    index: usize,
    id: TaskId,
    inputs: Option<TaskInputs>,
    mut cues: watch::Receiver<Cues>,
) {
    let (context, id, name) = (&*context, &id, &context.task(index).name);
    let mut inputs = match inputs {
        Some(inputs) => inputs,
        None => Box::pin(adopt_inputs(context, index)).await,
    };
    let (mut agenda, mut running, mut has_acted) = (Agenda::default(), FuturesUnordered::new(), false);
    // What the runner has yet to hear, and when it is to: a splay comes before the request for a turn.
    let mut untold = None::<(Instant, Standing)>;
    let (mut last_turn, mut is_in_turn, mut failure) = (None, false, None);
    loop {
        let Cues { may_reload, turn } = *cues.borrow_and_update();
        if turn.is_some() && turn != last_turn {
            (last_turn, is_in_turn, failure) = (turn, true, None);
            inputs.take().await;
        }
        if agenda.is_empty() && inputs.is_idle().await {
            if std::mem::take(&mut has_acted) {
                inputs.acted().await;
            }
            if std::mem::take(&mut is_in_turn) {
                context.mailbox.post(Notice::TurnTaken(index, failure.take()));
            }
        }
        let next = agenda.next(may_reload);
        tokio::select! {
            notice = inputs.changed() => match notice {
                templates::Notice::Stale(cause) => {
                    context.tell(Warning, "InputsStale", &format!("task {name} keeps what it has: {cause}"));
                }
                templates::Notice::Changed(changes) => {
                    let names: Vec<_> = changes.iter().map(|change| change.what.as_str()).collect();
                    context.tell(Normal, "InputsChanged", &format!("task {name}: {} changed", names.join(", ")));
                    for change in changes {
                        let splay = if is_in_turn { Duration::ZERO } else { change.on_change.splay.0 };
                        agenda.add(change.on_change, after_a_share_of(splay));
                    }
                    has_acted = true;
                }
                templates::Notice::Standing(standing, splay) => {
                    let due = after_a_share_of(splay);
                    untold = Some((untold.map_or(due, |(earlier, _)| earlier.min(due)), standing));
                }
            },
            Some(()) = OptionFuture::from(next.map(|(due, _)| sleep_until(due))) => {
                let action = next.map(|(_, position)| agenda.begin(position));
                running.extend(action.map(|action| Box::pin(async move { (act(context, index, id, &action).await, action) })));
            }
            Some((outcome, action)) = running.next() => {
                agenda.running.retain(|other| *other != action);
                failure = failure.or(outcome.err());
            }
            Some(()) = OptionFuture::from(untold.as_ref().map(|(due, _)| sleep_until(*due))) => {}
            Ok(()) = cues.changed() => {}
        }
        if let Some((_, standing)) = untold.take_if(|(due, _)| *due <= Instant::now()) {
            context.mailbox.post(Notice::Inputs(index, standing));
        }
    }
}

async fn act(context: &Context, index: usize, id: &TaskId, on_change: &OnChange) -> Result<(), String> {
    let name = &context.task(index).name;
    let outcome = match (on_change.action(), on_change.signal.map(launch::signal)) {
        (ChangeAction::Restart, _) => {
            let (reply, ticket) = oneshot::channel();
            context.mailbox.post(Notice::Stale(index, reply));
            if let Ok(ticket) = ticket.await {
                context.agent.state.stored(ticket).await;
            }
            return Ok(());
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
        (ChangeAction::Signal | ChangeAction::None, _) => return Ok(()),
    };
    match &outcome {
        Ok(words) => context.tell(Normal, "Reloaded", &format!("task {name} {words}")),
        Err(cause) => context.tell(Warning, "ReloadFailed", &format!("task {name}: {cause}")),
    }
    outcome.map(drop)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn each_action_is_taken_once_at_its_own_time() {
        let (mut agenda, now) = (Agenda::default(), Instant::now());
        let at = |seconds| now + Duration::from_secs(seconds);
        for (seconds, written) in [
            (8, json!({"action": "signal", "signal": "SIGHUP", "splay": "9s"})),
            (2, json!({"action": "signal", "signal": "SIGHUP"})),
            (0, json!({"action": "none"})),
            (3600, json!({"action": "command", "command": ["reload"]})),
            (5, json!({})),
        ] {
            agenda.add(from_value(written).unwrap(), at(seconds));
        }
        assert_eq!((agenda.waiting.len(), agenda.next(false)), (3, Some((at(5), 2))), "only a restart may come early");
        assert_eq!(agenda.next(true), Some((at(2), 0)));
        let signal = agenda.begin(0);
        agenda.add(signal, at(0));
        assert_eq!(agenda.next(true).unwrap().0, at(5), "one that runs does not begin again beside itself");
    }
}
