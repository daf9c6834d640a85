//! The ways in which work can reach beyond its namespace.

use std::path::Path;

/// Something by which work can reach beyond its namespace. It takes the verb `use`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Power {
    Privileged,
    HostUser,
    CsiPlugin,
    HostVolume,
    HostPath,
    HostNetwork,
    HostPort,
    Taint,
    Priority,
    Disk,
}

impl Power {
    /// On a job that was admitted because an agent's `--allow-user` names its users. Only such agents run it.
    pub const ALLOWED_USERS_LABEL: &str = "orch.dev/allowed-users-only";

    /// As a rule names it.
    pub fn resource(self) -> &'static str {
        match self {
            Self::Privileged => "privileged",
            Self::HostUser => "hostusers",
            Self::CsiPlugin => "csiplugins",
            Self::HostVolume => "hostvolumes",
            Self::HostPath => "hostpaths",
            Self::HostNetwork => "hostnetwork",
            Self::HostPort => "hostports",
            Self::Taint => "taints",
            Self::Priority => "priorities",
            Self::Disk => "disks",
        }
    }

    pub fn from_resource(resource: &str) -> Option<Self> {
        use Power::*;
        let all = [
            Privileged,
            HostUser,
            CsiPlugin,
            HostVolume,
            HostPath,
            HostNetwork,
            HostPort,
            Taint,
            Priority,
            Disk,
        ];
        all.into_iter().find(|power| power.resource() == resource)
    }

    /// Whether a rule's `resourceNames` can narrow it.
    pub fn has_names(self) -> bool {
        !matches!(self, Self::Privileged | Self::HostNetwork)
    }

    /// Whether the name `given` in a rule allows the one `wanted`.
    pub(crate) fn includes(self, given: &str, wanted: &str) -> bool {
        match (self, given.parse::<u16>(), wanted.parse::<u16>()) {
            (Self::Priority, Ok(given), Ok(wanted)) => wanted <= given,
            (Self::HostPath, ..) => Path::new(given) == Path::new(wanted),
            _ => given == wanted,
        }
    }

    pub fn named(self, name: impl ToString) -> PowerUse {
        PowerUse {
            power: self,
            name: name.to_string(),
        }
    }

    /// Only root may listen below 1024, so clients trust what they find there.
    pub fn of_port(port: u16) -> Option<PowerUse> {
        (port < 1024).then(|| Self::HostPort.named(port))
    }
}

/// A power that some work uses.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PowerUse {
    pub power: Power,
    /// Such as that of a host volume. Empty if the power has no names.
    pub name: String,
}
