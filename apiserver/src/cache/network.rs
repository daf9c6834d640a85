//! The agents that follow the service network.

use std::collections::BTreeMap;
use std::sync::Arc;

use orch_api::NodeName;
use orch_api::wire::network::Update;
use orch_state::{State, Transition};
use orch_topology::Topology;
use parking_lot::Mutex;
use tokio::sync::mpsc;

#[derive(Default)]
pub(super) struct Followers {
    /// None until an agent first asks.
    topology: Option<Topology>,
    /// A node has one follower. Dropping its bell ends it.
    bells: BTreeMap<NodeName, mpsc::Sender<()>>,
}

/// However slow it is, all that waits for it is a set of subjects.
pub(crate) struct NetworkFollower {
    followers: Arc<Mutex<Followers>>,
    node: NodeName,
    bell: mpsc::Receiver<()>,
}

impl Followers {
    pub(super) fn apply(&mut self, state: &State, transition: &Transition) {
        if let Some(topology) = &mut self.topology {
            topology.apply(state, transition);
        }
    }

    pub(super) fn finish_commit(&mut self) {
        let woken = self.topology.as_mut().map(Topology::take_woken).unwrap_or_default();
        for bell in woken.iter().filter_map(|node| self.bells.get(node)) {
            // If it is full, it rings already.
            let _ = bell.try_send(());
        }
    }
}

impl NetworkFollower {
    pub(super) fn register(followers: &Arc<Mutex<Followers>>, state: &State, node: NodeName) -> Self {
        let (sender, bell) = mpsc::channel(1);
        let mut locked = followers.lock();
        locked
            .topology
            .get_or_insert_with(|| Topology::of(state))
            .follow(node.clone());
        locked.bells.insert(node.clone(), sender);
        Self {
            followers: followers.clone(),
            node,
            bell,
        }
    }

    /// None once it has been ended. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Option<Update> {
        loop {
            {
                let mut followers = self.followers.lock();
                if self.bell.is_closed() {
                    return None;
                }
                if let Some(update) = followers.topology.as_mut()?.take_update(&self.node) {
                    return Some(update);
                }
            }
            self.bell.recv().await?;
        }
    }
}

impl Drop for NetworkFollower {
    fn drop(&mut self) {
        let followers = &mut *self.followers.lock();
        if !self.bell.is_closed()
            && let Some(topology) = &mut followers.topology
        {
            topology.unfollow(&self.node);
            followers.bells.remove(&self.node);
        }
    }
}
