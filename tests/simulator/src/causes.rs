//! What was done to the cluster, so far as that gives orch a reason or an excuse. Whatever is not here, it must bear
//! without harm to any task.
//!
//! A job is named as its operator wrote it, so a periodic job stands for its launches.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use orch_api::{NodeName, ObjectKey, Uid};

use crate::workload::Program;

/// Of a job's spec or of its inputs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Edit {
    Breaks(Program),
    /// It is stopped, and will be started again.
    Stops,
    Other,
}

#[derive(Default)]
pub(crate) struct Causes {
    /// The allocations that the operator has evicted, deleted or restarted.
    pub(crate) singled_out: BTreeSet<Uid>,
    /// The jobs whose data the operator has moved or given up.
    pub(crate) uprooted: BTreeSet<ObjectKey>,
    /// Those whose tasks were made to crash, which their version is blamed for.
    pub(crate) cursed: BTreeSet<ObjectKey>,
    /// Those whose secrets or config maps have changed.
    pub(crate) new_inputs: BTreeSet<ObjectKey>,
    pub(crate) edits: BTreeMap<ObjectKey, Vec<(Duration, Edit)>>,
    /// Until when a job has had trouble that no policy can pace.
    pub(crate) unpaced_until: BTreeMap<ObjectKey, Duration>,
    /// Likewise for all jobs.
    pub(crate) all_unpaced_until: Duration,
    /// The jobs of which an instance has been evicted.
    pub(crate) evicted: BTreeSet<ObjectKey>,
    /// As `orchctl restart` does.
    pub(crate) has_restarted_tasks: bool,
    /// The administrator has let both namespaces use one host, at least for a while.
    pub(crate) has_shared_host: bool,

    pub(crate) drained: BTreeSet<NodeName>,
    pub(crate) relabelled: BTreeSet<NodeName>,
    pub(crate) has_cordoned: bool,
    /// The names that are cordoned now.
    pub(crate) cordoned: BTreeSet<NodeName>,
    /// Those that have been silent or off, or were deleted, replaced or robbed of their state.
    pub(crate) harmed: BTreeSet<NodeName>,
    /// When the last such harm to each was over.
    pub(crate) harmed_until: BTreeMap<NodeName, Duration>,
    /// Those on which starts have been held up.
    pub(crate) sick: BTreeSet<NodeName>,
    /// Those whose agents have lost their records, or have had a twin.
    pub(crate) forgetful: BTreeSet<NodeName>,
    /// The machines that run from a copy of the state of another.
    pub(crate) twins: BTreeSet<usize>,
    /// The folders that the operator has given up.
    pub(crate) released: BTreeSet<Uid>,

    /// When the last fault of any sort is over.
    pub(crate) faults_end: Duration,
    /// Likewise for those of the control plane but [`Self::controllers_away`].
    pub(crate) control_plane_faults_end: Duration,
    /// Likewise for those that can hold up a report, or its way into a job's status.
    pub(crate) blind_until: Duration,
    pub(crate) controllers_away: Range<Duration>,
    pub(crate) has_clock_stepped: bool,
    /// A drain was given a deadline while the servers' clocks differed.
    pub(crate) has_skewed_deadline: bool,
}

impl Causes {
    pub(crate) fn edit(&mut self, job: &ObjectKey, edit: Edit, now: Duration) {
        self.edits.entry(job.clone()).or_default().push((now, edit));
    }

    pub(crate) fn unpace(&mut self, job: &ObjectKey, until: Duration) {
        let known = self.unpaced_until.entry(job.clone()).or_default();
        *known = until.max(*known);
    }

    pub(crate) fn disrupt_all(&mut self, until: Duration) {
        self.all_unpaced_until = self.all_unpaced_until.max(until);
    }

    pub(crate) fn fault(&mut self, until: Duration) {
        self.faults_end = self.faults_end.max(until);
    }

    pub(crate) fn blind(&mut self, until: Duration) {
        self.fault(until);
        self.blind_until = self.blind_until.max(until);
    }

    pub(crate) fn control_plane_fault(&mut self, until: Duration) {
        self.blind(until);
        self.control_plane_faults_end = self.control_plane_faults_end.max(until);
    }

    pub(crate) fn harm(&mut self, node: &NodeName, until: Duration) {
        self.harmed.insert(node.clone());
        let known = self.harmed_until.entry(node.clone()).or_default();
        *known = until.max(*known);
        self.blind(until);
        self.disrupt_all(until);
    }

    pub(crate) fn edited_at(&self, job: &ObjectKey) -> Duration {
        self.edits
            .get(job)
            .and_then(|edits| edits.last())
            .map_or(Duration::ZERO, |(at, _)| *at)
    }
}
