//! Takes every step that the record and the world now call for. It starts from the record each time, so a restart
//! needs no path of its own.

use std::time::Duration;

use orch_api::{EventType, Phase, Span, Time};

use super::action::Action;
use super::observed::Observed;
use super::state::{Activity, Goal, Removal, State};
use super::{assigning, checks, health, inputs, orders, starting, stopping, teardown, traffic};
use crate::record::step::{Facts, LONGEST_POSTSTOP, Step, Storage, decide, may_report_finish};
use crate::record::stop::StopPurpose;
use crate::report::Report;

pub(super) const DRIVER_RETRY: Duration = Duration::from_millis(250);

/// How things stand before a step.
struct Situation {
    facts: Facts,
    report: Report,
    /// Something outside the record delays it.
    has_obstacle: bool,
    /// When its health, or what its tasks may be told, changes by itself.
    changes_at: Option<Time>,
}

pub(super) fn reconcile(state: &mut State, observed: &Observed) {
    if state.pending.is_some() {
        return;
    }
    state.follow_clock(observed.now);
    if std::mem::take(&mut state.has_old_secrets) {
        return teardown::begin(state, Goal::EraseSecrets, observed);
    }
    assigning::take_assignment(state, &observed.cluster.assignment);
    let fetch_failure = assigning::take_version(state, observed);
    stopping::collect_exits(state, observed);
    assigning::decline_if_overtaken(state);
    starting::align_inventory(state, observed);
    orders::take_requests(state, observed.now.wall);
    if observed.cluster.shown.is_some() {
        stopping::restart_the_abandoned(state, observed);
        starting::follow_address(state, observed);
    }
    while state.pending.is_none() {
        starting::call_off_unwanted_launches(state);
        let mut situation = assess(state, observed, fetch_failure.as_deref());
        let until = match decide(&state.record, situation.facts) {
            Step::Wait(until) => until.into_iter().chain(situation.changes_at).min(),
            step => match take(state, step, observed) {
                Ok(()) => continue,
                Err(cause) => {
                    situation.report.message = cause;
                    Some(observed.now.wall + DRIVER_RETRY)
                }
            },
        };
        state.call_failure = None;
        return rest(state, situation, until, observed);
    }
}

/// Brings the operations and the health in line with the tasks. Returns when either may change by itself.
fn align(state: &mut State, now: Time) -> Option<Time> {
    let workload = state.workload.clone()?;
    checks::align_checks(state, &workload);
    let fit_at = inputs::align(state, &workload, now);
    if health::is_ready(state) {
        checks::probe_new_ports(state, &workload);
    } else {
        checks::cancel_port_probes(state);
    }
    checks::align_plugin_probes(state, &workload);
    assigning::align_prefetching(state, &workload);
    if state.record.ending.is_some() {
        return None;
    }
    health::judge(state, &workload, now).into_iter().chain(fit_at).min()
}

fn assess(state: &mut State, observed: &Observed, fetch_failure: Option<&str>) -> Situation {
    let Observed {
        cluster, durability, ..
    } = observed;
    let now = observed.now.wall;
    let storage = state.storage(durability);
    let predecessor = if state.record.is_new() {
        cluster.predecessor.as_ref()
    } else {
        None
    };
    // The wait for a predecessor does not count against its deadline, nor that for what only a controller can attach.
    let awaits_volumes = state.record.is_new() && !state.record.assignment.spec.volumes.is_empty();
    if std::mem::replace(&mut state.was_held_up, predecessor.is_some() || awaits_volumes) {
        state.record.health.begin(now);
    }
    state.record.health.note_contact(false, now);
    let changes_at = align(state, now);
    traffic::align(state, observed);

    let obstacle = match (&durability.failure, fetch_failure, predecessor) {
        (Some(cause), ..) if storage == Storage::Failing => Some(format!("the node cannot store its state: {cause}")),
        (_, Some(cause), _) if state.record.is_blank() => Some(cause.to_owned()),
        (.., Some(key)) => Some(format!("waiting for {} to end", key.name)),
        _ => starting::progress(state),
    };
    let record = &state.record;
    let mut report = health::report(state, observed, may_report_finish(record, storage), obstacle.as_deref());
    report.stranded = starting::is_stranded(state, storage, observed);

    let facts = Facts {
        now,
        storage,
        is_acknowledged: cluster
            .shown
            .as_ref()
            .is_some_and(|shown| report.is_shown_by(shown, &cluster.cluster_version)),
        controllers_are_away: observed.health.controllers_are_away,
        is_shutting_down: observed.health.is_shutting_down,
        is_withdrawn: !cluster.is_offered,
        drain_limit: traffic::drain_limit(state),
        is_disowned: cluster.is_disowned,
        has_predecessor: predecessor.is_some(),
        has_version: record
            .version
            .as_ref()
            .is_some_and(|own| *own == record.assignment.version_key()),
        preparing: tasks_that(state, |activity| matches!(activity, Activity::Preparing { .. })),
        launching: tasks_that(state, |activity| matches!(activity, Activity::Launching { .. })),
        timeout: timeout(state),
    };
    // What a start waits for may have to come from the API. Only a wait with a reason is reported, and so acknowledged.
    let is_cut_off = facts.preparing != 0 && obstacle.is_some() && !facts.is_acknowledged;
    state.record.health.note_contact(is_cut_off, now);
    Situation {
        facts,
        report,
        has_obstacle: obstacle.is_some(),
        changes_at,
    }
}

