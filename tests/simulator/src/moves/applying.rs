//! Applies a job's file, with what the job needs beside it.

use orch_api::wire::{Action, Write};
use orch_api::{
    Binary, Cluster, Identity, Job, JobSpec, Kind, NetworkMode, ObjectKey, ObjectMeta, Reason, Resource, Route, Status,
    Token, V0_1,
};
use serde_json::{Value, json};

use crate::feature::{Dice, Feature};
use crate::history::{History, STAGING};
use crate::situation::Situation;
use crate::violation::{Invariant, Verdict};
use crate::workload::{PLUGIN, SETTING, Setting, certificate_secret, csi_plugin, kinds_read};
use crate::world::{File, World};

const DEVELOPER: &str = "developer";

/// Applies the first version of everything.
pub(crate) fn set_up(history: &History, world: &mut World) -> Verdict {
    if history.has(Feature::Namespaces) {
        let token = json!({"hash": format!("sha256:{}", "0".repeat(64)), "expiresAt": "2040-01-01T00:00:00Z", "role": DEVELOPER, "namespaces": [STAGING]});
        create(world, Kind::Namespace, ObjectKey::global(STAGING), json!({}));
        create(world, Kind::Token, ObjectKey::global(DEVELOPER), token);
    }
    if history.has(Feature::ServiceNetwork) && !history.has(Feature::OlderRelease) {
        // The smallest, so that nodes now and then ask for the same subnet.
        let patch = json!({"spec": {"network": {"range": "192.168.16.0/20"}}});
        world.patch(Kind::Cluster, &Cluster::key(), patch);
    }
    let uses_csi = |spec: &JobSpec| {
        spec.groups
            .iter()
            .flat_map(|group| &group.volumes)
            .any(|volume| !volume.source.is_empty())
    };
    let specs = Vec::from_iter(history.jobs.iter().map(|plan| plan.spec(&history.features)));
    if specs.iter().any(uses_csi) {
        let dice = Dice {
            seed: history.seed,
            features: &history.features,
        };
        for (name, spec) in csi_plugin(&mut dice.part(2).plain()) {
            create(world, Kind::Job, ObjectKey::new("default", name), json!({"spec": spec}));
        }
    }
    for (plan, spec) in history.jobs.iter().zip(specs) {
        for kind in kinds_read(&spec) {
            set_setting(world, kind, &plan.key, Setting::Good);
        }
        if history.has(Feature::Ingress) {
            create_certificate_secret(world, &plan.key);
        }
        world.files.insert(
            plan.key.clone(),
            File {
                spec,
                earlier: Vec::new(),
            },
        );
        apply(world, &plan.key)?;
    }
    Ok(())
}

/// Unless it is there.
pub(super) fn create(world: &mut World, kind: Kind, key: ObjectKey, mut body: Value) {
    if world.plane.store.state.get(kind, &key).is_none() {
        body["metadata"] = json!(key);
        let _ = world.write(Write::new(Action::Create, kind, key, &body));
    }
}

fn create_certificate_secret(world: &mut World, job: &ObjectKey) {
    let key = ObjectKey::new(&job.namespace, &certificate_secret(&job.name));
    let value = Binary(key.to_string().into());
    let data = json!({Route::CHAIN_KEY: value, Route::PRIVATE_KEY: value});
    create(world, Kind::Secret, key, json!({"data": data}));
}

pub(super) fn set_setting(world: &mut World, kind: Kind, key: &ObjectKey, setting: Setting) {
    let value = setting.value(&key.namespace, world.next_serial());
    let body = json!({if kind == Kind::Secret { "stringData" } else { "data" }: {SETTING: value}});
    if !world.patch(kind, key, body.clone()) {
        create(world, kind, key.clone(), body);
    }
}

pub(super) fn developer(world: &World) -> Option<Identity> {
    let token = world.plane.store.get::<Token>(&ObjectKey::global(DEVELOPER))?;
    Some(Identity::User {
        name: DEVELOPER.into(),
        uid: token.metadata.uid,
    })
}

