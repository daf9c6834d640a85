//! What the operator does with a job.

use std::time::Duration;

use fastrand::Rng;
use orch_api::wire::{Action, Write};
use orch_api::{Check, Cpu, Identity, Job, JobSpec, Kind, Lifecycle, ObjectKey, Reason, Scalar, Span};
use serde_json::{Value, json};

use super::applying::{apply, apply_as, developer, put_job};
use crate::causes::Edit;
use crate::clock::{milliseconds, seconds};
use crate::feature::{Feature, pick};
use crate::history::{NAMES, STAGING};
use crate::situation::Situation;
use crate::violation::{Invariant, Verdict};
use crate::workload::{JobPlan, Program, WRONG_CHECK};
use crate::world::World;

/// Changes the job's file, and applies it. `change` says what it has done, unless that is nothing.
pub(super) fn edit(
    world: &mut World,
    key: &ObjectKey,
    edit: Edit,
    change: impl FnOnce(&mut JobSpec) -> Option<String>,
) -> Verdict {
    let Some(file) = world.files.get_mut(key) else {
        return Ok(());
    };
    let before = file.spec.clone();
    let Some(words) = change(&mut file.spec) else {
        return Ok(());
    };
    file.earlier.push(before);
    world.causes.edit(key, edit, world.now());
    world.tell(format_args!("{key} is applied {words}"));
    apply(world, key)
}

/// Gives every main task a new release, and everything a program that works.
pub(super) fn mend(spec: &mut JobSpec, serial: u32) -> String {
    for group in &mut spec.groups {
        group.checks.retain(|check| check.name != WRONG_CHECK);
        for task in group.tasks.iter_mut().filter(|task| !Program::of(task).is_sound()) {
            task.command = vec![Program::Works.name().into()];
        }
        group.tasks[0].args = vec![format!("release-{serial}")];
    }
    format!("with release-{serial}, which works")
}

pub(super) fn release(world: &mut World, job: &ObjectKey, random: &mut Rng) -> Verdict {
    // As when one file has a service and the migration that it depends on.
    let together = world.has(Feature::Dependencies) && random.bool();
    let mut jobs = Vec::from_iter(
        world
            .files
            .keys()
            .filter(|key| *key == job || (together && key.namespace == job.namespace))
            .cloned(),
    );

    jobs.sort_by_key(|key| NAMES.iter().position(|name| key.name == *name));
    for key in jobs {
        let serial = world.next_serial();
        edit(world, &key, Edit::Other, |spec| Some(mend(spec, serial)))?;
    }
    Ok(())
}

pub(super) fn spoil(spec: &mut JobSpec, program: Program, serial: u32, random: &mut Rng) -> String {
    mend(spec, serial);
    let group = random.usize(..spec.groups.len());
    let tasks = &mut spec.groups[group].tasks;
    let is_beside = program == Program::Crashes && random.u8(..3) > 0;
    let hook = tasks
        .iter()
        .rposition(|task| task.lifecycle == Some(Lifecycle::Poststart));
    let index = if is_beside {
        hook.unwrap_or(random.usize(..tasks.len()))
    } else {
        0
    };
    tasks[index].command = vec![program.name().into()];
    format!(
        "with release-{serial}, whose task {} {}",
        tasks[index].name,
        program.name()
    )
}

fn bad_program(random: &mut Rng) -> Program {
    use Program::*;
    pick(
        random,
        &[
            Crashes,
            Crashes,
            Crashes,
            CrashesLater,
            CrashesLater,
            NeverHealthy,
            MissingOnOneNode,
            CrashesOnOneNode,
        ],
    )
}

pub(super) fn break_release(world: &mut World, job: &ObjectKey, random: &mut Rng) -> Verdict {
    let program = bad_program(random);
    let serial = world.next_serial();
    edit(world, job, Edit::Breaks(program), |spec| {
        Some(spoil(spec, program, serial, random))
    })
}

pub(super) fn break_poststart(world: &mut World, job: &ObjectKey) -> Verdict {
    let serial = world.next_serial();
    edit(world, job, Edit::Breaks(Program::Crashes), |spec| {
        let mut tasks = spec.groups[0].tasks.iter();
        let hook = tasks.position(|task| task.lifecycle == Some(Lifecycle::Poststart))?;
        mend(spec, serial);
        spec.groups[0].tasks[hook].command = vec![Program::Crashes.name().into()];
        Some(format!("with release-{serial}, whose poststart task crashes"))
    })
}

