//! Keeps an instance on the node that has its data.
//!
//! A Volume records each local volume of a slot, and one more all its host folders. Each is stored in one transaction
//! with the first allocation that uses it, so no data is ever written that the cluster does not know the home of.

use std::collections::BTreeMap;

use orch_api::{
    Allocation, Folder, FolderUse, Group, Job, JobName, JobVersion, NodeName, ObjectKey, ObjectMeta, Volume,
};

use super::JobView;
use super::plan::Draft;
use super::renaming::heirs;
use crate::Capacity;

/// Leaves room for an ending that makes it unique.
const LONGEST_NAME: usize = 240;

/// An index and, for a job that runs on every node, a node.
type SlotKey = (u32, NodeName);

/// Some of a slot's data.
#[derive(Clone)]
pub(super) struct Home {
    /// Its name is empty while the cluster's version allows no record.
    usage: FolderUse,
    pub(super) node: NodeName,
    absence: Option<Absence>,
}

/// Why data cannot be used, whatever the state of its node.
#[derive(Clone, Copy)]
enum Absence {
    Moving,
    /// Another machine has taken the name of its node.
    Replaced,
    /// It is of a group that is gone, and that this one may or may not be under a new name.
    Unassigned,
}

/// Those of one group.
#[derive(Default)]
pub(super) struct Homes {
    slots: BTreeMap<SlotKey, Vec<Home>>,
    /// By index, the host folders of groups that are gone, which this one writes to as well.
    inherited: BTreeMap<u32, Home>,
    unassigned: Option<Home>,
    is_per_node: bool,
}

/// Where an instance may go.
#[derive(Clone)]
pub(super) enum Leash {
    Free,
    To(Home),
    /// Some of its data is absent, or it is not all on one node.
    Nowhere(Home),
}

impl Leash {
    pub(super) fn home(&self) -> Option<&Home> {
        match self {
            Self::Free => None,
            Self::To(home) | Self::Nowhere(home) => Some(home),
        }
    }
}

impl Home {
    /// `why` says what is the matter with its node. None if it can go nowhere.
    pub(super) fn explain(&self, namespace: &str, why: Option<String>) -> String {
        let Self { usage: FolderUse { name, volume, .. }, node, .. } = self;
        let command = |verb: &str, rest: &str| format!("`orchctl volume {verb} {name}{rest} -n {namespace}`");
        let (moves, leaves) = (command("move", " --to NODE"), command("release", ""));
        let copied = command("release", " --to NODE");
        match (self.absence, why) {
            (Some(Absence::Moving), _) => {
                format!("the volume {name} is moving to {node}; `orchctl get volumes -n {namespace}` shows how far")
            }
            (Some(Absence::Replaced), _) => {
                let accepts = command("release", &format!(" --to {node}"));
                format!(
                    "its data is on the machine that was {node}, and another has that name now; {accepts} starts it there"
                )
            }
            (Some(Absence::Unassigned), _) => format!(
                "it may be the group of the volume {name} under a new name; if so, go back, and rename one group at a \
                 time with no other change; if not, {leaves} lets it start empty"
            ),
            (None, None) => format!("its data is not all on {node}; `orchctl get volumes -n {namespace}` shows where"),
            (None, Some(why)) => {
                let advice = match () {
                    () if name.is_empty() => "once the cluster's version is 0.2.0, it can be left behind".into(),
                    () if volume.is_empty() => {
                        format!("{leaves} leaves it behind, and {copied} follows a copy of yours")
                    }
                    () => format!("{moves} moves it while {node} is up, and {leaves} leaves it behind"),
                };
                format!("its data is on {node}, which {why}; {advice}")
            }
        }
    }
}

/// What a Volume records, unless that was given up.
pub(super) fn kept(volume: &Volume) -> Option<&Folder> {
    volume.spec.folder.as_deref().filter(|_| !volume.spec.released && volume.metadata.deletion_timestamp.is_none())
}

pub(super) fn usage_of(volume: &Volume, folder: &Folder) -> FolderUse {
    FolderUse { name: volume.metadata.name.to_string(), id: folder.id, volume: folder.volume.clone() }
}

