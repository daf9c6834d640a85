//! What must hold of everything that the control plane stores.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::{Allocation, Job, JobVersion, Member, Node, Object, ObjectKey, Resources, Secret, Uid, V0_1};
use orch_encryption::RecordReader;
use serde_json::json;

use super::facts::{Check, Scene, is_believed_silent};
use crate::clock::milliseconds;
use crate::control_plane::{ENCRYPTOR, ObjectChange, Store, TTL};

use crate::feature::Feature;
use crate::violation::{Invariant, Verdict};
use crate::workload::{COUNTER, NEW, as_written, has_network_fields};

/// A pause too short to interrupt the pulse of lease renewals goes unnoticed.
const UNNOTICED: Duration = milliseconds(1500);

#[derive(Default)]
pub(super) struct Cluster {
    /// The uid of each launch that there has been, by its name, which says what it was for.
    launches: BTreeMap<ObjectKey, Uid>,
}

impl Check for Cluster {
    fn written(&mut self, change: &ObjectChange, scene: &Scene) -> Verdict {
        let store = &scene.world.plane.store;
        if change.is_deleted {
            return Ok(());
        }
        let name = &change.object.metadata().name;
        let is_early = *store.state.cluster_version() == V0_1 && holds_something_new(&change.object);
        Invariant::NothingIsTooNew.require(!is_early, || {
            format!("{name} holds something new before the cluster's version does")
        })?;
        match &*change.object {
            Object::Allocation(allocation) => {
                if change.before.is_none() {
                    check_room(allocation, scene)?;
                }
                check_agent_knows(allocation, scene)
            }
            Object::Node(node) => self.check_node(node, change.before(), scene),
            Object::Member(_) | Object::Cluster(_) => {
                let older = store
                    .all::<Member>()
                    .find(|member| member.spec.version < *store.state.cluster_version());
                Invariant::NothingIsTooNew.require(older.is_none(), || "a member is older than the cluster".into())
            }
            Object::Keyring(_) => check_secrets_open(store),
            Object::Secret(secret) if secret.metadata.name == COUNTER => {
                let edits = |secret: &Secret| secret.data.get(COUNTER).map_or(0, |value| value.0.len());
                Invariant::SecretsOpen.require(change.before().map(edits) <= Some(edits(secret)), || {
                    "an edit of a secret is lost".into()
                })
            }
            Object::Job(job) => self.check_launch(job, scene),
            _ => Ok(()),
        }
    }
}

impl Cluster {
    fn check_node(&self, node: &Node, before: Option<&Node>, scene: &Scene) -> Verdict {
        let name = node.name();
        let is_open = !node.spec.unschedulable && scene.world.causes.cordoned.contains(&name);
        let is_still_open = || {
            scene
                .world
                .plane
                .store
                .get::<Node>(&node.metadata.key())
                .is_some_and(|node| !node.spec.unschedulable)
        };
        Invariant::CordonsHold.require(!(is_open && is_still_open()), || format!("{name} has lost its cordon"))?;
        // Time in which the control plane was deaf never counts against a node.
        let longest = scene
            .facts
            .silences
            .get(&name)
            .map(|silence| silence.longest)
            .unwrap_or_default();
        let is_judged = is_believed_silent(node) && !before.is_some_and(is_believed_silent);
        Invariant::SilenceIsTheNodes.require(!is_judged || longest + UNNOTICED >= TTL, || {
            format!("{name} is judged after {longest:?} of real silence")
        })
    }

    fn check_launch(&mut self, job: &Job, scene: &Scene) -> Verdict {
        let metadata = &job.metadata;
        if metadata.owner_references.is_empty() {
            return Ok(());
        }
        let first = *self.launches.entry(metadata.key()).or_insert(metadata.uid);
        // Neither an old snapshot nor a job that was applied anew knows what was launched, and only what is kept
        // tells after the clock was set back.
        let causes = &scene.world.causes;
        let is_excused = scene.world.plane.store.has_lost_writes
            || causes.has_clock_stepped
            || causes.unpaced_until.contains_key(&as_written(&metadata.key()));
        Invariant::InstantsLaunchOnce.require(first == metadata.uid || is_excused, || {
            format!("{} is launched twice", metadata.name)
        })
    }
}

fn holds_something_new(object: &Object) -> bool {
    let is_of_network = match object {
        Object::Subnet(_) | Object::Certificate(_) | Object::CertificateIssuer(_) => true,
        Object::Job(job) => job.spec.groups.iter().any(has_network_fields),
        Object::Allocation(one) => one.status.address.is_some() || one.status.services.iter().any(|it| it.starting),
        _ => false,
    };
    is_of_network || json!(object).to_string().to_lowercase().contains(NEW)
}

fn check_room(allocation: &Allocation, scene: &Scene) -> Verdict {
    let store = &scene.world.plane.store;
    let spec = &allocation.spec;
    let name = &spec.node_name;
    let Some(node) = store
        .get::<Node>(&ObjectKey::global(name))
        .filter(|node| node.metadata.uid == spec.node_uid)
    else {
        return Ok(());
    };
    let here = || {
        store
            .all::<Allocation>()
            .filter(|one| one.spec.node_uid == spec.node_uid && !one.status.phase.is_finished())
    };
    let used: Resources = here().map(|one| one.spec.resources).sum();
    Invariant::NodesAreNotOvercommitted.require(used.fits_in(node.status.capacity), || {
        format!("{name} is overcommitted")
    })?;
    let mut held = BTreeSet::new();
    let are_apart = here()
        .flat_map(|one| &one.spec.ports)
        .all(|port| held.insert((port.port, &port.host_network)));
    // The last release does not say which ports a stray has.
    let has_unknown_ports = scene.world.has(Feature::OlderRelease) && scene.world.causes.harmed.contains(name);
    Invariant::NodesAreNotOvercommitted.require(are_apart || has_unknown_ports, || {
        format!("a port of {name} is held twice")
    })
}

fn check_agent_knows(allocation: &Allocation, scene: &Scene) -> Verdict {
    let mut hosts = scene.world.machines.iter().map(|machine| &machine.host);
    if allocation.is_wanted()
        && hosts.any(|host| host.plan.node == allocation.spec.node_name && host.plan.is_older)
        && let Some(version) = scene.world.plane.store.get::<JobVersion>(&allocation.version_key())
    {
        let group = version.spec.template.group(&allocation.spec.group);
        let is_too_new =
            group.is_some_and(has_network_fields) || json!(group).to_string().contains(&format!("\"{NEW}\""));
        Invariant::NothingIsTooNew.require(!is_too_new, || {
            format!(
                "{} is given to an agent that does not understand it",
                allocation.metadata.name
            )
        })?;
    }
    Ok(())
}

/// A server that started now could open every secret.
fn check_secrets_open(store: &Store) -> Verdict {
    let mut reader = RecordReader::default();
    for (key, value) in store
        .records
        .iter()
        .filter(|(key, _)| key.starts_with("keyrings/") || key.starts_with("secrets/"))
    {
        if let Err(error) = reader.decode(&ENCRYPTOR, key, Some(value), store.state.version) {
            return Invariant::SecretsOpen.broken(error.to_string());
        }
    }
    Ok(())
}
