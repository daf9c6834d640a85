//! Puts the labels and taints of the flags on the Node, and takes off those that only earlier flags set.

use std::sync::Arc;

use orch_agent_core::node::LabelsAndTaints;
use orch_api::Node;
use orch_client::ClientError;
use parking_lot::Mutex;

use crate::session::{REQUEST_TIMEOUT, Session};
use crate::state::{State, StateError, Stored};

const SETTING: &str = "marks";

pub(crate) struct FlagLabels {
    present: LabelsAndTaints,
    /// All that flags may have put on the Node, in this run or earlier ones.
    applied: Mutex<LabelsAndTaints>,
    state: Arc<State>,
}

impl FlagLabels {
    pub(crate) fn new(present: LabelsAndTaints, stored: &Stored, state: Arc<State>) -> Result<Self, StateError> {
        Ok(Self {
            present,
            applied: Mutex::new(stored.setting(SETTING)?.unwrap_or_default()),
            state,
        })
    }

    pub(super) async fn apply(&self, session: &Session, node: &Node) -> Result<(), ClientError> {
        let earlier = self.applied.lock().clone();
        // Noted before they are set, so that a crash leaves none that no later run would remove.
        let mut both = earlier.clone();
        both.labels.extend(self.present.labels.clone());
        both.taints.extend(self.present.taints.clone());
        self.remember(both).await;
        if let Some(patch) = self.present.patch(node, &earlier) {
            session.patch_node("", &patch, REQUEST_TIMEOUT).await?;
        }
        self.remember(self.present.clone()).await;
        Ok(())
    }

    async fn remember(&self, applied: LabelsAndTaints) {
        if *self.applied.lock() != applied {
            self.state.stored(self.state.set(SETTING, &applied)).await;
            *self.applied.lock() = applied;
        }
    }
}
