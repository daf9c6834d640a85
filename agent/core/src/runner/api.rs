//! The runner as its caller sees it.

use std::collections::HashMap;
use std::sync::Arc;

use orch_api::{Phase, Time};

use super::action::Action;
use super::event::Event;
use super::observed::Observed;
use super::state::{Pending, State};
use super::{assigning, checks, inputs, orders, reconcile, restoring, starting, stopping, teardown, traffic};
use crate::assignment::Assignment;
use crate::attempt::{Attempt, TaskId};
use crate::clock::Now;
use crate::machine::MachineFacts;
use crate::record::Record;
use crate::table::{AllocationTable, Arrival, ClusterView};
use crate::version::Version;

/// Decides all that happens to one allocation on this node.
///
/// Its caller carries out the actions that it returns, and passes each event to [`Self::handle`]. It calls
/// [`Self::reconcile`] at first, after any events, when an action says so, and whenever something that is
/// [`Observed`] may have changed. To reconcile more often does no harm.
pub struct Runner(Box<State>);

/// A new runner, with its first actions.
pub struct Started {
    pub runner: Runner,
    pub actions: Vec<Action>,
}

impl Started {
    pub(super) fn new(mut state: State) -> Self {
        Self {
            actions: state.take_actions(),
            runner: Runner(Box::new(state)),
        }
    }
}

impl Runner {
    /// For an allocation that is new to the node.
    pub fn admit(machine: Arc<MachineFacts>, Arrival { assignment, in_doubt }: Arrival) -> Started {
        let record = Record {
            assignment,
            awaits_confirmation: in_doubt,
            boot: machine.boot.clone(),
            ..Record::default()
        };
        Started::new(State::new(machine, record, None))
    }

    /// For a stored allocation. Takes its attempts out of `found`.
    pub(crate) fn restore(
        machine: Arc<MachineFacts>,
        record: Record,
        version: Option<Arc<Version>>,
        found: &mut HashMap<TaskId, Attempt>,
        runtime_id: impl Fn(&TaskId) -> Option<String>,
        now: Now,
    ) -> Started {
        let mut state = State::new(machine, record, version);
        restoring::restore(&mut state, found, runtime_id, now);
        Started::new(state)
    }

    pub fn assignment(&self) -> &Assignment {
        &self.0.record.assignment
    }

    /// For [`Observed::cluster`]. None if the table no longer has the allocation, and so the runner has no more to do.
    pub fn view(&self, table: &mut AllocationTable, now: Time) -> Option<ClusterView> {
        let mut view = table.view(self.assignment().uid, now)?;
        if self.0.record.is_complete() {
            table.note_work_is_done(view.assignment.uid);
        }
        if self.0.record.is_new() {
            view.predecessor = table.await_predecessor(&view.assignment);
        }
        Some(view)
    }

    /// Those that the drivers must be asked about, for [`Observed::attempts`].
    pub fn running_attempts(&self) -> impl Iterator<Item = TaskId> {
        self.0.record.running().map(|task| self.0.record.attempt_id(task))
    }

    pub fn handle(&mut self, event: Event, now: Now) -> Vec<Action> {
        let state = &mut *self.0;
        let clocks = now;
        let now = state.follow_clock(clocks);
        match event {
            Event::Progress { task, line } => starting::progressed(state, task, &line),
            Event::Prepared { task, outcome } => starting::prepared(state, task, outcome),
            Event::Launched { task, outcome } => starting::launched(state, task, outcome, clocks),
            Event::InputsCompared { task, status } => inputs::compared(state, task, status),
            Event::RestartRequired { task, at_once } => inputs::require_restart(state, task, at_once, now),
            Event::InputsUpdated { task, failure } => inputs::updated(state, task, failure),
            Event::StopCommandEnded { task, outcome } => stopping::stop_command_ended(state, task, outcome),
            Event::Checked { check, outcome } => checks::checked(state, check, outcome),
            Event::CheckExhausted { check, cause } => checks::exhausted(state, &check, &cause, now),
            Event::NewPortAnswers { service } => checks::new_port_answers(state, service),
            Event::Prefetched(prefetch) => assigning::prefetched(state, prefetch),
            Event::Listening => traffic::listening(state),
            Event::Drained => traffic::drained(state),
            Event::Answered(outcome) => match state.pending.take() {
                Some(Pending::Stop { task }) => stopping::stop_answered(state, task, outcome),
                Some(Pending::Signal(signalling)) => orders::signal_answered(state, signalling, outcome),
                Some(Pending::Teardown { step, goal }) => teardown::answered(state, step, goal, outcome),
                None => {}
            },
            Event::Requested(request) => state.requests.push_back(request),
            Event::Evicted { cause } => {
                state.is_evicted = true;
                state.end(Phase::Failed, cause);
            }
            Event::Panicked { launching } => restoring::start_over(state, &launching),
        }
        state.take_actions()
    }

    pub fn reconcile(&mut self, observed: &Observed) -> Vec<Action> {
        reconcile::reconcile(&mut self.0, observed);
        self.0.take_actions()
    }
}