pub(super) fn break_check(world: &mut World, job: &ObjectKey) -> Verdict {
    edit(world, job, Edit::Other, |spec| {
        let checks = &mut spec.groups[0].checks;
        if checks.pop_if(|check| check.name == WRONG_CHECK).is_some() {
            return Some("without its wrong check".into());
        }
        checks.push(Check {
            name: WRONG_CHECK.into(),
            task: "main".into(),
            command: vec!["ping".into()],
            interval: Span::seconds(1),
            ..Check::default()
        });
        Some("with a check that never passes".into())
    })
}

/// Takes some rules from another generated job of the same type.
pub(super) fn edit_policies(world: &mut World, job: &ObjectKey, random: &mut Rng) -> Verdict {
    let Some(file) = world.files.get(job) else {
        return Ok(());
    };
    let mut features = world.features.clone();
    features.extend([Feature::Placement, Feature::Pace, Feature::RestartPolicy]);
    let mut specs = (0..8).map(|_| {
        JobPlan {
            key: job.clone(),
            seed: random.u64(..),
            other: None,
        }
        .spec(&features)
    });
    let Some(mut other) = specs.find(|other| other.r#type == file.spec.r#type) else {
        return Ok(());
    };
    let other = other.groups.remove(0);
    world.causes.unpace(job, world.now());
    edit(world, job, Edit::Other, |spec| {
        let group = &mut spec.groups[0];
        let before = json!(group);
        group.constraints = other.constraints;
        group.affinities = other.affinities;
        group.distinct_nodes = other.distinct_nodes;
        group.parallelism = other.parallelism;
        group.restart = other.restart;
        group.reschedule = other.reschedule;
        group.update.max_parallel = other.update.max_parallel;
        group.update.min_available = other.update.min_available;
        let after = json!(group);
        let mut changed = after.as_object()?.clone();
        changed.retain(|field, value| before[field] != *value);
        Some(format!("with {}", Value::Object(changed)))
    })
}

pub(super) fn resize(world: &mut World, job: &ObjectKey, random: &mut Rng) -> Verdict {
    let cpu = Cpu(pick(random, &[250, 500, 1000, 1500]));
    edit(world, job, Edit::Other, |spec| {
        spec.groups[0].tasks[0].resources.cpu = cpu;
        Some(format!("with {cpu} of CPU"))
    })
}

pub(super) fn undo(world: &mut World, job: &ObjectKey) -> Verdict {
    let Some(file) = world.files.get_mut(job) else {
        return Ok(());
    };
    let Some(earlier) = file.earlier.pop() else {
        return Ok(());
    };
    let is_same_but_for_tasks =
        earlier.stopped == file.spec.stopped
            && earlier.groups.iter().zip(&file.spec.groups).all(|(old, new)| {
                (old.count, &old.update, &old.constraints) == (new.count, &new.update, &new.constraints)
            });
    file.spec = earlier;
    world.causes.edit(job, Edit::Other, world.now());
    if !is_same_but_for_tasks {
        world.causes.unpace(job, world.now());
    }
    world.tell(format_args!("the last change to {job} is undone"));
    apply_as(world, job, true)
}

pub(super) fn scale(world: &mut World, job: &ObjectKey, random: &mut Rng) -> Verdict {
    let count = random.u32(0..=4);
    if world.files.get(job).is_none_or(|file| file.spec.r#type.is_per_node()) {
        return Ok(());
    }
    world.causes.unpace(job, world.now());
    edit(world, job, Edit::Other, |spec| {
        spec.groups[0].count = count;
        Some(format!("with a count of {count}"))
    })
}

fn soon(world: &World, random: &mut Rng) -> Duration {
    let longest = pick(random, &[200, 2000, 6000]);
    world.now() + milliseconds(random.u64(..longest))
}

pub(super) fn stop_and_start(world: &mut World, job: &ObjectKey, random: &mut Rng) -> Verdict {
    let starts_at = soon(world, random);
    world.causes.unpace(job, starts_at);
    let job = job.clone();
    let mut random = random.fork();
    edit(world, &job, Edit::Stops, |spec| {
        spec.stopped = true;
        Some("as stopped".into())
    })?;
    world.later(starts_at, move |world| {
        let serial = world.next_serial();
        let other = bad_program(&mut random);
        let program = pick(
            &mut random,
            &[None, None, Some(Program::Crashes), Some(Program::Crashes), Some(other)],
        );
        edit(world, &job, program.map_or(Edit::Stops, Edit::Breaks), |spec| {
            spec.stopped = false;
            let words = program.map(|program| spoil(spec, program, serial, &mut random));
            Some(format!("as started {}", words.unwrap_or_default()))
        })
    });
    Ok(())
}

