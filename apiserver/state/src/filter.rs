//! Picks out some objects of one kind.

use orch_api::{Allocation, FieldSelector, Identity, Kind, LabelSelector, Volume};

use crate::entry::Entry;

/// Picks out some objects of one kind.
#[derive(Clone, Debug)]
pub struct Filter {
    pub kind: Kind,
    pub labels: LabelSelector,
    pub fields: FieldSelector,
}

impl Filter {
    pub fn all(kind: Kind) -> Self {
        Self {
            kind,
            labels: LabelSelector::default(),
            fields: FieldSelector::default(),
        }
    }

    pub fn with(self, field: &'static str, value: &str) -> Self {
        Self {
            fields: self.fields.and(field, value),
            ..self
        }
    }

    pub fn matches(&self, entry: &Entry) -> bool {
        let value = |field: &str| match entry.field(field) {
            list if field == Volume::NODES_FIELD => list
                .split(',')
                .find(|one| Some(*one) == self.fields.pinned(field))
                .unwrap_or(list),
            value => value,
        };
        entry.kind == self.kind && self.fields.matches(value) && self.labels.matches(&entry.labels)
    }

    /// Of nodes, allocations and volumes, a node sees only its own.
    pub fn visible_to(self, caller: &Identity) -> Self {
        match (caller, self.kind) {
            (Identity::Node { name, uid }, Kind::Allocation) => self
                .with(Allocation::NODE_FIELD, name)
                .with(Allocation::NODE_UID_FIELD, &uid.to_string()),
            (Identity::Node { name, .. }, Kind::Volume) => self.with(Volume::NODES_FIELD, name),
            (Identity::Node { name, .. }, Kind::Node) => self.with(FieldSelector::NAME, name),
            _ => self,
        }
    }
}
