//! The stop sequence of one task: leave discovery, wait `delay`, run `command`, signal. The driver then kills.

use std::time::Duration;

use orch_api::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How long a task waits to see that it has left discovery. An API that is away routes nobody to it anew.
const LONGEST_LEAVE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Halt {
    pub purpose: Purpose,
    pub stage: Stage,
    pub began: Time,
}

/// What follows the task's exit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Purpose {
    End,
    /// It starts again at once, and the restart policy does not count that.
    Restart,
    /// It counts as a crash with this cause.
    Failure(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Stage {
    Leaving,
    DelayingUntil(Time),
    Commanding,
    Signalling,
    Signalled,
}

impl Halt {
    pub(super) fn new(purpose: Purpose, now: Time) -> Self {
        Self { purpose, stage: Stage::Leaving, began: now }
    }

    /// When the next stage begins. None if that waits for a command or for the task.
    pub(super) fn due(&self, is_withdrawn: bool, now: Time) -> Option<Time> {
        let due = match self.stage {
            Stage::Leaving if !is_withdrawn => self.began + LONGEST_LEAVE,
            Stage::Leaving | Stage::Signalling => now,
            Stage::DelayingUntil(until) => until,
            Stage::Commanding | Stage::Signalled => return None,
        };
        // A clock that was set back must not prolong the wait.
        Some(if now < self.began { now } else { due })
    }

    /// After the agent's restart. The command may have run, so it is not repeated; the driver's timer may be gone.
    pub(super) fn resume(&mut self) {
        if matches!(self.stage, Stage::Commanding | Stage::Signalled) {
            self.stage = Stage::Signalling;
        }
    }
}
