//! One allocation on a model agent: its phase, its health, and its restarts for changed inputs.

use std::time::Duration;

use orch_api::{Allocation, AllocationStatus, Health, JobVersion, Phase, Prefetch, TaskStatus};
use serde_json::{Value, json};

use crate::simulation::Environment;
use crate::user::BAD_COMMAND;

pub(crate) struct Task {
    pub(crate) allocation: Allocation,
    pub(crate) phase: Phase,
    /// What happens next by itself, and when.
    pub(crate) next: Option<(Duration, Phase)>,
    pub(crate) health: Health,
    /// It has been given its local volumes.
    pub(crate) has_folders: bool,
    pub(crate) never_runs_twice: bool,
    /// The Node that it was placed on is gone.
    pub(crate) is_orphan: bool,
    /// An operator has wrongly said that its node is off.
    pub(crate) may_run_twice: bool,
    /// When the verdict on the latest start falls.
    judged_at: Option<Duration>,
    is_bad: bool,
    is_batch: bool,
    restart_request: u32,
    restart_done: u32,
}

impl Task {
    pub(crate) fn new(allocation: &Allocation, version: Option<JobVersion>) -> Self {
        let template = version.map(|version| version.spec.template).unwrap_or_default();
        Self {
            allocation: allocation.clone(),
            phase: Phase::Pending,
            next: None,
            health: Health::Starting,
            has_folders: false,
            never_runs_twice: template
                .groups
                .iter()
                .any(|group| group.exclusive == Some(true) || !group.disconnect.replace),
            is_orphan: false,
            may_run_twice: false,
            judged_at: None,
            is_bad: template.groups.iter().any(|group| group.tasks[0].command == [BAD_COMMAND]),
            is_batch: template.r#type.is_batch(),
            restart_request: 0,
            restart_done: 0,
        }
    }

    pub(crate) fn step(&mut self, environment: &mut Environment) {
        let now = environment.now;
        self.phase = self.next.take_if(|(at, _)| *at <= now).map_or(self.phase, |(_, phase)| phase);
        if self.phase == Phase::Running
            && self.health == Health::Starting
            && *self.judged_at.get_or_insert_with(|| environment.within(Duration::from_secs(3))) <= now
        {
            self.health = if self.is_bad { Health::Unhealthy } else { Health::Healthy };
        }
    }

    pub(crate) fn observe(&mut self, allocation: &Allocation, environment: &mut Environment) {
        self.allocation = allocation.clone();
        if allocation.spec.restart_grant > self.restart_done {
            (self.restart_done, self.health, self.judged_at) = (allocation.spec.restart_grant, Health::Starting, None);
        }
        if self.next.is_none() && allocation.is_wanted() && allocation.status.phase == self.phase {
            self.next = match self.phase {
                Phase::Pending if self.has_folders => {
                    Some((environment.within(Duration::from_secs(1)), Phase::Running))
                }
                Phase::Running if self.is_batch => {
                    Some((environment.within(Duration::from_secs(20)), Phase::Succeeded))
                }
                _ => None,
            };
        }
    }

    pub(crate) fn sees_changed_secret(&mut self) {
        self.restart_request = self.restart_done + 1;
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.phase.is_finished() || self.next.is_some_and(|(_, next)| next == Phase::Stopped)
    }

    pub(crate) fn serves(&self) -> bool {
        self.phase == Phase::Running && self.health == Health::Healthy && !self.is_stopping()
    }

    /// The patch that makes `stored` true, unless it is.
    pub(crate) fn report(&self, stored: &AllocationStatus) -> Option<Value> {
        let Self { phase, health, restart_request, restart_done, .. } = *self;
        let ready = phase == Phase::Running && health == Health::Healthy;
        let version = self.allocation.spec.next_version.to_string();
        let prefetch = (!version.is_empty()).then(|| Box::new(Prefetch { version, ..Prefetch::default() }));
        let said =
            (stored.phase, stored.health, stored.ready, stored.restart_request, stored.restart_done, &stored.prefetch);
        let is_news =
            !stored.phase.is_finished() && said != (phase, health, ready, restart_request, restart_done, &prefetch);
        is_news.then(|| {
            json!({"status": {
                "phase": phase, "message": "", "tasks": [TaskStatus::default()], "health": health, "ready": ready,
                "restartRequest": restart_request, "restartDone": restart_done, "prefetch": prefetch,
            }})
        })
    }
}
