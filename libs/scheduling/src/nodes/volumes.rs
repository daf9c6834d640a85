//! Which nodes an instance's CSI volumes can reach, and who has them already.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{AccessMode, Addition, Allocation, Group, Job, ObjectKey, Uid, Volume, VolumePhase, VolumeUse};

use super::room::Resident;
use super::{Capacity, Obstacle, Room};

/// What placement reads of a Volume.
#[derive(Clone, PartialEq)]
struct Facts {
    plugin: String,
    mode: AccessMode,
    topology: Vec<BTreeMap<String, String>>,
    /// Why no node can have it.
    hindrance: Option<String>,
    agent_need: Option<Addition>,
}

/// An unfinished allocation that uses a volume.
struct User {
    job: ObjectKey,
    group: String,
    index: u32,
    node: Uid,
    read_only: bool,
    is_wanted: bool,
}

#[derive(Default)]
pub(super) struct Volumes {
    facts: BTreeMap<ObjectKey, Facts>,
    /// By volume, then by allocation.
    users: BTreeMap<(ObjectKey, ObjectKey), User>,
}

/// One volume of one instance.
pub(super) struct VolumeNeed {
    pub(super) usage: VolumeUse,
    namespace: String,
    facts: Option<Facts>,
    /// Those that keep it from other nodes, and whether from their own too.
    rivals: Vec<(ObjectKey, Uid, bool)>,
}

impl Volumes {
    pub(super) fn admit(&mut self, allocation: &Allocation) {
        let spec = &allocation.spec;
        for (volume, usage) in allocation.volume_keys().zip(&spec.volumes) {
            let user = User {
                job: allocation.job_key(),
                group: spec.group.to_string(),
                index: spec.index,
                node: spec.node_uid,
                read_only: usage.read_only,
                is_wanted: allocation.is_wanted(),
            };
            self.users.insert((volume, allocation.metadata.key()), user);
        }
    }

    pub(super) fn release(&mut self, key: &ObjectKey, resident: &Resident) {
        for usage in &resident.volumes {
            self.users.remove(&(ObjectKey::new(&key.namespace, &usage.name), key.clone()));
        }
    }

    pub(super) fn contains(&self, key: &ObjectKey) -> bool {
        self.facts.contains_key(key)
    }

    /// Returns whether that changes anything.
    pub(super) fn set(&mut self, key: &ObjectKey, volume: Option<&Volume>) -> bool {
        let Some(Volume { metadata, spec, status, .. }) = volume else { return self.facts.remove(key).is_some() };
        let hindrance = match status.phase {
            _ if metadata.deletion_timestamp.is_some() => Some("is being deleted".into()),
            VolumePhase::Ready => None,
            _ if status.message.is_empty() => Some("is not created yet".into()),
            _ => Some(format!("is not created yet ({})", status.message)),
        };
        let facts = Facts {
            plugin: spec.plugin.clone(),
            mode: spec.access_mode,
            topology: status.topology.clone(),
            hindrance,
            agent_need: spec.agent_need(),
        };
        self.facts.insert(key.clone(), facts.clone()) != Some(facts)
    }

    pub(super) fn needs(&self, job: &Job, group: &Group, index: u32) -> Vec<VolumeNeed> {
        let (namespace, is_per_node) = (&job.metadata.namespace, job.spec.r#type.is_per_node());
        let need = |(name, read_only): (String, bool)| {
            let key = ObjectKey::new(namespace, &name);
            let facts = self.facts.get(&key).cloned();
            let users = self.users.range((key.clone(), ObjectKey::default())..).take_while(|((one, _), _)| *one == key);
            let rival = |((_, allocation), user): (&(_, ObjectKey), &User)| {
                let (mode, both_write) = (facts.as_ref()?.mode, !read_only && !user.read_only);
                // The slot's own earlier instance hands the volume over, and so does one that is stopping.
                let is_own = (&user.job, &*user.group, user.index) == (&job.metadata.key(), &*group.name, index);
                let counts = user.is_wanted && (!is_own || is_per_node) && !mode.allows_pair(false, both_write);
                counts.then(|| (allocation.clone(), user.node, !is_own && !mode.allows_pair(true, both_write)))
            };
            let rivals = users.filter_map(rival).collect();
            let plugin = facts.as_ref().map(|facts| facts.plugin.clone()).unwrap_or_default();
            VolumeNeed { usage: VolumeUse { name, plugin, read_only }, namespace: namespace.to_string(), facts, rivals }
        };
        group
            .volumes
            .iter()
            .filter_map(|volume| Some((volume.source_for(index)?, volume.read_only)))
            .map(need)
            .collect()
    }
}

impl Capacity {
    /// Whether an instance and its successor could not both have their volumes.
    pub(crate) fn has_exclusive_volume(&self, job: &Job, group: &Group) -> bool {
        self.volumes.needs(job, group, 0).iter().any(|VolumeNeed { usage, facts, .. }| {
            facts.as_ref().is_none_or(|facts| !facts.mode.allows_pair(false, !usage.read_only))
        })
    }
}

impl VolumeNeed {
    /// What keeps the volumes from the node, and the allocation that is in the way.
    pub(super) fn conflict<'a>(
        needs: &'a [Self],
        room: &Room,
        stays: &impl Fn(&ObjectKey, &Resident) -> bool,
    ) -> Option<(Obstacle, Option<&'a ObjectKey>)> {
        needs.iter().enumerate().find_map(|(index, need)| {
            let Some(facts) = need.facts.as_ref().filter(|facts| facts.hindrance.is_none()) else {
                return Some((Obstacle::VolumeUnready(index), None));
            };
            let is_rival = |(_, node, everywhere): &&(_, Uid, bool)| *everywhere || *node != room.node.metadata.uid;
            if let Some((rival, ..)) = need.rivals.iter().find(is_rival) {
                return Some((Obstacle::VolumeTaken(index), Some(rival)));
            }
            let Some(service) = room.node.healthy_plugins(&facts.plugin).find_map(|plugin| plugin.node.as_ref()) else {
                return Some((Obstacle::VolumePlugin(index), None));
            };
            let is_within =
                |place: &BTreeMap<_, _>| place.iter().all(|(key, value)| service.topology.get(key) == Some(value));
            if !facts.topology.is_empty() && !facts.topology.iter().any(is_within) {
                return Some((Obstacle::VolumeTopology(index), None));
            }
            let limit = service.attach_limit? as usize;
            let staying = room.residents.iter().filter(|(key, resident)| stays(key, resident));
            let held = staying.flat_map(|(key, one)| one.volumes.iter().map(|usage| (key.namespace.as_str(), usage)));
            let all = held.chain(needs.iter().map(|need| (need.namespace.as_str(), &need.usage)));
            let attached = all.filter(|(_, usage)| usage.plugin == facts.plugin);
            let count = attached.map(|(namespace, usage)| (namespace, &usage.name)).collect::<BTreeSet<_>>().len();
            (count > limit).then_some((Obstacle::VolumeLimit(index), None))
        })
    }

    pub(super) fn agent_need(&self) -> Option<Addition> {
        let need = self.facts.as_ref()?.agent_need.clone()?;
        Some(Addition { field: format!("the volume {}'s {}", self.usage.name, need.field), ..need })
    }

    pub(super) fn hindrance(&self) -> &str {
        self.facts.as_ref().map_or("does not exist", |facts| facts.hindrance.as_deref().unwrap_or_default())
    }
}
