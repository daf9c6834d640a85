//! Whether a node's heartbeats arrive.

/// The verdict of `heartbeat-expiry`, which it keeps in the condition `Heard`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    NeverHeard,
    Heard,
    /// Silent, but the fault may be the control plane's.
    Held,
    Expired,
}

/// Why the condition `Heard` is false, where a decision depends on it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Silence {
    Held,
    /// Only a restored snapshot says that the node is alive.
    Unconfirmed,
    Expired,
}

impl Silence {
    pub(super) fn from_reason(reason: &str) -> Self {
        [Self::Held, Self::Unconfirmed]
            .into_iter()
            .find(|silence| silence.reason() == reason)
            .unwrap_or(Self::Expired)
    }

    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::Held => "Held",
            Self::Unconfirmed => "Unconfirmed",
            Self::Expired => "Expired",
        }
    }
}
