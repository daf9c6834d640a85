//! Which nodes an instance's CSI volumes can reach, and who has them already.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{AccessMode, Addition, Allocation, Group, Job, ObjectKey, Uid, Volume, VolumePhase, VolumeUse};

use super::obstacle::Obstacle;
use super::state::{AllocationEntry, NodeState};

/// What placement reads of a Volume.
#[derive(Clone, PartialEq)]
struct Facts {
    plugin: String,
    mode: AccessMode,
    topology: Vec<BTreeMap<String, String>>,
    /// Why no node can have it.
    unavailable_reason: Option<String>,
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
pub(crate) struct Volumes {
    facts: BTreeMap<ObjectKey, Facts>,
    /// By volume, then by allocation.
    users: BTreeMap<(ObjectKey, ObjectKey), User>,
}

/// One volume of one instance.
pub(crate) struct VolumeNeed {
    pub(crate) usage: VolumeUse,
    namespace: String,
    facts: Option<Facts>,
    conflicts: Vec<ConflictingUser>,
}

/// An allocation that keeps a volume from other nodes.
struct ConflictingUser {
    allocation: ObjectKey,
    node: Uid,
    excludes_own_node: bool,
}

impl Volumes {
    pub(crate) fn admit(&mut self, allocation: &Allocation) {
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

    pub(crate) fn release(&mut self, key: &ObjectKey, entry: &AllocationEntry) {
        for usage in &entry.volumes {
            self.users
                .remove(&(ObjectKey::new(&key.namespace, &usage.name), key.clone()));
        }
    }

    pub(crate) fn contains(&self, key: &ObjectKey) -> bool {
        self.facts.contains_key(key)
    }

    /// Returns whether that changes anything.
    pub(crate) fn set(&mut self, key: &ObjectKey, volume: Option<&Volume>) -> bool {
        let Some(Volume {
            metadata, spec, status, ..
        }) = volume
        else {
            return self.facts.remove(key).is_some();
        };
        let unavailable_reason = match status.phase {
            _ if metadata.deletion_timestamp.is_some() => Some("is being deleted".into()),
            VolumePhase::Ready => None,
            _ if status.message.is_empty() => Some("is not created yet".into()),
            _ => Some(format!("is not created yet ({})", status.message)),
        };
        let facts = Facts {
            plugin: spec.plugin.clone(),
            mode: spec.access_mode,
            topology: status.topology.clone(),
            unavailable_reason,
            agent_need: spec.agent_need(),
        };
        self.facts.insert(key.clone(), facts.clone()) != Some(facts)
    }

    pub(crate) fn needs(&self, job: &Job, group: &Group, index: u32) -> Vec<VolumeNeed> {
        let mut needs = Vec::new();
        for volume in &group.volumes {
            let Some(name) = volume.source_for(index) else { continue };
            let key = ObjectKey::new(&job.metadata.namespace, &name);
            let facts = self.facts.get(&key).cloned();
            let mut conflicts = Vec::new();
            if let Some(Facts { mode, .. }) = &facts {
                for (allocation, user) in self.users_of(&key) {
                    let both_write = !volume.read_only && !user.read_only;
                    // The slot's own earlier instance hands the volume over, and so does one that is stopping.
                    let is_own = user.job == job.metadata.key() && *user.group == *group.name && user.index == index;
                    let hands_over = !user.is_wanted || (is_own && !job.spec.r#type.is_per_node());
                    if !hands_over && !mode.allows_pair(false, both_write) {
                        let excludes_own_node = !is_own && !mode.allows_pair(true, both_write);
                        conflicts.push(ConflictingUser {
                            allocation: allocation.clone(),
                            node: user.node,
                            excludes_own_node,
                        });
                    }
                }
            }
            let plugin = facts.as_ref().map(|facts| facts.plugin.clone()).unwrap_or_default();
            let usage = VolumeUse {
                name,
                plugin,
                read_only: volume.read_only,
            };
            needs.push(VolumeNeed {
                usage,
                namespace: job.metadata.namespace.to_string(),
                facts,
                conflicts,
            });
        }
        needs
    }

    fn users_of<'a>(&'a self, volume: &'a ObjectKey) -> impl Iterator<Item = (&'a ObjectKey, &'a User)> {
        let from_here = self.users.range((volume.clone(), ObjectKey::default())..);
        from_here
            .take_while(move |((other, _), _)| other == volume)
            .map(|((_, allocation), user)| (allocation, user))
    }

    /// Whether an instance and its successor could not both have their volumes.
    pub(crate) fn has_exclusive(&self, job: &Job, group: &Group) -> bool {
        self.needs(job, group, 0).iter().any(|VolumeNeed { usage, facts, .. }| {
            facts
                .as_ref()
                .is_none_or(|facts| !facts.mode.allows_pair(false, !usage.read_only))
        })
    }
}

impl VolumeNeed {
    /// What keeps the volumes from the node, and the allocation that is in the way.
    pub(crate) fn conflict<'a>(
        needs: &'a [Self],
        state: &NodeState,
        stays: &impl Fn(&ObjectKey, &AllocationEntry) -> bool,
    ) -> Option<(Obstacle, Option<&'a ObjectKey>)> {
        needs.iter().enumerate().find_map(|(index, need)| {
            let Some(facts) = need.facts.as_ref().filter(|facts| facts.unavailable_reason.is_none()) else {
                return Some((Obstacle::VolumeUnready(index), None));
            };
            let excludes = |user: &&ConflictingUser| user.excludes_own_node || user.node != state.node.metadata.uid;
            if let Some(user) = need.conflicts.iter().find(excludes) {
                return Some((Obstacle::VolumeTaken(index), Some(&user.allocation)));
            }
            let Some(service) = state
                .node
                .healthy_plugins(&facts.plugin)
                .find_map(|plugin| plugin.node.as_ref())
            else {
                return Some((Obstacle::VolumePlugin(index), None));
            };
            let is_within = |place: &BTreeMap<_, _>| {
                place
                    .iter()
                    .all(|(key, value)| service.topology.get(key) == Some(value))
            };
            if !facts.topology.is_empty() && !facts.topology.iter().any(is_within) {
                return Some((Obstacle::VolumeTopology(index), None));
            }
            let limit = service.attach_limit? as usize;
            let staying = state.allocations.iter().filter(|(key, entry)| stays(key, entry));
            let in_use = staying.flat_map(|(key, one)| one.volumes.iter().map(|usage| (key.namespace.as_str(), usage)));
            let all = in_use.chain(needs.iter().map(|need| (need.namespace.as_str(), &need.usage)));
            let attached = all.filter(|(_, usage)| usage.plugin == facts.plugin);
            let count = attached
                .map(|(namespace, usage)| (namespace, &usage.name))
                .collect::<BTreeSet<_>>()
                .len();
            (count > limit).then_some((Obstacle::VolumeLimit(index), None))
        })
    }

    pub(crate) fn agent_need(&self) -> Option<Addition> {
        let need = self.facts.as_ref()?.agent_need.clone()?;
        Some(Addition {
            field: format!("the volume {}'s {}", self.usage.name, need.field),
            ..need
        })
    }

    pub(crate) fn unavailable_reason(&self) -> &str {
        self.facts.as_ref().map_or("does not exist", |facts| {
            facts.unavailable_reason.as_deref().unwrap_or_default()
        })
    }
}
