//! A canary that errs under traffic is not promoted by itself, and no other is blamed for its errors.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::{Group, Job, Object, ObjectKey, Rollout, RolloutState, Text};

use super::facts::{Check, Scene};
use crate::clock::seconds;
use crate::control_plane::ObjectChange;
use crate::host::Instance;
use crate::situation::{Coverage, Situation};
use crate::violation::{Invariant, Verdict};
use crate::workload::Program;

/// Covers a proxy's way back to a server.
const RECONNECTING: Duration = seconds(3);

#[derive(Default)]
pub(super) struct Trials {
    pub(super) coverage: Coverage,
    /// By job and group, when its canaries could last not have been compared with instances that work.
    unfit_at: BTreeMap<(ObjectKey, Text), Duration>,
}

pub(super) fn has_failed_by_errors(rollout: &Rollout) -> bool {
    rollout.message.contains("of their requests with an error")
}

fn errs(group: &Group) -> bool {
    Program::of(&group.tasks[0]) == Program::Errs
}

impl Check for Trials {
    fn written(&mut self, change: &ObjectChange, scene: &Scene) -> Verdict {
        let (Object::Job(job), Some(old)) = (&*change.object, change.before::<Job>()) else {
            return Ok(());
        };
        let key = job.metadata.key();
        for group in job.spec.groups.iter().filter(|group| group.has_routes()) {
            let [Some(before), Some(after)] = [old, job].map(|job| job.status.group(&group.name)?.rollout.as_ref())
            else {
                continue;
            };
            if has_failed_by_errors(after) && !has_failed_by_errors(before) {
                self.coverage.reach(Situation::CanaryFailsByItsErrors);
                Invariant::CanariesAreJudgedByTheirErrors
                    .require(errs(group), || format!("{key} works, and fails: {}", after.message))?;
            }
            let is_promoted = (before.state, after.state) == (RolloutState::Progressing, RolloutState::Progressing)
                && (before.canaries > 0 && after.canaries == 0)
                && (before.version, before.run) == (after.version, after.run);
            if is_promoted && job.status.controls.promoted < after.version && self.was_fair(job, group, after, scene) {
                self.coverage.reach(Situation::CanaryPassesUnderTraffic);
                Invariant::CanariesAreJudgedByTheirErrors.require(!errs(group), || {
                    format!("{key} answers a fifth of its requests with an error, and is promoted")
                })?;
            }
        }
        Ok(())
    }

    fn look(&mut self, instances: &[Instance], scene: &Scene) -> Verdict {
        let Some(proxy) = scene.world.ingress.proxies.first() else {
            return Ok(());
        };
        for job in scene.world.plane.store.all::<Job>() {
            let key = job.metadata.key();
            for group in job.spec.groups.iter().filter(|group| group.update.canaries > 0) {
                let is_own = |one: &&Instance| one.main.run.slot.job == key && one.main.run.slot.group == group.name;
                let is_new = |one: &&Instance| one.group().tasks == group.tasks;
                let (new, old): (Vec<_>, Vec<_>) = instances.iter().filter(is_own).partition(is_new);
                let is_sick = |one: &&Instance| one.group().checks.iter().any(|check| one.main.is_sick(check));
                let is_served = |one: &&Instance| {
                    one.is_healthy(scene.now) && proxy.instances().any(|(uid, _)| uid == one.main.run.allocation())
                };
                let is_fit = old.iter().any(is_served) && !old.iter().any(|one| errs(one.group()));
                if (!is_fit && !new.is_empty()) || new.iter().any(is_sick) {
                    self.unfit_at.insert((key.clone(), group.name.clone()), scene.now);
                }
            }
        }
        Ok(())
    }
}

impl Trials {
    /// Whether there has been traffic, a yardstick and no fault ever since the version was applied.
    fn was_fair(&self, job: &Job, group: &Group, rollout: &Rollout, scene: &Scene) -> bool {
        let mut versions = scene.facts.versions_of(job.metadata.uid, &group.name);
        let Some((version, _)) = versions.find(|(version, _)| version.id.generation == rollout.version) else {
            return false;
        };
        let unfit_at = self.unfit_at.get(&(job.metadata.key(), group.name.clone()));
        scene.world.ingress.requests > 0
            && scene.world.causes.faults_end + RECONNECTING < version.at
            && unfit_at.is_none_or(|at| *at <= version.at)
    }
}
