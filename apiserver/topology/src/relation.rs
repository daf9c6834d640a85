//! Which nodes have to do with which namespaces.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{NodeName, Text};

/// A pair is in it for as long as it has been added more often than removed.
#[derive(Default)]
pub(crate) struct Relation {
    by_namespace: BTreeMap<Text, BTreeMap<NodeName, u32>>,
    by_node: BTreeMap<NodeName, BTreeSet<Text>>,
}

impl Relation {
    /// Returns whether the pair is new.
    pub(crate) fn add(&mut self, namespace: &str, node: &NodeName) -> bool {
        let nodes = self.by_namespace.entry(namespace.into()).or_default();
        let count = nodes.entry(node.clone()).or_default();
        *count += 1;
        *count == 1 && self.by_node.entry(node.clone()).or_default().insert(namespace.into())
    }

    /// Returns whether the pair is gone.
    pub(crate) fn remove(&mut self, namespace: &str, node: &NodeName) -> bool {
        let Some(nodes) = self.by_namespace.get_mut(namespace) else {
            return false;
        };
        if let Some(count @ 2..) = nodes.get_mut(node) {
            *count -= 1;
            return false;
        }
        nodes.remove(node);
        if nodes.is_empty() {
            self.by_namespace.remove(namespace);
        }
        if let Some(namespaces) = self.by_node.get_mut(node)
            && namespaces.remove(namespace)
            && namespaces.is_empty()
        {
            self.by_node.remove(node);
        }
        true
    }

    pub(crate) fn has(&self, namespace: &str, node: &NodeName) -> bool {
        self.by_node.get(node).is_some_and(|all| all.contains(namespace))
    }

    pub(crate) fn nodes(&self, namespace: &str) -> impl Iterator<Item = &NodeName> + use<'_> {
        self.by_namespace.get(namespace).into_iter().flat_map(BTreeMap::keys)
    }

    pub(crate) fn namespaces(&self, node: &NodeName) -> impl Iterator<Item = &Text> + use<'_> {
        self.by_node.get(node).into_iter().flatten()
    }
}