/// As `caller`, in place of any job of that name.
pub(super) fn put_job(
    world: &mut World,
    caller: &Identity,
    key: &ObjectKey,
    spec: JobSpec,
    is_undo: bool,
) -> Result<(), Status> {
    let stored = world.plane.store.get::<Job>(key).cloned();
    let exists = stored.is_some();
    let mut job = Job {
        spec,
        ..stored.unwrap_or(Job {
            metadata: ObjectMeta::named(key.clone()),
            ..Job::default()
        })
    };
    if is_undo {
        job.metadata
            .annotations
            .insert(Job::UNDO_ANNOTATION, &(job.metadata.generation + 1).to_string());
    }
    // Until the cluster has this release, the operator does without its fields.
    if *world.plane.store.state.cluster_version() == V0_1 {
        job = job.within(&V0_1);
    }
    let write = if exists {
        Write::update(&job)
    } else {
        Write::create(&job)
    };
    world.plane.write(caller, write, &mut world.environment)
}

pub(super) fn apply(world: &mut World, key: &ObjectKey) -> Verdict {
    apply_as(world, key, false)
}

/// The administrator applies the jobs of one namespace, and a developer those of the other.
pub(super) fn apply_as(world: &mut World, key: &ObjectKey, is_undo: bool) -> Verdict {
    let spec = world.files[key].spec.clone();
    create_volumes(world, key, &spec);
    let is_developers = key.namespace == STAGING;
    let caller = if is_developers {
        developer(world).unwrap_or(Identity::Joiner)
    } else {
        Identity::Admin
    };
    let is_old = *world.plane.store.state.cluster_version() == V0_1;
    let is_beyond_rights = is_developers && reaches_beyond_namespace(&spec) && !is_old;
    let is_new = world.plane.store.get::<Job>(key).is_none();
    match put_job(world, &caller, key, spec, is_undo) {
        Ok(()) => Invariant::NamespacesAreApart.require(!(is_beyond_rights && is_new), || {
            format!("a developer may apply {key}, which takes a right")
        }),
        Err(refusal) if is_developers && refusal.reason == Reason::Forbidden => {
            world.environment.reach(Situation::DeveloperIsRefused);
            Ok(())
        }
        Err(refusal) if refusal.to_string().contains("is held by the namespace") => {
            world.environment.reach(Situation::HostIsHeldByAnotherNamespace);
            let file = world.files.get_mut(key).expect("it was just read");
            let services = file.spec.groups.iter_mut().flat_map(|group| &mut group.services);
            let mut sought = 0;
            for service in services {
                sought += service.routes.drain(service.routes.len().min(1)..).count();
            }
            Invariant::AcceptedJobsWork.require(sought > 0, || format!("{key} is refused its own host: {refusal}"))?;
            world.tell(format_args!("{key} is refused a route, and does without"));
            apply_as(world, key, is_undo)
        }
        Err(_) if is_old => Ok(()),
        Err(refusal) => Invariant::AcceptedJobsWork.broken(format!("{key} is in order, and is refused: {refusal}")),
    }
}

fn reaches_beyond_namespace(spec: &JobSpec) -> bool {
    spec.priority > 50
        || spec.groups.iter().any(|group| {
            !group.tolerations.is_empty()
                || group.network.mode == NetworkMode::Host
                || group
                    .volumes
                    .iter()
                    .any(|volume| !volume.host_path.is_empty() || !volume.host_volume.is_empty())
                || group
                    .tasks
                    .iter()
                    .any(|task| task.docker.privileged || (task.image.is_empty() && !task.user.is_empty()))
        })
}

fn create_volumes(world: &mut World, job: &ObjectKey, spec: &JobSpec) {
    for group in &spec.groups {
        for volume in &group.volumes {
            let mode = if volume.per_allocation {
                "SingleNodeWriter"
            } else {
                "MultiNodeMultiWriter"
            };
            for name in (0..group.count).filter_map(|index| volume.source_for(index)) {
                let spec = json!({"plugin": PLUGIN, "capacity": "1Gi", "accessMode": mode, "maxRetryDelay": "4s"});
                create(
                    world,
                    Kind::Volume,
                    ObjectKey::new(&job.namespace, &name),
                    json!({"spec": spec}),
                );
            }
        }
    }
}
