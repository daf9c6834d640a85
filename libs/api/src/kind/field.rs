//! The selectable fields that code asks for by name.

pub(crate) const ALLOCATION_NODE: &str = "spec.nodeName";
pub(crate) const ALLOCATION_NODE_UID: &str = "spec.nodeUid";
pub(crate) const LEASE_HOLDER: &str = "spec.holder";
pub(crate) const LEASE_TERM: &str = "spec.term";
pub(crate) const RETAINED_DISK_ID: &str = "spec.externalId";
pub(crate) const RETAINED_DISK_VOLUME: &str = "spec.volume";
pub(crate) const VOLUME_DISK: &str = "status.externalId";
pub(crate) const VOLUME_NODES: &str = "status.nodes";
pub(crate) const SUBNET_NODE: &str = "spec.node";
pub(crate) const PROVIDER_ISSUER: &str = "spec.issuer";
pub(crate) const PROVIDER_GENERATION: &str = "metadata.generation";
