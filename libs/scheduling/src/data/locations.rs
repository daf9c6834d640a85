//! Keeps an instance on the node that has its data.

use std::collections::BTreeMap;

use orch_api::{Allocation, FolderUse, Group, Job, NodeName, Volume};

use super::records::{HOST_FOLDERS, active_folder, folders_needed, machine_of, new_record, unrecorded, usage_of};
use super::renaming::new_names;
use crate::nodes::capacity::Capacity;
use crate::plan::PlanBuilder;
use crate::view::JobView;

/// An index and, for a job that runs on every node, a node.
type SlotKey = (u32, NodeName);

/// Some of a slot's data.
#[derive(Clone)]
pub(crate) struct DataLocation {
    /// Its name is empty while the cluster's version allows no record.
    usage: FolderUse,
    pub(crate) node: NodeName,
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
pub(crate) struct DataLocations {
    slots: BTreeMap<SlotKey, Vec<DataLocation>>,
    /// By index, the host folders of groups that are gone, which this one writes to as well.
    inherited: BTreeMap<u32, DataLocation>,
    unassigned: Option<DataLocation>,
    is_per_node: bool,
}

/// Where an instance may go.
#[derive(Clone)]
pub(crate) enum DataAffinity {
    Anywhere,
    Node(DataLocation),
    /// Some of its data is absent, or it is not all on one node.
    Nowhere(DataLocation),
}

impl DataAffinity {
    pub(crate) fn location(&self) -> Option<&DataLocation> {
        match self {
            Self::Anywhere => None,
            Self::Node(location) | Self::Nowhere(location) => Some(location),
        }
    }
}

impl DataLocation {
    /// `why` says what is the matter with its node. None if it can go nowhere.
    pub(crate) fn explain(&self, namespace: &str, why: Option<String>) -> String {
        let Self {
            usage: FolderUse { name, volume, .. },
            node,
            ..
        } = self;
        let command = |verb: &str, rest: &str| format!("`orchctl volume {verb} {name}{rest} -n {namespace}`");
        let moves = command("move", " --to NODE");
        let leaves = command("release", "");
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
                let advice = if name.is_empty() {
                    "once the cluster's version is 0.2.0, it can be left behind".into()
                } else if volume == HOST_FOLDERS {
                    format!("{leaves} leaves it behind, and {copied} follows a copy of yours")
                } else {
                    format!("{moves} moves it while {node} is up, and {leaves} leaves it behind")
                };
                format!("its data is on {node}, which {why}; {advice}")
            }
        }
    }
}

impl DataLocations {
    pub(crate) fn of(job: &Job, group: &Group, view: &JobView, capacity: &Capacity) -> Self {
        let mut locations = Self {
            is_per_node: job.spec.r#type.is_per_node(),
            ..Self::default()
        };
        let mut unclear = None;
        let mut has_local = false;
        for (volume, folder) in capacity
            .folders
            .of(&job.data_owner())
            .filter_map(|one| Some((one, active_folder(one)?)))
        {
            let machine = machine_of(&folder.node, capacity);
            let is_replaced = !folder.machine.is_empty() && !machine.is_empty() && folder.machine != machine;
            let absence = if volume.is_moving() {
                Some(Absence::Moving)
            } else {
                is_replaced.then_some(Absence::Replaced)
            };
            let location = || DataLocation {
                usage: usage_of(volume, folder),
                node: folder.node.clone(),
                absence,
            };
            if folder.group == group.name {
                has_local |= folder.is_local();
                locations
                    .slots
                    .entry(locations.key(folder.index, &folder.node))
                    .or_default()
                    .push(location());
            } else if job.spec.group(&folder.group).is_some() {
                continue;
            } else if group
                .pinned_host_folders()
                .any(|name| folder.host_folders.contains(name))
            {
                locations.inherited.insert(folder.index, location());
            } else if unclear.is_none() && group.local_volumes().any(|name| *name == folder.volume) {
                let may_be_renamed = new_names(job, &view.versions, &folder.group)
                    .names
                    .contains(&&group.name);
                unclear = may_be_renamed.then(|| DataLocation {
                    absence: Some(Absence::Unassigned),
                    ..location()
                });
            }
        }
        if !has_local {
            locations.unassigned = unclear;
        }
        for Allocation { spec, .. } in unrecorded(job, group, view) {
            let location = DataLocation {
                usage: FolderUse::default(),
                node: spec.node_name.clone(),
                absence: None,
            };
            locations
                .slots
                .entry(locations.key(spec.index, &spec.node_name))
                .or_default()
                .push(location);
        }
        locations
    }

    fn key(&self, index: u32, node: &NodeName) -> SlotKey {
        (
            index,
            if self.is_per_node {
                node.clone()
            } else {
                NodeName::default()
            },
        )
    }

    pub(crate) fn find(&self, index: u32, node: &NodeName, volume: &str) -> Option<&FolderUse> {
        self.location(index, node, volume).map(|location| &location.usage)
    }

    fn location(&self, index: u32, node: &NodeName, volume: &str) -> Option<&DataLocation> {
        self.slots
            .get(&self.key(index, node))?
            .iter()
            .find(|location| location.usage.volume == volume)
    }

    /// `group` is the version that is to be placed.
    pub(crate) fn affinity(&self, job: &Job, group: &Group, index: u32) -> DataAffinity {
        if let Some(unassigned) = &self.unassigned {
            return DataAffinity::Nowhere(unassigned.clone());
        }
        if self.is_per_node || (self.slots.is_empty() && self.inherited.is_empty()) {
            return DataAffinity::Anywhere;
        }
        let location = |volume: &str| match self.location(index, &NodeName::default(), volume) {
            None if volume == HOST_FOLDERS => self.inherited.get(&index),
            own => own,
        };
        let locations = Vec::from_iter(folders_needed(job, group).filter_map(location));
        // That is its host folders if it has any, which must be dealt with before a local volume can move.
        let Some(last) = locations.last() else {
            return DataAffinity::Anywhere;
        };
        match locations.iter().find(|location| location.absence.is_some()) {
            Some(absent) => DataAffinity::Nowhere((*absent).clone()),
            None if locations.iter().any(|location| location.node != last.node) => {
                DataAffinity::Nowhere((*last).clone())
            }
            None => DataAffinity::Node((*last).clone()),
        }
    }

    /// Whether it runs on data that an operator has left behind, and that its successor would not use.
    pub(crate) fn is_left_behind(&self, job: &Job, group: &Group, Allocation { spec, .. }: &Allocation) -> bool {
        spec.folders.iter().any(|usage| {
            folders_needed(job, group).any(|volume| volume == usage.volume)
                && self
                    .location(spec.index, &spec.node_name, &usage.volume)
                    .is_none_or(|now| now.usage.id != usage.id || now.node != spec.node_name)
        })
    }

    /// Gives a new allocation its folders. Returns the records that must be made with it.
    pub(crate) fn assign_folders(
        &self,
        job: &Job,
        group: &Group,
        new: &mut Allocation,
        builder: &mut PlanBuilder,
    ) -> Vec<Volume> {
        let mut records = Vec::new();
        if !builder.context.may_record {
            return records;
        }
        let spec = &mut new.spec;
        for volume in folders_needed(job, group) {
            if let Some(usage) = self.find(spec.index, &spec.node_name, volume) {
                spec.folders.push(usage.clone());
                continue;
            }
            let record = new_record(job, group, volume, spec, builder);
            spec.folders
                .extend(active_folder(&record).map(|folder| usage_of(&record, folder)));
            records.push(record);
        }
        records
    }
}
