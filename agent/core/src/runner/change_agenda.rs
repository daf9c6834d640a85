//! Decides when a running task's `onChange` actions are taken, and when its runner hears of its inputs.
//!
//! Times are monotonic. Each `chance` is a random number from 0 to 1, which spreads the tasks over a splay.

use std::time::Duration;

use orch_api::{ChangeAction, OnChange};

use super::event::Event;
use crate::record::InputStatus;

/// From the runner.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cues {
    /// The task has got far enough with its start for a signal or a command.
    pub may_reload: bool,
    /// The number of the grant under which it is to take its inputs.
    pub grant: Option<u32>,
}

/// Each action has its own time, and is taken once however many changes call for it.
#[derive(Default)]
pub struct ChangeAgenda {
    task: usize,
    may_reload: bool,
    waiting: Vec<Waiting>,
    running: Vec<OnChange>,
    /// Changes have come since the last were noted as acted on.
    has_changes: bool,
    unreported: Option<Unreported>,
    last_grant: Option<u32>,
    is_updating: bool,
    /// The first of this update.
    failure: Option<String>,
}

struct Waiting {
    due: Duration,
    action: OnChange,
}

/// What the runner has yet to hear: a splay comes before the request for a grant.
struct Unreported {
    due: Duration,
    status: InputStatus,
}

impl ChangeAgenda {
    pub fn new(task: usize) -> Self {
        Self {
            task,
            ..Self::default()
        }
    }

    /// Returns whether the task is now to be given all that is new.
    pub fn cue(&mut self, cues: Cues) -> bool {
        self.may_reload = cues.may_reload;
        let is_new_grant = cues.grant.is_some() && cues.grant != self.last_grant;
        if is_new_grant {
            self.last_grant = cues.grant;
            self.is_updating = true;
            self.failure = None;
        }
        is_new_grant
    }

    /// A file with this `onChange` has been written.
    pub fn changed(&mut self, on_change: OnChange, now: Duration, chance: f64) {
        self.has_changes = true;
        let due = if self.is_updating {
            now
        } else {
            now + on_change.splay.0.mul_f64(chance)
        };
        let action = OnChange {
            action: Some(on_change.action()),
            splay: Default::default(),
            at_once: on_change.at_once && on_change.action() == ChangeAction::Restart,
            ..on_change
        };
        match self.waiting.iter_mut().find(|other| other.action == action) {
            Some(other) => other.due = due.min(other.due),
            None if action.action() == ChangeAction::None => {}
            None => self.waiting.push(Waiting { due, action }),
        }
    }

    /// What the task has was compared with its inputs.
    pub fn compared(&mut self, status: InputStatus, splay: Duration, now: Duration, chance: f64) {
        let due = now + splay.mul_f64(chance);
        let due = self.unreported.as_ref().map_or(due, |earlier| earlier.due.min(due));
        self.unreported = Some(Unreported { due, status });
    }

    /// The position of the soonest action that may begin.
    fn next(&self) -> Option<usize> {
        let is_free =
            |one: &OnChange| (self.may_reload || one.action() == ChangeAction::Restart) && !self.running.contains(one);
        let free = self.waiting.iter().enumerate().filter(|(_, one)| is_free(&one.action));
        free.min_by_key(|(_, one)| one.due).map(|(position, _)| position)
    }

    /// When an action or a report is next due.
    pub fn wakes_at(&self) -> Option<Duration> {
        let action = self.next().map(|position| self.waiting[position].due);
        action
            .into_iter()
            .chain(self.unreported.as_ref().map(|one| one.due))
            .min()
    }

    /// An action to begin now. Pass it to [`Self::acted`] when it has ended.
    pub fn take_due_action(&mut self, now: Duration) -> Option<OnChange> {
        let position = self.next().filter(|position| self.waiting[*position].due <= now)?;
        let Waiting { action, .. } = self.waiting.swap_remove(position);
        self.running.push(action.clone());
        Some(action)
    }

    pub fn acted(&mut self, action: &OnChange, outcome: Result<(), String>) {
        self.running.retain(|other| other != action);
        self.failure = self.failure.take().or(outcome.err());
    }

    pub fn take_due_report(&mut self, now: Duration) -> Option<Event> {
        let Unreported { status, .. } = self.unreported.take_if(|one| one.due <= now)?;
        Some(Event::InputsCompared {
            task: self.task,
            status,
        })
    }

    /// No action waits or runs. If the task's files are up to date too, call the next two in their order.
    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    /// Whether there are changes to note on disk as acted on.
    pub fn take_acted_changes(&mut self) -> bool {
        std::mem::take(&mut self.has_changes)
    }

    pub fn finish_update(&mut self) -> Option<Event> {
        let was_updating = std::mem::take(&mut self.is_updating);
        was_updating.then(|| Event::InputsUpdated {
            task: self.task,
            failure: self.failure.take(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn each_action_is_taken_once_at_its_own_time() {
        let mut agenda = ChangeAgenda::new(0);
        let at = Duration::from_secs;
        for (seconds, written) in [
            (8, json!({"action": "signal", "signal": "SIGHUP", "splay": "9s"})),
            (2, json!({"action": "signal", "signal": "SIGHUP"})),
            (0, json!({"action": "none"})),
            (3600, json!({"action": "command", "command": ["reload"]})),
            (5, json!({})),
        ] {
            agenda.changed(from_value(written).unwrap(), at(seconds), 0.0);
        }
        assert_eq!(
            (agenda.waiting.len(), agenda.wakes_at()),
            (3, Some(at(5))),
            "only a restart may come early"
        );
        agenda.cue(Cues {
            may_reload: true,
            grant: None,
        });
        assert_eq!((agenda.wakes_at(), agenda.take_due_action(at(1))), (Some(at(2)), None));
        let signal = agenda.take_due_action(at(2)).unwrap();
        assert_eq!(signal.action(), ChangeAction::Signal);
        agenda.changed(signal, at(0), 0.0);
        assert_eq!(
            agenda.wakes_at(),
            Some(at(5)),
            "one that runs does not begin again beside itself"
        );
    }
}