/// A bit for each task whose activity is such.
fn tasks_that(state: &State, is_such: fn(&Activity) -> bool) -> u64 {
    state
        .activities
        .iter()
        .enumerate()
        .filter(|(_, activity)| is_such(activity))
        .map(|(task, _)| 1 << task)
        .sum()
}

fn timeout(state: &State) -> Option<Duration> {
    Some(state.workload.as_ref()?.group().timeout?.0)
}

/// An error says why the step must be tried again.
fn take(state: &mut State, step: Step, observed: &Observed) -> Result<(), String> {
    let now = observed.now.wall;
    match step {
        Step::Start(task) => starting::start(state, task, observed),
        Step::BeginStop(task) => stopping::begin_stop(state, task, StopPurpose::End, now),
        Step::AdvanceStop(task) => stopping::advance(state, task, observed)?,
        Step::Abandon(task) => {
            state.cancel_activity(task);
            state.record.tasks[task].abandon();
        }
        Step::AdmitPoststop(task) => {
            state.record.tasks[task].deadline = Some(now + LONGEST_POSTSTOP);
            state.save();
        }
        Step::Proceed => {
            state.record.awaits_confirmation = false;
            state.save();
        }
        Step::ApplyGrant => {
            state.event(
                EventType::Normal,
                "Updating",
                "its turn has come to take what has changed",
            );
            state.record.apply_grant(now);
            state.save();
        }
        Step::Fail(task) => {
            state.record.fail_for(task);
            state.save();
        }
        Step::TimeOut => {
            let timeout = Span(timeout(state).unwrap_or_default());
            state.end(Phase::Failed, format!("it ran longer than its timeout of {timeout}"));
        }
        Step::Pause => {
            state.event(EventType::Normal, "Stopping", "its node is shutting down");
            for task in 0..state.record.tasks.len() {
                state.record.begin_stop(task, StopPurpose::Restart, now);
            }
            state.save();
        }
        Step::Complete => state.end(Phase::Succeeded, String::new()),
        Step::GiveUp => state.end(Phase::Stopped, String::new()),
        Step::Finish => match state.call_failure.take() {
            Some(cause) => return Err(cause),
            None => teardown::begin(state, Goal::Finish, observed),
        },
        Step::Wait(_) => {}
    }
    Ok(())
}

/// No step is due before `until`: publishes the status, and clears away what is no longer needed.
fn rest(state: &mut State, situation: Situation, mut until: Option<Time>, observed: &Observed) {
    let Situation {
        facts,
        report,
        has_obstacle,
        ..
    } = situation;
    let is_blank = state.record.is_blank();
    let is_starting = state.record.is_new() && (facts.preparing | facts.launching) != 0;
    // A wait of a moment is not worth a write.
    let is_brief = is_blank || facts.storage == Storage::UnderWay || is_starting;
    if has_obstacle || report.stranded || state.was_stranded || !is_brief {
        state.was_stranded = report.stranded;
        state.act(Action::Publish(Box::new(report)));
    }
    let may_go = observed.cluster.is_absent && (state.record.finished || is_blank);
    if !may_go || observed.cluster.kept_until.is_some() {
        state.removal = Removal::NotBegun;
    }
    if facts.storage == Storage::Stored && state.removal != Removal::FolderIsGone {
        for attempt in std::mem::take(&mut state.spent) {
            state.act(Action::Forget(attempt));
        }
    }
    if may_go {
        until = observed
            .cluster
            .kept_until
            .or_else(|| teardown::remove(state, facts.storage, observed));
    }
    if let Some(until) = until {
        state.act(Action::WakeAt(until));
    }
}