pub(super) fn machine_of<'a>(node: &NodeName, capacity: &'a Capacity) -> &'a str {
    capacity.named(node).map_or("", |id| capacity.room(id).node.machine())
}

/// A job that runs on every node never leaves one for another.
pub(super) fn is_pinned_by_host(job: &Job, group: &Group) -> bool {
    !job.spec.r#type.is_per_node() && group.pinned_host_folders().next().is_some()
}

/// The names of its local volumes, and an empty one for its host folders.
fn needs<'a>(job: &Job, group: &'a Group) -> impl Iterator<Item = &'a str> {
    group.local_volumes().map(String::as_str).chain(is_pinned_by_host(job, group).then_some(""))
}

pub(super) fn group_run_by<'a>(allocation: &Allocation, versions: &[&'a JobVersion]) -> Option<&'a Group> {
    let version = versions.iter().find(|version| version.metadata.name == allocation.spec.job_version)?;
    version.spec.template.group(&allocation.spec.group)
}

/// The last allocation of each slot, if it writes to a host folder and names no record of that: it was placed by the
/// first release, or while the folder was shared or disposable.
pub(super) fn unrecorded<'a>(job: &Job, group: &Group, view: &JobView<'a>) -> Vec<&'a Allocation> {
    if !is_pinned_by_host(job, group) {
        return Vec::new();
    }
    let mut last = BTreeMap::<u32, &Allocation>::new();
    let rank = |one: &Allocation| (one.is_wanted() && !one.status.phase.is_finished(), one.spec.sequence);
    for one in view.allocations.iter().filter(|one| one.spec.group == group.name) {
        let known = last.entry(one.spec.index).or_insert(one);
        if rank(one) > rank(known) {
            *known = one;
        }
    }
    let lacks_record = |one: &&Allocation| {
        one.spec.folders.iter().all(|usage| !usage.volume.is_empty())
            && group_run_by(one, &view.versions).is_some_and(|own| is_pinned_by_host(job, own))
    };
    last.into_values().filter(lacks_record).collect()
}

/// A new record. `volume` is empty for the group's host folders.
pub(super) fn record(
    job: &Job,
    group: &Group,
    volume: &str,
    (index, node): (u32, &NodeName),
    draft: &mut Draft,
) -> Volume {
    let owner = job.data_owner();
    let slot = if job.spec.r#type.is_per_node() { node.to_string() } else { index.to_string() };
    let name = format!("{}.{}.{volume}{}{slot}", owner.name, group.name, if volume.is_empty() { "" } else { "-" });
    let folder = Folder {
        id: (draft.new_uid)(),
        job: JobName(owner.name),
        group: group.name.to_string(),
        index,
        volume: volume.into(),
        host_folders: group.pinned_host_folders().filter(|_| volume.is_empty()).cloned().collect(),
        node: node.clone(),
        machine: if volume.is_empty() { machine_of(node, draft.capacity).into() } else { String::new() },
    };
    named(ObjectKey::new(&owner.namespace, &name), folder, draft.capacity)
}

/// Under that name if it is free, and otherwise with an ending.
pub(super) fn named(mut key: ObjectKey, folder: Folder, capacity: &Capacity) -> Volume {
    if key.name.len() > LONGEST_NAME || capacity.has_volume(&key) {
        key.name = format!("{:.LONGEST_NAME$}-{}", key.name, folder.id.short()).into();
    }
    let mut volume = Volume { metadata: ObjectMeta::named(key), ..Volume::default() };
    volume.spec.folder = Some(Box::new(folder));
    volume
}

