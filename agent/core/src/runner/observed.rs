//! The world around an allocation, as it is when its runner reconciles.

use std::net::Ipv4Addr;
use std::sync::Arc;

use orch_api::Node;

use crate::attempt::{Exit, TaskId};
use crate::clock::Now;
use crate::driver::AttemptInfo;
use crate::network::Attachment;
use crate::node::NodeHealth;
use crate::signal::Signal;
use crate::table::ClusterView;
use crate::version::Fetch;

pub struct Observed {
    pub now: Now,
    /// From [`Runner::view`](super::Runner::view).
    pub cluster: ClusterView,
    /// The Node's attributes as last seen, perhaps by an earlier run.
    pub node: Arc<Node>,
    pub health: NodeHealth,
    /// None while the node is not on the service network.
    pub network: Option<Attachment>,
    pub durability: Durability,
    /// Of the latest [`Action::FetchVersion`](super::Action::FetchVersion).
    pub version: Fetch,
    /// One for each of [`Runner::running_attempts`](super::Runner::running_attempts).
    pub attempts: Vec<AttemptStatus>,
}

/// Stands for a save that a runner waits for, and all its saves before that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SaveId(pub(super) u64);

#[derive(Clone, Debug, Default)]
pub struct Durability {
    /// The latest that would outlast a power cut.
    pub stored: SaveId,
    /// Why the node's writes fail just now.
    pub failure: Option<String>,
}

/// What its driver says of an attempt.
pub struct AttemptStatus {
    pub id: TaskId,
    pub exit: Option<Exit>,
    pub info: AttemptInfo,
}

impl Observed {
    pub(super) fn address(&self) -> Option<Ipv4Addr> {
        self.network?.address
    }
    pub(super) fn attempt(&self, id: &TaskId) -> Option<&AttemptStatus> {
        self.attempts.iter().find(|attempt| attempt.id == *id)
    }

    pub(super) fn stop_signal(&self, id: &TaskId) -> Option<Signal> {
        self.attempt(id)?.info.stop_signal
    }
}
