//! A drain's first step behind a proxy: `POST allocations/NAME/release`.

use std::time::Duration;

use orch_agent_core::Workload;
use orch_api::wire::ingress::LONGEST_RELEASE;
use orch_api::{Allocation, ObjectKey};

use crate::clock::seconds;
use crate::control_plane::ControlPlane;
use crate::ingress::Ingress;

/// The world answers it between two ticks.
pub(super) struct Release {
    allocation: ObjectKey,
    /// How many commits there were when a server took it.
    commits: Option<usize>,
    requests_end_at: Duration,
    pub(super) ends_at: Duration,
}

impl Release {
    pub(super) fn new(workload: &Workload, now: Duration) -> Self {
        // One allocation in eight has a request that outlasts any drain of the service network.
        let has_download = workload.uid().short().ends_with(['e', 'f']) && !workload.group().is_exclusive();
        Self {
            allocation: workload.assignment.key.clone(),
            commits: None,
            requests_end_at: if has_download { now + seconds(11) } else { now },
            ends_at: now + LONGEST_RELEASE,
        }
    }

    /// For an agent that no fault cuts off.
    pub(super) fn ask(&mut self, ingress: &Ingress, plane: &ControlPlane, now: Duration) {
        let store = &plane.store;
        if plane.servers.iter().all(|server| now < server.faults.down) {
            self.ends_at = now;
        } else if plane.servers.iter().any(|server| server.is_current(store, now)) {
            let is_unknown = self.commits.is_none() && store.get::<Allocation>(&self.allocation).is_none();
            let commits = *self.commits.get_or_insert(store.log.len());
            if is_unknown || (ingress.has_heard(commits) && now >= self.requests_end_at) {
                self.ends_at = now;
            }
        }
    }
}
