//! Watches over an allocation's health, and puts its status together.

use orch_api::{EventType, Health, Time};

use super::Runner;
use crate::allocation::context::Context;
use crate::ledger::Report;
use crate::volumes::probe;

impl Runner {
    /// Brings the chores and the health in line with the tasks. Returns when the health may change by itself.
    pub(super) fn observe(&mut self, now: Time) -> Option<Time> {
        let context = self.context.clone()?;
        self.checks.align(&context, &mut self.record);
        self.align_inputs(&context);
        self.align_probes(&context);
        self.align_prefetching(&context);
        if self.record.ending.is_some() {
            return None;
        }
        let (before, policy) = (self.record.health.verdict, &context.group().update);
        let next = self.record.health.observe(self.is_ready(), policy, now);
        if self.record.health.verdict != before {
            self.jot();
            if self.record.health.verdict == Health::Unhealthy {
                let message = format!("it was not healthy within {}", policy.healthy_deadline);
                self.tell(EventType::Warning, "Unhealthy", &message);
            }
        }
        next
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
            report.message = self.checks.complaint().unwrap_or_default();
        }
        if let Some(context) = &self.context
            && let group = context.group()
            && self.record.is_up()
            && !group.services.is_empty()
        {
            let scope = context.scope(None);
            let healthy = group.services.iter().filter(|one| self.record.health.allows_service(group, &one.name));
            report.services = healthy.filter_map(|service| scope.instance(service)).collect();
        }
        report
    }
}
