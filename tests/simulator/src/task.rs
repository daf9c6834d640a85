//! One allocation on a model agent: its phase, its health, and the turns in which it takes changes.

use std::time::Duration;

use orch_api::{
    Allocation, AllocationStatus, ConfigMap, Crashes, Health, Input, JobVersion, Kind, ObjectKey, Phase, Prefetch,
    Release, Resource, TaskStatus,
};
use orch_state::State;
use serde_json::{Value, json};

use crate::environment::Environment;
use crate::user::{BAD, CRASHING, SETTING};

pub(crate) struct Task {
    pub(crate) allocation: Allocation,
    pub(crate) phase: Phase,
    /// What happens next by itself, and when.
    pub(crate) next: Option<(Duration, Phase)>,
    pub(crate) health: Health,
    /// It has been given its local volumes.
    pub(crate) has_folders: bool,
    pub(crate) never_runs_twice: bool,
    pub(crate) is_stranded: bool,
    /// The Node that it was placed on is gone.
    pub(crate) is_orphan: bool,
    /// An operator has wrongly said that its node is off.
    pub(crate) may_run_twice: bool,
    /// When the verdict on the latest start falls.
    judged_at: Option<Duration>,
    /// Of its version, as of its last turn.
    is_bad: bool,
    /// It turns healthy, and then keeps crashing.
    crashes_late: bool,
    is_crashing: bool,
    /// The value of its job's config map that it runs with, and the latest that the node has seen.
    pub(crate) setting: Option<String>,
    seen: Option<(Input, String)>,
    is_batch: bool,
    restart_done: u32,
}

fn is_bad(spec: &orch_api::JobSpec) -> bool {
    spec.groups
        .iter()
        .any(|group| group.tasks[0].command == [BAD] || group.checks.iter().any(|check| check.name == BAD))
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
            is_stranded: false,
            may_run_twice: false,
            judged_at: None,
            is_bad: is_bad(&template),
            crashes_late: template.groups.iter().any(|group| group.tasks[0].command == [CRASHING]),
            is_crashing: false,
            setting: None,
            seen: None,
            is_batch: template.r#type.is_batch(),
            restart_done: 0,
        }
    }

    pub(crate) fn step(&mut self, environment: &mut Environment) {
        let now = environment.now;
        self.phase = self
            .next
            .take_if(|(at, _)| *at <= now)
            .map_or(self.phase, |(_, phase)| phase);
        if self.phase == Phase::Running
            && self.health == Health::Starting
            && *self
                .judged_at
                .get_or_insert_with(|| environment.within(Duration::from_secs(3)))
                <= now
        {
            let is_bad = self.is_bad || self.setting.as_deref() == Some(BAD);
            self.health = if is_bad { Health::Unhealthy } else { Health::Healthy };
        }
        let has_crashed = self.judged_at.is_some_and(|at| at + Duration::from_secs(8) <= now);
        if self.crashes_late && self.health == Health::Healthy && has_crashed {
            self.health = Health::Unhealthy;
            self.is_crashing = true;
        }
    }

    pub(crate) fn observe(&mut self, allocation: &Allocation, state: &State, environment: &mut Environment) {
        self.allocation = allocation.clone();
        if !self.is_batch
            && !self.phase.is_finished()
            && let Some(map) = state.object::<ConfigMap>(&ObjectKey::new("default", &allocation.spec.job))
        {
            let value = map.data[SETTING].to_string();
            self.setting.get_or_insert_with(|| value.clone());
            self.seen = Some((Input::of(ConfigMap::KIND, &map.metadata), value));
        }
        if allocation.spec.restart_grant > self.restart_done {
            self.restart_done = allocation.spec.restart_grant;
            self.health = Health::Starting;
            self.judged_at = None;
            self.setting = self.seen.clone().map(|(_, value)| value);
            self.is_crashing = false;
            let version = state.object::<JobVersion>(&allocation.version_key());
            self.is_bad = version.map_or(self.is_bad, |version| is_bad(&version.spec.template));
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

    pub(crate) fn is_stopping(&self) -> bool {
        self.phase.is_finished() || self.next.is_some_and(|(_, next)| next == Phase::Stopped)
    }

    pub(crate) fn serves(&self) -> bool {
        self.phase == Phase::Running && self.health == Health::Healthy && !self.is_stopping()
    }

    /// The patch that makes `stored` true, so far as `version` has the fields, unless it is.
    pub(crate) fn report(&self, stored: &AllocationStatus, version: &Release) -> Option<Value> {
        let Self {
            phase,
            health,
            restart_done,
            ..
        } = *self;
        let ready = phase == Phase::Running && health == Health::Healthy;
        let next = self.allocation.spec.next_version.to_string();
        let prefetch = (!next.is_empty()).then(|| {
            Box::new(Prefetch {
                version: next,
                ..Prefetch::default()
            })
        });
        let restart_request = restart_done
            + u32::from(
                self.seen
                    .as_ref()
                    .is_some_and(|(_, value)| Some(value) != self.setting.as_ref()),
            );
        let crashes = self.is_crashing.then(|| {
            Box::new(Crashes {
                count: 2,
                ..Crashes::default()
            })
        });
        let inputs = Vec::from_iter(self.seen.iter().map(|(input, _)| input.clone()));
        let said = (
            stored.phase,
            stored.health,
            stored.ready,
            stored.restart_request,
            stored.restart_done,
            &stored.prefetch,
        );
        let is_news = said != (phase, health, ready, restart_request, restart_done, &prefetch)
            || (*version == Release::current()
                && (&stored.crashes, &stored.inputs, stored.stranded) != (&crashes, &inputs, self.is_stranded));
        (is_news && !stored.phase.is_finished()).then(|| {
            let mut patch = json!({"status": {
                "phase": phase, "message": "", "tasks": [TaskStatus::default()], "health": health, "ready": ready,
                "restartRequest": restart_request, "restartDone": restart_done, "prefetch": prefetch,
                "crashes": crashes, "inputs": inputs, "stranded": self.is_stranded,
            }});
            Kind::Allocation.withhold(&mut patch, version);
            patch
        })
    }
}
