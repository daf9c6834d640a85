//! The reasons for which a node is filtered out.

/// The nearest misses first. A number is a position in the matching list of the `Demand`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Obstacle {
    Memory,
    Cpu,
    Port(usize),
    NoFreePort,
    Nominated,
    Distinct,
    Avoid,
    VolumeUnready(usize),
    VolumeTaken(usize),
    VolumeLimit(usize),
    VolumeTopology(usize),
    VolumePlugin(usize),
    Sick,
    NotReady,
    Draining,
    Cordoned,
    AgentStopped,
    AwaitingReport,
    OlderAgent,
    Label(usize),
    Capability(usize),
    OtherNamespace,
    Taint,
    Constraint(usize),
}
