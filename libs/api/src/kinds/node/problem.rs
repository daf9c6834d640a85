//! What is wrong with a node that is alive.

use crate::kinds::prelude::*;
use crate::{Node, NodePhase};

fields! {
    /// While it lasts, the node takes no new work of the kind that it concerns.
    pub struct NodeProblem {
        /// One word, such as `DiskPressure`.
        pub reason: String,
        /// A sentence, for people.
        pub message: String,
        /// It concerns only the tasks of this driver.
        pub driver: String,
        /// It concerns only the work of this namespace.
        pub namespace: String,
    }
}

impl NodeProblem {
    pub const DISK_PRESSURE: &str = "DiskPressure";
    pub const MEMORY_PRESSURE: &str = "MemoryPressure";
    pub const SUPERVISOR_SILENT: &str = "SupervisorUnresponsive";
    pub const DOCKER_SILENT: &str = "DockerUnresponsive";
    pub const STARTS_FAILING: &str = "StartsFailing";
    pub const SHUTTING_DOWN: &str = "ShuttingDown";

    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into(), ..Self::default() }
    }

    pub fn of_driver(self, driver: &str) -> Self {
        Self { driver: driver.into(), ..self }
    }
}

impl Node {
    /// Those that its agent reports, and then those that the cluster has found.
    pub fn problems(&self) -> impl Iterator<Item = &NodeProblem> {
        self.status.problems.iter().chain(&self.status.failing_starts)
    }

    /// The first problem of a node that is heard. What a silent one last said may be long over.
    pub fn sickness(&self) -> Option<&NodeProblem> {
        self.problems().next().filter(|_| self.status.phase == NodePhase::Ready)
    }
}
