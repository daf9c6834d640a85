//! What a group needs of a node's agent.

use std::path::Path;

use orch_api::{AgentInfo, DriverName, Group, Job, Node, Power};

/// In the order in which a missing one is reported.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Capability {
    Driver(DriverName),
    Privileged,
    ProcessMounts,
    ServiceNetwork,
    ProcessNetwork,
    /// As `NAMESPACE/USER`.
    User(String),
    /// Likewise, for a job whose author has no right to that user on a node that allows any.
    AllowedUser(String),
    HostPath(String),
    HostVolume(String),
    HostNetwork(String),
}

impl Capability {
    pub(crate) fn needed_by(Job { metadata, .. }: &Job, group: &Group) -> Vec<Self> {
        let is_confined = metadata.labels.get(Power::ALLOWED_USERS_LABEL).is_some();
        let mut needed = Vec::new();
        for task in &group.tasks {
            needed.push(Self::Driver(task.driver()));
            if task.needs_privilege() {
                needed.push(Self::Privileged);
            }
            if let Some(user) = task.host_user() {
                let user = format!("{}/{user}", metadata.namespace);
                needed.push(if is_confined {
                    Self::AllowedUser(user)
                } else {
                    Self::User(user)
                });
            }
            if task.driver() == DriverName::Process && group.isolates_network_of(task) {
                needed.push(Self::ProcessNetwork);
            }
            if task.driver() == DriverName::Process && !task.mounts.iter().all(|mount| group.can_link(mount)) {
                needed.push(Self::ProcessMounts);
            }
        }
        if group.needs_service_network() {
            needed.push(Self::ServiceNetwork);
        }
        for volume in &group.volumes {
            if !volume.host_path.is_empty() {
                needed.push(Self::HostPath(volume.host_path.clone()));
            }
            if !volume.host_volume.is_empty() {
                needed.push(Self::HostVolume(volume.host_volume.clone()));
            }
        }
        for port in group.ports.iter().filter(|port| !port.host_network.is_empty()) {
            needed.push(Self::HostNetwork(port.host_network.clone()));
        }
        needed.sort_unstable_by(|one, other| match (one, other) {
            (Self::Driver(one), Self::Driver(other)) => one.as_str().cmp(other.as_str()),
            _ => one.cmp(other),
        });
        needed.dedup();
        needed
    }

    /// Whether it depends on more of a node than `Facet::Abilities`.
    pub(crate) fn is_host_resource(&self) -> bool {
        !matches!(
            self,
            Self::Driver(_) | Self::Privileged | Self::ProcessMounts | Self::ServiceNetwork | Self::ProcessNetwork
        )
    }

    pub(crate) fn is_provided_by(&self, node: &Node) -> bool {
        match (self, &node.status.agent) {
            (Self::Driver(name), _) => node.status.drivers.iter().any(|driver| driver == name.as_str()),
            (_, None) => false,
            (Self::Privileged, Some(agent)) => agent.has(AgentInfo::PRIVILEGED),
            (Self::ProcessMounts, Some(agent)) => agent.has(AgentInfo::PROCESS_MOUNTS),
            (Self::ServiceNetwork, Some(agent)) => agent.has(AgentInfo::SERVICE_NETWORK),
            (Self::ProcessNetwork, Some(agent)) => agent.has(AgentInfo::PROCESS_NETWORK),
            (Self::User(user) | Self::AllowedUser(user), Some(agent)) => agent.features.iter().any(|feature| {
                feature.strip_prefix(AgentInfo::USER_PREFIX) == Some(user.as_str())
                    || (feature == AgentInfo::PRIVILEGED && matches!(self, Self::User(_)))
            }),
            (Self::HostPath(path), Some(agent)) => agent.host_paths.iter().any(|allowed| {
                // The agent has the last word on a path with a variable, once it knows the value.
                let fixed = path.split_once("${").map(|(fixed, _)| fixed);
                Path::new(path).starts_with(allowed) || fixed.is_some_and(|fixed| allowed.starts_with(fixed))
            }),
            (Self::HostVolume(name), Some(agent)) => agent.host_volumes.contains(name),
            (Self::HostNetwork(name), Some(agent)) => agent.host_networks.iter().any(|network| network.name == *name),
        }
    }
}
