//! Planned disruptions: updates, restarts, evictions and drains, and the service that they must leave up.

use std::collections::BTreeSet;
use std::time::Duration;

use orch_api::wire::{Action, Write};
use orch_api::{Allocation, Check, Cpu, Job, JobType, Kind, Node, TcpCheck, Text};
use serde_json::{Value, json};

use crate::environment::Scenario;
use crate::user::{BAD, CRASHING, HIGHEST_PRIORITY, SETTING};
use crate::violation::{Violation, require};
use crate::world::World;

fn control(job: &Job, controls: Value) -> Write {
    Write::new(
        Action::PatchStatus,
        Kind::Job,
        job.metadata.key(),
        &json!({"status": {"controls": controls}}),
    )
}

fn promotion(job: &Job) -> Write {
    let mut controls = json!({"promoted": job.metadata.generation});
    if let Some(inputs) = job.status.groups.first().and_then(|group| group.inputs.as_ref()) {
        controls["promotedInputs"] = inputs.change.into();
    }
    control(job, controls)
}

pub(crate) fn operate(world: &mut World) -> Option<Write> {
    let state = &world.store.state;
    let wall = world.environment.wall(Duration::ZERO);
    let random = &mut world.environment.random;
    let mut job = random.choice(state.objects::<Job>())?;
    let task = &mut job.spec.groups[0].tasks[0];
    match random.u8(..18) {
        0 if !job.spec.r#type.is_batch() => task.command = vec![BAD.into()],
        1 => task.resources.cpu = Cpu(random.u64(1..5) * 250),
        2 => return Some(control(&job, json!({"paused": random.u8(..3) == 0}))),
        3 | 4 => return Some(promotion(&job)),
        5 => return Some(control(&job, json!({"run": job.status.controls.run + 1}))),
        6 => {
            let key = random.choice(state.objects::<Allocation>())?.metadata.key();
            return Some(Write::new(
                Action::Patch,
                Kind::Allocation,
                key,
                &json!({"spec": {"eviction": "Requested"}}),
            ));
        }
        7..=9 => {
            let node = random.choice(state.objects::<Node>())?;
            // A deadline overrides the policies.
            let deadline = (world.scenario == Scenario::Chaos && random.bool()).then(|| wall + Duration::from_secs(20));
            let drain = (node.spec.drain.is_none() && random.bool()).then(|| json!({"deadline": deadline}));
            return Some(Write::new(
                Action::Patch,
                Kind::Node,
                node.metadata.key(),
                &json!({"spec": {"drain": drain}}),
            ));
        }
        10..=12 => {
            let key = job.metadata.key();
            let value = [BAD, "one", "two", "three"][random.usize(..4)];
            let action = if state.get(Kind::ConfigMap, &key).is_some() {
                Action::Patch
            } else {
                Action::Create
            };
            let body = json!({"metadata": key, "data": {SETTING: value}});
            return Some(Write::new(action, Kind::ConfigMap, key, &body));
        }
        // No pace keeps that from taking a service down.
        13 if world.scenario == Scenario::Chaos && !job.spec.r#type.is_batch() => task.command = vec![CRASHING.into()],
        14 if !job.spec.r#type.is_batch() && job.metadata.name.starts_with("job") => {
            let name = [BAD, "one", "two"][random.usize(..3)].into();
            job.spec.groups[0].checks = vec![Check {
                name,
                port: "http".into(),
                tcp: Some(TcpCheck {}),
                ..Check::default()
            }];
        }
        _ => task.command = vec![format!("release-{}", job.metadata.generation)],
    }
    Some(Write::update(&job))
}

/// Leaves no rollout waiting for a person.
pub(crate) fn release_rollouts(world: &World) -> Vec<Write> {
    let release = |job: &Job| [control(job, json!({"paused": false})), promotion(job)];
    world.store.state.objects::<Job>().iter().flat_map(release).collect()
}

/// Once a service that nothing can preempt has been whole, no more of it is down than its policies allow.
/// This counts what really serves on the agents, whatever the cluster believes.
pub(crate) fn check_availability(world: &World, whole_services: &mut BTreeSet<Text>) -> Result<(), Violation> {
    for job in world.store.state.objects::<Job>() {
        let name = &job.metadata.name;
        let group = &job.spec.groups[0];
        let tasks = world.agents.iter().flat_map(|agent| agent.tasks.values());
        let serving = tasks.filter(|task| task.allocation.spec.job.0 == *name && task.serves());
        let serving = serving
            .map(|task| task.allocation.spec.index)
            .collect::<BTreeSet<_>>()
            .len() as u32;
        let is_guarded = job.spec.r#type == JobType::Service && job.spec.priority == HIGHEST_PRIORITY;
        let is_whole = job
            .status
            .groups
            .iter()
            .any(|status| status.healthy == group.count && status.placed == group.count);
        if is_guarded && is_whole && serving == group.count {
            whole_services.insert(name.clone());
        }
        let allowed = group.update.max_parallel.max(group.drain.max_parallel);
        require(
            !whole_services.contains(name) || serving + allowed >= group.count,
            || {
                format!(
                    "{name} serves with {serving} of {}, and only {allowed} may be down",
                    group.count
                )
            },
        )?;
    }
    Ok(())
}
