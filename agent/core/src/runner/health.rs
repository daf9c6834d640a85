//! Judges an allocation's health, and puts its status together.

use std::sync::Arc;

use orch_api::{EventType, Health, HealthCheck, Service, ServiceInstance, Time};

use super::observed::Observed;
use super::state::{State, Wait};
use super::{checks, traffic};
use crate::record::health::Condition;
use crate::record::status;
use crate::report::Report;
use crate::workload::Workload;

pub(super) fn is_ready(state: &State) -> bool {
    state.record.is_up()
        && state
            .workload
            .iter()
            .all(|workload| state.record.health.allows_ready(workload.group()))
}

/// For an allocation that is not ending. Returns when the health may change by itself.
pub(super) fn judge(state: &mut State, workload: &Arc<Workload>, now: Time) -> Option<Time> {
    let has_recovered = state.record.forget_old_crashes(now);
    let before = state.record.health.verdict;
    let policy = &workload.group().update;
    let fault = state.spec_error.clone().or(state.record.reload_failure());
    if fault.is_some() {
        state.record.health.verdict = Health::Unhealthy;
    } else if state.record.crash_loop().is_some() {
        state.record.health.relapse();
    }
    let trouble = state
        .record
        .crash_loop()
        .map(|it| format!("it keeps crashing: {it}"))
        .or(fault);
    let is_well =
        is_ready(state) && state.record.is_settled() && trouble.is_none() && !traffic::delays_health(state, workload);
    let is_confirmed = policy.health_check == HealthCheck::Running || confirm(state, workload, is_well, now);
    let condition = Condition {
        is_up: state.record.is_up(),
        is_well,
        is_confirmed,
    };
    let judged_at = state.record.health.observe(condition, workload.group(), now);
    if state.record.health.verdict != before || has_recovered {
        state.save_in_background();
    }
    if state.record.health.verdict == Health::Unhealthy && before != Health::Unhealthy {
        let lapse = if before == Health::Healthy {
            checks::first_failure(state)
        } else {
            None
        };
        let message = trouble
            .or(lapse)
            .unwrap_or_else(|| format!("it was not healthy within {}", policy.healthy_deadline));
        state.event(EventType::Warning, "Unhealthy", message);
    }
    state.record.recovers_at(now).into_iter().chain(judged_at).min()
}

/// The checks' last results may be older than the time for which it has been ready, so they are run once more.
fn confirm(state: &mut State, workload: &Arc<Workload>, is_well: bool, now: Time) -> bool {
    let is_due = is_well && state.record.health.has_min_healthy_time(&workload.group().update, now);
    if is_due && !state.is_confirming {
        checks::cancel_checks(state);
        checks::align_checks(state, workload);
    }
    state.is_confirming = is_due;
    is_due && state.checks.values().all(|check| check.has_result)
}

/// `obstacle` says what outside the record delays it.
pub(super) fn report(state: &State, observed: &Observed, finish_is_stored: bool, obstacle: Option<&str>) -> Report {
    let record = &state.record;
    let mut report = status::report(record, finish_is_stored, obstacle);
    report.ready = is_ready(state);
    report.address = observed.address();
    report.prefetch = state
        .prefetching
        .as_ref()
        .and_then(|under_way| under_way.outcome.clone())
        .map(Box::new);
    if report.message.is_empty() {
        let moved = record.health.moved.keys().next();
        let moved = moved.map(|name| format!("the new port of the service {name} takes no connections"));
        let trouble = state.spec_error.clone().or(checks::first_failure(state)).or(moved);
        report.message = trouble.or(status::remark(record)).unwrap_or_default();
    }
    if let Some(workload) = &state.workload
        && let group = workload.group()
        && record.is_up()
        && state.spec_error.is_none()
        && !group.services.is_empty()
    {
        let scope = workload.scope(observed.node.clone(), observed.address(), None);
        let healthy = group
            .services
            .iter()
            .filter(|one| record.health.allows_service(group, &one.name));
        let instance = |service: &Service| match record.health.moved.get(&service.name) {
            Some(port) => scope.instance(&Service {
                port: port.clone(),
                ..service.clone()
            }),
            None => scope.instance(service),
        };
        let starting = state.opening != Wait::Over;
        report.services = healthy
            .filter_map(instance)
            .map(|it| ServiceInstance { starting, ..it })
            .collect();
    }
    report
}
