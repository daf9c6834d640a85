//! What the worker shows to the rest of the agent.

use std::collections::HashMap;
use std::sync::Arc;

use orch_agent_core::network::Attachment;
use orch_api::wire::network::{Claim, Peer};
use orch_api::{Cidr, Uid};
use orch_network::{Namespace, Router, Slot};

#[derive(Default)]
pub(super) struct Status {
    /// Those who watch are woken when this changes.
    pub summary: Summary,
    /// Of the allocations that have an address, even while the router is being mended.
    pub attachments: HashMap<Uid, Attachment>,
}

#[derive(Default, PartialEq)]
pub(super) struct Summary {
    /// What keeps the node off the network.
    pub obstacle: Option<String>,
    /// Tasks have addresses all the same.
    pub keeps_addresses: bool,
    pub router: Option<RouterStatus>,
    /// What the cluster should have of this node, while it has or wants a router.
    pub claim: Option<Claim>,
    /// What it has.
    pub shown: Option<Peer>,
    pub key_is_old: bool,
}

#[derive(Clone)]
pub(super) struct RouterStatus {
    pub namespace: Arc<Namespace>,
    pub slot: Slot,
    pub subnet: Cidr,
    pub mtu: u32,
}

impl Status {
    pub(super) const SWITCHED_OFF: &str = "its agent has --no-service-network";

    /// Returns whether that is a change.
    pub(super) fn set_attachment(&mut self, allocation: Uid, attachment: Option<Attachment>) -> bool {
        let old = match attachment {
            Some(attachment) => self.attachments.insert(allocation, attachment),
            None => self.attachments.remove(&allocation),
        };
        old != attachment
    }
}

impl RouterStatus {
    pub(super) fn of(router: &Router) -> Self {
        Self {
            namespace: router.uplink.router.clone(),
            slot: router.uplink.slot,
            subnet: router.plan.subnet,
            mtu: router.plan.mtu,
        }
    }
}

impl PartialEq for RouterStatus {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.namespace, &other.namespace) && (self.subnet, self.mtu) == (other.subnet, other.mtu)
    }
}