impl Homes {
    pub(super) fn of(job: &Job, group: &Group, view: &JobView, capacity: &Capacity) -> Self {
        let mut homes = Self { is_per_node: job.spec.r#type.is_per_node(), ..Self::default() };
        let (mut unclear, mut has_local) = (None, false);
        for (volume, folder) in capacity.folders.of(&job.data_owner()).filter_map(|one| Some((one, kept(one)?))) {
            let machine = machine_of(&folder.node, capacity);
            let is_replaced = !folder.machine.is_empty() && !machine.is_empty() && folder.machine != machine;
            let absence = volume.is_moving().then_some(Absence::Moving).or(is_replaced.then_some(Absence::Replaced));
            let home = || Home { usage: usage_of(volume, folder), node: folder.node.clone(), absence };
            if folder.group == group.name {
                has_local |= folder.is_local();
                homes.slots.entry(homes.key(folder.index, &folder.node)).or_default().push(home());
            } else if job.spec.group(&folder.group).is_some() {
                continue;
            } else if group.pinned_host_folders().any(|name| folder.host_folders.contains(name)) {
                homes.inherited.insert(folder.index, home());
            } else if unclear.is_none() && group.local_volumes().any(|name| *name == folder.volume) {
                let is_heir = heirs(job, &view.versions, &folder.group).names.contains(&&group.name);
                unclear = is_heir.then(|| Home { absence: Some(Absence::Unassigned), ..home() });
            }
        }
        homes.unassigned = unclear.filter(|_| !has_local);
        for Allocation { spec, .. } in unrecorded(job, group, view) {
            let home = Home { usage: FolderUse::default(), node: spec.node_name.clone(), absence: None };
            homes.slots.entry(homes.key(spec.index, &spec.node_name)).or_default().push(home);
        }
        homes
    }

    fn key(&self, index: u32, node: &NodeName) -> SlotKey {
        (index, if self.is_per_node { node.clone() } else { NodeName::default() })
    }

    pub(super) fn find(&self, index: u32, node: &NodeName, volume: &str) -> Option<&FolderUse> {
        self.home(index, node, volume).map(|home| &home.usage)
    }

    fn home(&self, index: u32, node: &NodeName, volume: &str) -> Option<&Home> {
        self.slots.get(&self.key(index, node))?.iter().find(|home| home.usage.volume == volume)
    }

    /// `group` is the version that is to be placed.
    pub(super) fn leash(&self, job: &Job, group: &Group, index: u32) -> Leash {
        if let Some(unassigned) = &self.unassigned {
            return Leash::Nowhere(unassigned.clone());
        }
        if self.is_per_node || (self.slots.is_empty() && self.inherited.is_empty()) {
            return Leash::Free;
        }
        let home = |volume: &str| {
            self.home(index, &NodeName::default(), volume).or(self.inherited.get(&index).filter(|_| volume.is_empty()))
        };
        let homes = Vec::from_iter(needs(job, group).filter_map(home));
        // That is its host folders if it has any, which must be dealt with before a local volume can move.
        let Some(last) = homes.last() else { return Leash::Free };
        match homes.iter().find(|home| home.absence.is_some()) {
            Some(absent) => Leash::Nowhere((*absent).clone()),
            None if homes.iter().any(|home| home.node != last.node) => Leash::Nowhere((*last).clone()),
            None => Leash::To((*last).clone()),
        }
    }

    /// Whether it runs on data that an operator has left behind, and that its successor would not use.
    pub(super) fn is_left_behind(&self, job: &Job, group: &Group, Allocation { spec, .. }: &Allocation) -> bool {
        spec.folders.iter().any(|usage| {
            needs(job, group).any(|volume| volume == usage.volume)
                && self
                    .home(spec.index, &spec.node_name, &usage.volume)
                    .is_none_or(|now| now.usage.id != usage.id || now.node != spec.node_name)
        })
    }

    /// Gives a new allocation its folders. Returns the records that must be made with it.
    pub(super) fn furnish(&self, job: &Job, group: &Group, new: &mut Allocation, draft: &mut Draft) -> Vec<Volume> {
        let (spec, mut made) = (&mut new.spec, Vec::new());
        for volume in needs(job, group).filter(|_| draft.round.may_record).collect::<Vec<_>>() {
            spec.folders.extend(self.find(spec.index, &spec.node_name, volume).cloned().or_else(|| {
                made.push(record(job, group, volume, (spec.index, &spec.node_name), draft));
                made.last().and_then(|new| Some(usage_of(new, kept(new)?)))
            }));
        }
        made
    }
}
