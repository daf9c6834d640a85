//! Keeps the connections of the service network and of proxies from an allocation that is not listening yet, and from
//! one that is to stop.

use std::sync::Arc;
use std::time::Duration;

use orch_api::Bug;
use orch_api::wire::ingress::LONGEST_RELEASE;

use super::action::Action;
use super::observed::Observed;
use super::operation::{Operation, OperationId};
use super::state::{State, Wait};
use crate::record::stop::{LONGEST_LEAVE, StopStage};
use crate::workload::Workload;

/// A drain has shorter limits of its own. This is for one that hangs.
const LONGEST_DRAIN: Duration = Duration::from_secs(10);
/// For open connections. A pool's never end, and are the task's to close when it is told to stop.
const CONNECTIONS_PATIENCE: Duration = Duration::from_secs(5);
/// Where the successor starts only afterwards, so that waiting lengthens an outage.
const EXCLUSIVE_PATIENCE: Duration = Duration::from_secs(1);

/// A task is about to start. A check would say when it takes connections; without one, its sockets do.
pub(super) fn expect_opening(state: &mut State, workload: &Workload, task: usize, observed: &Observed) {
    let group = workload.group();
    let is_unchecked = !group.services.is_empty() && group.checks.is_empty();
    if is_unchecked && is_sent_to(workload, observed) && state.record.tasks[task].is_lasting() {
        end(state, OperationId::Listening, state.opening);
        state.opening = Wait::Due;
    }
}

pub(super) fn align(state: &mut State, observed: &Observed) {
    let Some(workload) = state.workload.clone() else { return };
    if state.opening == Wait::Due && state.record.is_up() {
        state.opening = Wait::UnderWay;
        state.begin(OperationId::Listening, Operation::AwaitListening, &workload);
    }
    if !is_leaving(state, &workload) || awaits_withdrawal(state, observed) {
        end(state, OperationId::Drain, state.drain);
        state.drain = Wait::Due;
    } else if state.drain == Wait::Due && is_sent_to(&workload, observed) {
        let patience = if workload.group().is_exclusive() {
            EXCLUSIVE_PATIENCE
        } else {
            CONNECTIONS_PATIENCE
        };
        state.drain = Wait::UnderWay;
        state.begin(OperationId::Drain, Operation::Drain { patience }, &workload);
    }
}

fn is_sent_to(workload: &Workload, observed: &Observed) -> bool {
    observed.network.is_some() || (workload.group().is_behind_proxy() && !Bug::ProxiesAreNotAwaited.is_planted())
}

/// Its predecessor stops once it is healthy, and a proxy would then have nothing to send to.
pub(super) fn delays_health(state: &State, workload: &Workload) -> bool {
    state.opening != Wait::Over
        && !state.record.assignment.spec.replaces.is_empty()
        && workload.group().is_behind_proxy()
}

/// How long after the stop began a drain that is under way is given up.
pub(super) fn drain_limit(state: &State) -> Option<Duration> {
    let is_behind_proxy = state.workload.as_ref()?.group().is_behind_proxy();
    let for_proxies = if is_behind_proxy {
        LONGEST_RELEASE
    } else {
        Duration::ZERO
    };
    (state.drain == Wait::UnderWay).then_some(LONGEST_DRAIN + for_proxies)
}

fn is_leaving(state: &State, workload: &Arc<Workload>) -> bool {
    let mut stops = state.record.tasks.iter().filter_map(|task| task.stop.as_ref());
    !workload.group().services.is_empty() && !state.record.is_up() && stops.any(|stop| stop.stage == StopStage::Leaving)
}

/// While the cluster offers a service, a node that sends nothing to it may only have yet to hear of it.
fn awaits_withdrawal(state: &State, observed: &Observed) -> bool {
    let mut stops = state.record.tasks.iter().filter_map(|task| task.stop.as_ref());
    observed.cluster.is_offered && stops.all(|stop| observed.now.wall < stop.began + LONGEST_LEAVE)
}

fn end(state: &mut State, operation: OperationId, wait: Wait) {
    if wait == Wait::UnderWay {
        state.act(Action::Cancel(operation));
    }
}

pub(super) fn listening(state: &mut State) {
    end(state, OperationId::Listening, state.opening);
    state.opening = Wait::Over;
}

pub(super) fn drained(state: &mut State) {
    end(state, OperationId::Drain, state.drain);
    state.drain = Wait::Over;
}

/// After a panic, when an operation may have been lost.
pub(super) fn start_over(state: &mut State) {
    for wait in [&mut state.opening, &mut state.drain] {
        if *wait == Wait::UnderWay {
            *wait = Wait::Due;
        }
    }
}
