//! What users and administrators do meanwhile.

use orch_api::wire::{Action, Preconditions, Write};
use orch_api::{Allocation, ControllerName, Cpu, Job, Kind, ObjectKey, Role, Verb};
use orch_state::State;
use serde_json::json;

use crate::environment::Scenario;

pub(crate) const HOST_VOLUME: &str = "disk";
/// The job that runs on every node.
pub(crate) const DAEMON: &str = "daemon";
/// An instance with this as its command, the name of a check or its setting never turns healthy.
pub(crate) const BAD: &str = "bad";
/// A task with this command turns healthy, and then keeps crashing.
pub(crate) const CRASHING: &str = "crashing";
/// The one key of the config map that has its job's name.
pub(crate) const SETTING: &str = "MODE";
pub(crate) const HIGHEST_PRIORITY: u8 = 80;

/// Creates a job, or makes one larger. Only a higher priority gives a reason to stop a task.
pub(crate) fn grow(state: &State, scenario: Scenario, random: &mut fastrand::Rng) -> Option<Write> {
    let key = ObjectKey::new(
        "default",
        ["job0", "job1", "job2", "job3", "job4", DAEMON][random.usize(..6)],
    );
    if let Some(mut job) = state.object::<Job>(&key) {
        job.spec.groups[0].count += 1;
        return (key.name != DAEMON && scenario != Scenario::Operations).then(|| Write::update(&job));
    }
    let r#type = if key.name == DAEMON {
        "system"
    } else {
        ["batch", "service"][random.usize(..5).min(1)]
    };
    let replace = random.u8(..4) > 0;
    let exclusive = random.u8(..4) == 0;
    let image = if random.bool() { "app" } else { "" };
    let mut group = json!({
        "name": "main",
        "exclusive": exclusive,
        "reschedule": {"attempts": 1000, "delay": "1s", "maxDelay": "8s"},
        "disconnect": {"lostAfter": format!("{}s", [0, 0, 15, 3600][random.usize(..4)]), "replace": replace},
        "ports": [{"name": "http"}],
        "tasks": [{"name": "main", "image": image, "command": ["run"], "resources": {"cpu": Cpu(random.u64(1..5) * 250)}}],
    });
    // A job that comes back under the same name has the same kind of data.
    let volume = match key.name.as_str() {
        "job3" => Some(json!({"name": "data", "hostVolume": HOST_VOLUME})),
        "job4" => Some(json!({"name": "data", "local": {}})),
        _ => None,
    };
    let exclusive = exclusive || volume.is_some();
    if let Some(volume) = volume {
        group["volumes"] = json!([volume]);
        group["exclusive"] = true.into();
        group["tasks"][0]["mounts"] = json!([{"volume": "data", "path": "data"}]);
    }
    group["tasks"][0]["envFrom"] = json!([{"configMap": key.name}]);
    if r#type != "system" {
        group["count"] = random.u8(1..6).into();
    }
    if r#type == "service" {
        let canaries = if replace && !exclusive { random.u8(..3) } else { 0 };
        group["drain"] = json!({"maxParallel": random.u8(1..3)});
        group["update"] = json!({
            "maxParallel": random.u8(1..3), "canaries": canaries,
            "autoPromote": canaries > 0 && random.bool(), "autoRevert": random.bool(),
        });
    }
    let priority = if scenario == Scenario::Undisturbed || random.bool() {
        HIGHEST_PRIORITY
    } else {
        random.u8(1..4) * 20
    };
    let spec = json!({"type": r#type, "priority": priority, "groups": [group]});
    Some(Write::new(
        Action::Create,
        Kind::Job,
        key.clone(),
        &json!({"metadata": key, "spec": spec}),
    ))
}

/// Changes or deletes something.
pub(crate) fn meddle(state: &State, random: &mut fastrand::Rng) -> Option<Write> {
    let mut job = random.choice(state.objects::<Job>())?;
    let group = &mut job.spec.groups[0];
    match random.u8(..8) {
        0 => return Some(delete(Kind::Job, job.metadata.key())),
        1 => {
            return Some(delete(
                Kind::Node,
                ObjectKey::global(&random.choice(state.objects::<Allocation>())?.spec.node_name),
            ));
        }
        // Deleting one that must not run twice is the operator's word that it is off, and this one cannot know.
        2 if !group.never_runs_twice() => {
            let version = job.version_name();
            let own = state
                .objects::<Allocation>()
                .into_iter()
                .filter(|allocation| allocation.spec.job_version == version);
            return Some(delete(
                Kind::Allocation,
                random.choice(own.collect::<Vec<_>>())?.metadata.key(),
            ));
        }
        3 | 4 => group.count = random.u32(0..5),
        5 => group.restart.attempts += 1,
        _ => group.tasks[0].resources.cpu = Cpu(random.u64(1..5) * 500),
    }
    Some(Write::update(&job))
}

fn delete(resource: Kind, key: ObjectKey) -> Write {
    Write {
        action: Action::Delete,
        resource,
        key,
        body: None,
        preconditions: Preconditions::default(),
    }
}

/// The writes that take away a controller's permission to write, and that give it back.
pub(crate) fn revocation(built_in: &[Role], controller: ControllerName) -> Option<(Write, Write)> {
    let role = built_in.iter().find(|role| role.metadata.name == controller.as_str())?;
    let read_only: Vec<_> = role.rules.iter().filter(|rule| rule.verbs == [Verb::Watch]).collect();
    let patch = |rules| Write::new(Action::Patch, Kind::Role, role.metadata.key(), &json!({"rules": rules}));
    Some((patch(json!(read_only)), patch(json!(role.rules))))
}
