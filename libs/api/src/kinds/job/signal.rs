//! The signals that a task can be sent.

use crate::kinds::prelude::*;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Signal {
    /// Hangup, on which many servers reload.
    Sighup,
    /// Interrupt, as from Ctrl-C.
    Sigint,
    /// Quit.
    Sigquit,
    /// Ends the task at once.
    Sigkill,
    /// Means what the program makes of it.
    Sigusr1,
    /// Means what the program makes of it.
    Sigusr2,
    /// The usual request to end.
    #[default]
    Sigterm,
    /// A change of window size.
    Sigwinch,
}
