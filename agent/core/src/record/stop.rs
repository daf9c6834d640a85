//! The stop sequence of one task: leave discovery, wait `delay`, run `command`, signal. The driver then kills.

use std::time::Duration;

use orch_api::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How long a task waits to see that it has left discovery. An API that is away routes nobody to it anew.
pub(crate) const LONGEST_LEAVE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StopSequence {
    pub purpose: StopPurpose,
    pub stage: StopStage,
    pub began: Time,
    /// The task has had no command or signal yet. A later agent cannot be sure of that.
    #[serde(skip)]
    pub is_unannounced: bool,
}

/// What follows the task's exit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum StopPurpose {
    End,
    /// It starts again at once, and the restart policy does not count that.
    Restart,
    /// It counts as a crash with this cause.
    Failure(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum StopStage {
    Leaving,
    DelayingUntil(Time),
    Commanding,
    Signalling,
    Signalled,
}

impl StopSequence {
    pub(crate) fn new(purpose: StopPurpose, now: Time) -> Self {
        Self {
            purpose,
            stage: StopStage::Leaving,
            began: now,
            is_unannounced: true,
        }
    }

    /// When the next stage begins. None if that waits for a command or for the task.
    pub(crate) fn due(&self, is_withdrawn: bool, drain_limit: Option<Duration>, now: Time) -> Option<Time> {
        let due = match self.stage {
            StopStage::Leaving if let Some(limit) = drain_limit => self.began + limit,
            StopStage::Leaving if !is_withdrawn => self.began + LONGEST_LEAVE,
            StopStage::Leaving | StopStage::Signalling => now,
            StopStage::DelayingUntil(until) => until,
            StopStage::Commanding | StopStage::Signalled => return None,
        };
        // A clock that was set back must not prolong the wait.
        Some(if now < self.began { now } else { due })
    }

    /// After the agent's restart. The command may have run, so it is not repeated; the driver's timer may be gone.
    pub(crate) fn resume(&mut self) {
        if matches!(self.stage, StopStage::Commanding | StopStage::Signalled) {
            self.stage = StopStage::Signalling;
        }
    }
}
