//! What a caller wants to do.

use orch_api::wire::{Action, Write};
use orch_api::{Kind, ObjectKey, Verb};

/// What a caller wants to do.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    pub verb: Verb,
    pub kind: Kind,
    /// Empty for the object itself.
    pub subresource: &'a str,
    /// The name is empty for a collection.
    pub key: &'a ObjectKey,
}

impl<'a> Access<'a> {
    pub fn of(write: &'a Write) -> Self {
        let (verb, subresource) = match write.action {
            Action::Create => (Verb::Create, ""),
            Action::Update => (Verb::Update, ""),
            Action::UpdateStatus => (Verb::Update, "status"),
            Action::Patch => (Verb::Patch, ""),
            Action::PatchStatus => (Verb::Patch, "status"),
            Action::Delete => (Verb::Delete, ""),
        };
        Self {
            verb,
            kind: write.resource,
            subresource,
            key: &write.key,
        }
    }

    /// As a rule names it, such as `jobs` or `nodes/status`.
    pub fn resource(&self) -> String {
        let slash = if self.subresource.is_empty() { "" } else { "/" };
        [self.kind.info().plural, slash, self.subresource].concat()
    }

    /// The namespace in which a role is enough. With None, it takes one in the whole cluster.
    pub(crate) fn scope(&self) -> Option<&str> {
        let is_write = matches!(self.verb, Verb::Create | Verb::Update | Verb::Patch);
        match (self.kind, self.subresource) {
            (Kind::Namespace, "") if self.verb == Verb::Get => Some(&self.key.name),
            (kind, "" | "status") if is_write && kind.info().needs_cluster_role_to_write => None,
            (kind, _) => kind.info().namespaced.then_some(&self.key.namespace),
        }
    }
}
