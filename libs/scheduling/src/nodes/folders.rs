//! The Volumes that stand for folders, and those folders that only their nodes know.

use std::collections::BTreeMap;

use orch_api::{Node, NodeName, ObjectKey, Text, UnlistedFolder, Volume};

#[derive(Default)]
pub(crate) struct Folders {
    /// By job, and then by name.
    records: BTreeMap<ObjectKey, BTreeMap<Text, Volume>>,
    owners: BTreeMap<ObjectKey, ObjectKey>,
    unlisted: BTreeMap<NodeName, Vec<UnlistedFolder>>,
}

/// All of such a Volume that placement reads.
fn placement_view(volume: &Volume) -> impl PartialEq {
    (&volume.spec, volume.metadata.deletion_timestamp, volume.is_moving())
}

impl Folders {
    /// Returns the job whose plan this may change.
    pub(crate) fn set(&mut self, key: &ObjectKey, volume: Option<&Volume>) -> Option<ObjectKey> {
        let mut before = None;
        if let Some(owner) = self.owners.remove(key) {
            let records = self.records.entry(owner.clone()).or_default();
            let old = records.remove(&key.name);
            if records.is_empty() {
                self.records.remove(&owner);
            }
            before = old.map(|old| (owner, old));
        }
        let Some((volume, folder)) = volume.and_then(|one| Some((one, one.spec.folder.as_ref()?))) else {
            return before.map(|(owner, _)| owner);
        };
        let owner = ObjectKey::new(&key.namespace, &folder.job);
        self.owners.insert(key.clone(), owner.clone());
        self.records
            .entry(owner.clone())
            .or_default()
            .insert(key.name.clone(), volume.clone());
        before
            .is_none_or(|(_, old)| placement_view(&old) != placement_view(volume))
            .then_some(owner)
    }

    pub(crate) fn set_node(&mut self, name: &NodeName, node: Option<&Node>) {
        match node
            .map(|node| &node.status.storage.unlisted_folders)
            .filter(|folders| !folders.is_empty())
        {
            Some(folders) => self.unlisted.insert(name.clone(), folders.clone()),
            None => self.unlisted.remove(name),
        };
    }

    pub(crate) fn contains(&self, key: &ObjectKey) -> bool {
        self.owners.contains_key(key)
    }

    pub(crate) fn of(&self, job: &ObjectKey) -> impl Iterator<Item = &Volume> + use<'_> {
        self.records.get(job).into_iter().flat_map(BTreeMap::values)
    }

    pub(crate) fn get(&self, job: &ObjectKey, name: &str) -> Option<&Volume> {
        self.records.get(job)?.get(name)
    }

    pub(crate) fn unlisted_of<'a>(
        &'a self,
        job: &'a ObjectKey,
    ) -> impl Iterator<Item = (&'a NodeName, &'a UnlistedFolder)> {
        let all = self
            .unlisted
            .iter()
            .flat_map(|(node, folders)| folders.iter().map(move |one| (node, one)));
        all.filter(|(_, one)| one.namespace == job.namespace && one.folder.job.0 == job.name)
    }
}
