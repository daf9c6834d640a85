//! What is wrong with a node that is alive.

use crate::kinds::prelude::*;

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

/// The reasons that this release gives. They are stored as text, as a later agent may give others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemReason {
    DiskPressure,
    MemoryPressure,
    SupervisorUnresponsive,
    DockerUnresponsive,
    StartsFailing,
    ShuttingDown,
}

impl ProblemReason {
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::DiskPressure => "DiskPressure",
            Self::MemoryPressure => "MemoryPressure",
            Self::SupervisorUnresponsive => "SupervisorUnresponsive",
            Self::DockerUnresponsive => "DockerUnresponsive",
            Self::StartsFailing => "StartsFailing",
            Self::ShuttingDown => "ShuttingDown",
        }
    }
}

impl NodeProblem {
    pub fn new(reason: ProblemReason, message: impl Into<String>) -> Self {
        Self {
            reason: reason.as_str().into(),
            message: message.into(),
            ..Self::default()
        }
    }

    pub fn is(&self, reason: ProblemReason) -> bool {
        self.reason == reason.as_str()
    }

    pub fn of_driver(self, driver: &str) -> Self {
        Self {
            driver: driver.into(),
            ..self
        }
    }
}