pub(super) fn delete_and_apply(world: &mut World, job: &ObjectKey, random: &mut Rng) {
    if world.delete(Kind::Job, job) {
        world.tell(format_args!("{job} is deleted"));
        let at = soon(world, random);
        world.causes.unpace(job, at);
        world.causes.edit(job, Edit::Other, world.now());
        let job = job.clone();
        world.later(at, move |world| {
            edit(world, &job, Edit::Other, |_| Some("again".into()))
        });
    }
}

pub(super) fn steer(world: &mut World, job: &ObjectKey, controls: Value) {
    let _ = world.write(Write::new(
        Action::PatchStatus,
        Kind::Job,
        job.clone(),
        &json!({"status": {"controls": controls}}),
    ));
}

pub(super) fn run_again(world: &mut World, job: &ObjectKey) {
    if let Some(run) = world
        .plane
        .store
        .get::<Job>(job)
        .map(|stored| stored.status.controls.run)
    {
        world.tell(format_args!("{job} is run again"));
        world.causes.edit(job, Edit::Other, world.now());
        steer(world, job, json!({"run": run + 1}));
    }
}

pub(super) fn pause(world: &mut World, job: &ObjectKey, random: &mut Rng) {
    world.tell(format_args!("the updates of {job} are paused"));
    steer(world, job, json!({"paused": true}));
    let job = job.clone();
    world.later(soon(world, random) + seconds(2), move |world| {
        world.tell(format_args!("the updates of {job} are resumed"));
        steer(world, &job, json!({"paused": false}));
        Ok(())
    });
}

pub(super) fn promote(world: &mut World, job: &ObjectKey) {
    let Some(stored) = world.plane.store.get::<Job>(job) else {
        return;
    };
    let mut controls = json!({"promoted": stored.metadata.generation});
    if let Some(change) = stored
        .status
        .groups
        .iter()
        .flat_map(|group| &group.inputs)
        .map(|inputs| inputs.change)
        .max()
    {
        controls["promotedInputs"] = change.into();
    }
    world.tell(format_args!("{job} is promoted"));
    steer(world, job, controls);
}

pub(super) fn mistype(world: &mut World, job: &ObjectKey, random: &mut Rng) -> Verdict {
    let Some(mut spec) = world.files.get(job).map(|file| file.spec.clone()) else {
        return Ok(());
    };
    let group = &mut spec.groups[0];
    let check = Check {
        name: "typo".into(),
        command: vec!["ping".into()],
        ..Check::default()
    };
    let hook = group
        .tasks
        .iter()
        .find(|task| matches!(task.lifecycle, Some(Lifecycle::Prestart | Lifecycle::Poststop)));
    let mistake = match (random.u8(..4), hook) {
        (0 | 1, Some(hook)) => {
            group.checks.push(Check {
                task: hook.name.to_string(),
                ..check
            });
            "a check of a task that ends"
        }
        (0, None) => {
            group.checks.push(Check {
                task: "mian".into(),
                ..check
            });
            "a check of no task"
        }
        (2, _) => {
            group.tasks[0].args.push("${node.lables.zone}".into());
            "a mistyped attribute"
        }
        _ => {
            group.tasks[0]
                .env
                .insert("PORT".into(), Scalar("${ORCH_PORT_htpp}".into()));
            "a mistyped port"
        }
    };
    world.tell(format_args!("{job} is applied with {mistake}"));
    world.environment.reach(Situation::MistakeIsRefused);
    let is_refused = put_job(world, &Identity::Admin, job, spec, false).is_err();
    Invariant::MistakesAreRefused.require(is_refused, || format!("{job} is accepted with {mistake}"))
}

/// The developer reaches for what is not in their namespace.
pub(super) fn trespass(world: &mut World, job: &ObjectKey, random: &mut Rng) -> Verdict {
    let (Some(caller), false) = (developer(world), job.namespace == STAGING) else {
        return Ok(());
    };
    let write = match random.u8(..3) {
        0 => Write::new(
            Action::Patch,
            Kind::Job,
            job.clone(),
            &json!({"spec": {"stopped": true}}),
        ),
        1 => Write::new(
            Action::Patch,
            Kind::Secret,
            job.clone(),
            &json!({"stringData": {"MODE": "theirs"}}),
        ),
        _ => Write::new(
            Action::Patch,
            Kind::Node,
            ObjectKey::global("node0"),
            &json!({"spec": {"drain": {}}}),
        ),
    };
    let target = format!("{:?} {}", write.resource, write.key);
    world.tell(format_args!("the developer patches {target}"));
    let outcome = world.plane.write(&caller, write, &mut world.environment);
    let is_forbidden = outcome.is_err_and(|refusal| refusal.reason == Reason::Forbidden);
    Invariant::NamespacesAreApart.require(is_forbidden, || format!("a developer may patch {target}"))
}
