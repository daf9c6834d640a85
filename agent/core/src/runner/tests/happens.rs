//! What a test can make happen to an allocation.

use serde_json::Value;

use crate::Event;

pub(super) enum Happens {
    /// The job version that the cluster names arrives, with this group.
    Fetched(Value),
    /// All saves so far become durable.
    Stored,
    DiskFails,
    Prepared(usize),
    Launched(usize),
    Exits(usize, i32),
    Answered,
    DriverIsAway,
    Told(Event),
    /// The cluster comes to show the last status that was published.
    Acknowledged,
    OrderedToStop,
    GivenVersion(&'static str),
    Deleted,
    SecondsPass(u64),
    ClockIsSetBack(u64),
    /// What was not stored is lost, and the cluster has yet to answer the new agent.
    AgentRestarts,
    /// Likewise, and no task survives.
    Reboots,
}
