//! Where a copy of a job may run that no allocation stands for.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Job, Node, NodeName, ObjectKey, Work};

use super::{Capacity, Demand};

#[derive(Default)]
pub(super) struct Rivals {
    strays: BTreeMap<NodeName, Vec<ObjectKey>>,
    /// The nodes that have not reported since a restore.
    unheard: BTreeSet<NodeName>,
    forgotten_work: BTreeMap<NodeName, Vec<Work>>,
}

impl Rivals {
    pub(super) fn set_node(&mut self, name: &NodeName, node: Option<&Node>) {
        self.strays.remove(name);
        self.unheard.remove(name);
        self.forgotten_work.remove(name);
        let work = node.map(|node| &node.status.forgotten_work).filter(|work| !work.is_empty());
        self.forgotten_work.extend(work.map(|work| (name.clone(), work.clone())));
        let Some(node) = node.filter(|node| !node.is_fenced()) else { return };
        let strays = Vec::from_iter(node.status.strays.iter().map(|one| ObjectKey::new(&one.namespace, &one.name)));
        self.strays.extend((!strays.is_empty()).then(|| (name.clone(), strays)));
        self.unheard.extend(node.is_unaccounted_for().then(|| name.clone()));
    }
}

impl Capacity {
    /// What nodes remember to have done of the job, though a restore has dropped its allocations.
    pub(crate) fn forgotten_work<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (&'a NodeName, &'a Work)> {
        let all = self.rivals.forgotten_work.iter().flat_map(|(node, work)| work.iter().map(move |work| (node, work)));
        all.filter(|(_, work)| work.namespace == job.metadata.namespace && work.job.0 == job.metadata.name)
    }

    /// Why a new instance of the job might be a second one. `demand` is None if it can only ever have run on one node.
    pub(crate) fn rival_of(&self, job: &Job, demand: Option<&Demand>) -> Option<String> {
        // An allocation's name is its job's, with a random ending.
        let is_ours = |stray: &&ObjectKey| {
            stray.namespace == job.metadata.namespace
                && stray.name.rsplit_once('-').is_some_and(|(name, _)| name == job.metadata.name)
        };
        let stray = self.rivals.strays.iter().find_map(|(node, strays)| Some((node, strays.iter().find(is_ours)?)));
        if let Some((node, stray)) = stray {
            return Some(format!("{node} still has {}, which the cluster does not list there", stray.name));
        }
        let demand = demand?;
        let could_run =
            |name: &&NodeName| self.named(name).is_some_and(|id| demand.ineligible(&self.room(id).node).is_none());
        let node = self.rivals.unheard.iter().find(could_run)?;
        let advice = format!("if it is off, run `orchctl node fence {node}`");
        Some(format!("{node} has not reported since the restore, and may have got it meanwhile ({advice})"))
    }
}
