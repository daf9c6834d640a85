//! Watches over an allocation's health, and puts its status together.

use std::sync::Arc;

use orch_api::{EventType, Health, HealthCheck, Service, Time};

use super::Runner;
use crate::allocation::checks::{Checks, try_new_port};
use crate::allocation::context::Context;
use crate::allocation::health::Signs;
use crate::ledger::Report;
use crate::volumes::probe;

impl Runner {
    /// Brings the chores and the health in line with the tasks. Returns when the health may change by itself.
    pub(super) fn observe(&mut self, now: Time) -> Option<Time> {
        let context = self.context.clone()?;
        self.checks.align(&context, &mut self.record);
        let fit_at = self.align_inputs(&context, now);
        self.align_port_trials(&context);
        self.align_probes(&context);
        self.align_prefetching(&context);
        if self.record.ending.is_some() {
            return None;
        }
        let (has_recovered, recovers_at) = self.record.forgive_crashes(now);
        let (before, policy) = (self.record.health.verdict, &context.group().update);
        let fault = self.misfit.clone().or(self.record.reload_failure());
        if fault.is_some() {
            self.record.health.verdict = Health::Unhealthy;
        } else if self.record.crash_loop().is_some() {
            self.record.health.relapse();
        }
        let trouble = self.record.crash_loop().map(|it| format!("it keeps crashing: {it}")).or(fault);
        let is_well = self.is_ready() && self.record.is_settled() && trouble.is_none();
        let is_confirmed = policy.health_check == HealthCheck::Running || self.confirm(&context, is_well, now);
        let signs = Signs { is_up: self.record.is_up(), is_well, is_confirmed };
        let judged_at = self.record.health.observe(signs, context.group(), now);
        if self.record.health.verdict != before || has_recovered {
            self.jot();
        }
        if self.record.health.verdict == Health::Unhealthy && before != Health::Unhealthy {
            let lapse = self.checks.complaint().filter(|_| before == Health::Healthy);
            let message =
                trouble.or(lapse).unwrap_or_else(|| format!("it was not healthy within {}", policy.healthy_deadline));
            self.tell(EventType::Warning, "Unhealthy", &message);
        }
        [fit_at, recovers_at, judged_at].into_iter().flatten().min()
    }

    /// The checks' last results may be older than the time for which it has been ready, so they are run once more.
    fn confirm(&mut self, context: &Arc<Context>, is_well: bool, now: Time) -> bool {
        let is_ripe = is_well && self.record.health.is_ripe(&context.group().update, now);
        if !std::mem::replace(&mut self.is_confirming, is_ripe) && is_ripe {
            self.checks = Checks::default();
            self.checks.align(context, &mut self.record);
        }
        is_ripe && self.checks.have_results()
    }

    fn align_port_trials(&mut self, context: &Arc<Context>) {
        if !self.is_ready() {
            return self.port_trials.clear();
        }
        for (service, old) in &self.record.health.moved {
            let trial = || context.spawn(try_new_port(context.clone(), service.clone(), old.clone()));
            self.port_trials.entry(service.clone()).or_insert_with(trial);
        }
    }

    fn align_probes(&mut self, context: &Context) {
        let tasks = &self.record.tasks;
        self.probes.retain(|(index, attempt, _)| tasks[*index].is_up() && tasks[*index].attempt == *attempt);
        for (index, (task, record)) in context.group().tasks.iter().zip(tasks).enumerate() {
            if let Some(plugin) = task.csi_plugin.as_ref().filter(|_| record.is_up())
                && self.probes.iter().all(|(probed, ..)| *probed != index)
            {
                let probing =
                    probe(self.agent.clone(), context.assignment.key.clone(), context.uid(), index, plugin.clone());
                self.probes.push((index, record.attempt, context.spawn(probing)));
            }
        }
    }

    fn is_ready(&self) -> bool {
        self.record.is_up() && self.context.iter().all(|context| self.record.health.allows_ready(context.group()))
    }

    pub(super) fn report(&self, finish_is_stored: bool, obstacle: Option<&str>) -> Report {
        let mut report = self.record.report(finish_is_stored, obstacle);
        report.ready = self.is_ready();
        report.prefetch = self.prefetching.as_ref().and_then(|under_way| under_way.outcome.clone()).map(Box::new);
        if report.message.is_empty() {
            let mut moved = self.record.health.moved.keys();
            let moved = moved.next().map(|name| format!("the new port of the service {name} takes no connections"));
            report.message =
                self.misfit.clone().or(self.checks.complaint()).or(moved).or(self.record.remark()).unwrap_or_default();
        }
        if let Some(context) = &self.context
            && let group = context.group()
            && self.record.is_up()
            && self.misfit.is_none()
            && !group.services.is_empty()
        {
            let scope = context.scope(None);
            let healthy = group.services.iter().filter(|one| self.record.health.allows_service(group, &one.name));
            let instance = |service: &Service| match self.record.health.moved.get(&service.name) {
                Some(port) => scope.instance(&Service { port: port.clone(), ..service.clone() }),
                None => scope.instance(service),
            };
            report.services = healthy.filter_map(instance).collect();
        }
        report
    }
}
