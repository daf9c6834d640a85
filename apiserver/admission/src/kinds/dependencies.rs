//! Refuses a job that would close a cycle of `dependsOn`, in which each job would wait for ever.

use std::collections::{BTreeMap, VecDeque};

use orch_api::{Cause, Job, JobName, Kind, ObjectKey, Status};
use orch_state::{Admitted, State};

/// A fence that changes with any job's dependencies, so that two writes cannot each close half of a cycle.
const DEPENDENCIES: &str = "_dependencies";

pub(crate) fn refuse_cycle(admitted: &mut Admitted, state: &State, old: Option<&Job>, new: &Job) -> Result<(), Status> {
    if new.spec.depends_on.is_empty() || old.is_some_and(|old| old.spec.depends_on == new.spec.depends_on) {
        return Ok(());
    }
    if let Some(cycle) = cycle_through(state, new) {
        let cause = Cause {
            field: "spec.dependsOn".into(),
            message: format!("makes a cycle: {cycle}"),
        };
        return Err(Status::invalid(Kind::Job, &new.metadata.name, vec![cause]));
    }
    admitted.depend_on_fence(state, DEPENDENCIES);
    admitted.move_fence(DEPENDENCIES, &new.metadata.name);
    Ok(())
}

fn cycle_through(state: &State, job: &Job) -> Option<String> {
    let start = JobName(job.metadata.name.clone());
    let mut reached_from = BTreeMap::new();
    let mut queue = VecDeque::from([(start.clone(), job.spec.depends_on.clone())]);
    while let Some((name, dependencies)) = queue.pop_front() {
        for next in dependencies.into_iter().map(|dependency| dependency.job) {
            if next == start {
                let back = std::iter::successors(Some(&name), |name| reached_from.get(*name));
                let path: Vec<&str> = [&start].into_iter().chain(back).map(|name| &**name).collect();
                return Some(path.into_iter().rev().collect::<Vec<_>>().join(" -> "));
            }
            if !reached_from.contains_key(&next) {
                let found = state.object::<Job>(&ObjectKey::new(&job.metadata.namespace, &next));
                reached_from.insert(next.clone(), name.clone());
                queue.extend(found.map(|found| (next, found.spec.depends_on)));
            }
        }
    }
    None
}
