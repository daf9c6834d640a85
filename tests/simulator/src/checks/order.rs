//! Tasks start, stop and reload in the order that their job gives.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use orch_api::{ConditionType, Job, Lifecycle, Object, ObjectKey};

use super::facts::{Check, Scene};
use crate::clock::milliseconds;
use crate::control_plane::ObjectChange;
use crate::violation::{Invariant, Verdict};
use crate::workload::{Happening, Run};

/// What a program takes to set up its handler for a reload.
const FIRST_MOMENT: Duration = milliseconds(500);

#[derive(Default)]
pub(super) struct Order {
    prestarts: Vec<Rc<Run>>,
    /// When each job last ceased to be Ready or Complete. None while it is.
    met_until: BTreeMap<ObjectKey, Option<Duration>>,
}

impl Check for Order {
    fn happened(&mut self, happening: &Happening, scene: &Scene) -> Verdict {
        let invariant = Invariant::LifecyclesKeepTheirOrder;
        let is_forgetful = |run: &Run| scene.world.causes.forgetful.contains(&run.node);
        match happening {
            Happening::Succeeded(run) if run.spec().lifecycle == Some(Lifecycle::Prestart) => {
                self.prestarts.push(run.clone())
            }
            Happening::Started(run) if run.is_main() => {
                for (index, task) in run
                    .group()
                    .tasks
                    .iter()
                    .enumerate()
                    .filter(|(_, task)| task.lifecycle == Some(Lifecycle::Prestart))
                {
                    let has_prepared = |done: &Rc<Run>| {
                        done.is_beside(run) && done.task == index && (task.once || done.boot == run.boot)
                    };
                    let is_prepared = self.prestarts.iter().any(has_prepared) || is_forgetful(run);
                    invariant.require(is_prepared, || {
                        format!("{run} starts without what {} prepares", task.name)
                    })?;
                }
                self.check_dependencies(run, scene)?;
            }
            Happening::AskedToStop(run) if run.spec().lifecycle == Some(Lifecycle::Sidecar) && !is_forgetful(run) => {
                let mut living = scene.world.machines[run.machine].host.kernel.living();
                let stopping =
                    living.find(|other| other.run.is_beside(run) && other.run.is_main() && other.is_stopping);
                invariant.require(stopping.is_none(), || {
                    format!("{run} is stopped before the task that it serves has ended")
                })?;
            }
            Happening::AskedToReload(run) => {
                invariant.require(scene.now >= run.started_at + FIRST_MOMENT, || {
                    format!("{run} is told to reload before it can take that")
                })?;
            }
            _ => {}
        }
        Ok(())
    }

    fn written(&mut self, change: &ObjectChange, scene: &Scene) -> Verdict {
        if let Object::Job(job) = &*change.object {
            let condition = if job.spec.r#type.is_batch() {
                ConditionType::Complete
            } else {
                ConditionType::Ready
            };
            let is_met = !change.is_deleted
                && !job.spec.stopped
                && job.is_observed()
                && job.status.conditions.is_true(condition);
            let until = self.met_until.entry(job.metadata.key()).or_insert(Some(Duration::ZERO));
            *until = if is_met { None } else { until.or(Some(scene.now)) };
        }
        Ok(())
    }
}

impl Order {
    /// Each dependency must have been there at some time after these tasks were first applied.
    fn check_dependencies(&self, run: &Run, scene: &Scene) -> Verdict {
        let store = &scene.world.plane.store;
        let Some(version) = scene
            .facts
            .version_run_by(run)
            .filter(|version| !version.spec.depends_on.is_empty())
        else {
            return Ok(());
        };
        let has_undone = store
            .get::<Job>(&run.slot.job)
            .is_none_or(|job| job.metadata.annotations.get(Job::UNDO_ANNOTATION).is_some());
        if has_undone || store.has_lost_writes {
            return Ok(());
        }
        let alike = scene
            .facts
            .versions_of(version.id.job, &run.slot.group)
            .filter(|(_, group)| group.is_some_and(|group| group.tasks == run.group().tasks));
        let applied_at = alike.map(|(version, _)| version.at).min().unwrap_or_default();
        // A new job waits for no new version of its dependencies, and may be seen a moment before them.
        let is_first = version.id.generation == 1;
        for dependency in &version.spec.depends_on {
            let until = self
                .met_until
                .get(&ObjectKey::new(&run.slot.job.namespace, &dependency.job));
            let was_met = until
                .is_some_and(|until| until.is_none_or(|until| until > applied_at || (until == applied_at && is_first)));
            Invariant::DependenciesComeFirst.require(was_met, || {
                format!(
                    "{run} starts, and {} has not been there since that was applied",
                    dependency.job
                )
            })?;
        }
        Ok(())
    }
}
