//! The pretended life of one allocation. No I/O.

use std::time::Duration;

use orch_api::wire::{Action, Write};
use orch_api::{Allocation, Event, EventType, Health, JobSpec, Kind, Phase, TaskState, TaskStatus, Time, Uid};
use serde_json::json;

use crate::shapes::BATCH_RUN_TIME;

/// What an agent needs of a JobVersion.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    healthy_after: Duration,
    ends_after: Option<Duration>,
}

impl Timing {
    pub(super) fn of(spec: &JobSpec) -> Self {
        let healthy_after = spec
            .groups
            .first()
            .map(|group| group.update.min_healthy_time.0)
            .unwrap_or_default();
        Self {
            healthy_after,
            ends_after: spec.r#type.is_batch().then_some(BATCH_RUN_TIME),
        }
    }
}

pub(super) struct Instance {
    /// As the cluster last showed it, or as it was last reported.
    pub(super) shown: Allocation,
    /// None until its JobVersion is here.
    started: Option<(Time, Timing)>,
    ended_at: Option<Time>,
    phase: Phase,
    health: Health,
}

impl Instance {
    pub(super) fn new(shown: Allocation) -> Self {
        Self {
            shown,
            started: None,
            ended_at: None,
            phase: Phase::Pending,
            health: Health::Starting,
        }
    }

    pub(super) fn awaits_version(&self) -> bool {
        self.phase == Phase::Pending && self.shown.is_wanted()
    }

    pub(super) fn start(&mut self, timing: Timing, now: Time, events: &mut Vec<Write>) {
        self.started = Some((now, timing));
        self.phase = Phase::Running;
        events.push(self.event("Started", "task main started with pid 4242", now));
    }

    /// Returns when it next changes by itself.
    pub(super) fn advance(&mut self, now: Time, events: &mut Vec<Write>) -> Option<Time> {
        if self.phase.is_finished() {
            return None;
        }
        let Some((started_at, timing)) = self.started else {
            self.phase = if self.shown.is_wanted() {
                Phase::Pending
            } else {
                Phase::Stopped
            };
            return None;
        };
        let healthy_at = started_at + timing.healthy_after;
        let ends_at = timing.ends_after.map(|it| started_at + it);
        if now >= healthy_at {
            self.health = Health::Healthy;
        }
        if !self.shown.is_wanted() {
            self.phase = Phase::Stopped;
            events.push(self.event("Stopping", "task main is being stopped", now));
        } else if ends_at.is_some_and(|ends_at| now >= ends_at) {
            self.phase = Phase::Succeeded;
        } else {
            return ends_at.into_iter().chain([healthy_at]).filter(|at| *at > now).min();
        }
        self.ended_at = Some(now);
        events.push(self.event("Exited", "task main exited with 0", now));
        None
    }

    pub(super) fn needs_report(&self) -> bool {
        (self.shown.status.phase, self.shown.status.health) != (self.phase, self.health)
    }

    pub(super) fn mark_reported(&mut self) {
        self.shown.status.phase = self.phase;
        self.shown.status.health = self.health;
    }

    pub(super) fn report(&self) -> Write {
        let is_running = self.phase == Phase::Running;
        let task = self.started.map(|(started_at, _)| TaskStatus {
            name: "main".into(),
            state: if is_running {
                TaskState::Running
            } else {
                TaskState::Ended
            },
            pid: is_running.then_some(4242),
            started_at: Some(started_at),
            finished_at: self.ended_at,
            exit_code: self.ended_at.map(|_| 0),
            ..TaskStatus::default()
        });
        let status = json!({
            "phase": self.phase, "message": "", "tasks": task.as_slice(), "ready": is_running, "health": self.health,
            "services": [], "prefetch": null, "restartRequest": 0, "restartDone": 0,
        });
        let metadata = &self.shown.metadata;
        Write::new(
            Action::PatchStatus,
            Kind::Allocation,
            metadata.key(),
            &json!({"status": status}),
        )
        .if_uid(metadata.uid)
    }

    fn event(&self, reason: &str, message: &str, now: Time) -> Write {
        let source = format!("agent/{}", self.shown.spec.node_name);
        let event = Event::warning(&self.shown, reason, message.into(), &source, now, Uid::random());
        Write::create(&Event {
            r#type: EventType::Normal,
            ..event
        })
    }
}
