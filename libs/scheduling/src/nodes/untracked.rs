//! Work that nodes may run, or have done, though no allocation records it.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Job, Node, NodeName, ObjectKey, Work};

#[derive(Default)]
pub(crate) struct UntrackedWork {
    strays: BTreeMap<NodeName, Vec<ObjectKey>>,
    /// The nodes that have not reported since a restore.
    unheard: BTreeSet<NodeName>,
    forgotten_work: BTreeMap<NodeName, Vec<Work>>,
}

impl UntrackedWork {
    pub(crate) fn set_node(&mut self, name: &NodeName, node: Option<&Node>) {
        self.strays.remove(name);
        self.unheard.remove(name);
        self.forgotten_work.remove(name);
        let Some(node) = node else { return };
        if !node.status.forgotten_work.is_empty() {
            self.forgotten_work
                .insert(name.clone(), node.status.forgotten_work.clone());
        }
        if node.is_fenced() {
            return;
        }
        if !node.status.strays.is_empty() {
            let strays = node
                .status
                .strays
                .iter()
                .map(|stray| ObjectKey::new(&stray.namespace, &stray.name));
            self.strays.insert(name.clone(), strays.collect());
        }
        if node.is_unaccounted_for() {
            self.unheard.insert(name.clone());
        }
    }

    /// What nodes remember to have done of the job, though a restore has dropped its allocations.
    pub(crate) fn forgotten_work<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (&'a NodeName, &'a Work)> {
        let all = self
            .forgotten_work
            .iter()
            .flat_map(|(node, work)| work.iter().map(move |work| (node, work)));
        all.filter(|(_, work)| work.namespace == job.metadata.namespace && work.job.0 == job.metadata.name)
    }

    /// The first stray of the job, with its node.
    pub(crate) fn stray_of(&self, job: &Job) -> Option<(&NodeName, &ObjectKey)> {
        // An allocation's name is its job's, with a random ending.
        let is_ours = |stray: &&ObjectKey| {
            stray.namespace == job.metadata.namespace
                && stray
                    .name
                    .rsplit_once('-')
                    .is_some_and(|(name, _)| name == job.metadata.name)
        };
        self.strays
            .iter()
            .find_map(|(node, strays)| Some((node, strays.iter().find(is_ours)?)))
    }

    pub(crate) fn unheard_nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.unheard.iter()
    }
}
