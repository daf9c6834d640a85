//! What an agent says of itself and its machine.

use crate::kinds::prelude::*;

fields! {
    /// What the agent says about itself.
    pub struct AgentInfo {
        pub version: String,
        /// Where the node's tasks can be reached.
        pub address: String,
        pub os: String,
        pub architecture: String,
        /// What not every agent can do, or may. Text, so that an older server can hold a newer agent's list.
        pub features: Vec<String>,
        /// How process tasks are held to their limits: `cgroup2`, `cgroup1`, or `processGroup` if they are not.
        pub isolation: String,
        /// The folders within which a `hostPath` may lie.
        pub host_paths: Vec<String>,
        /// The names that a `hostVolume` may use.
        pub host_volumes: Vec<String>,
        pub host_networks: Vec<HostNetwork>,
        pub dynamic_ports: PortRange,
        /// What keeps the node off the service network, or keeps processes off it.
        #[schemars(extend("x-since" = V0_2))]
        pub network_obstacle: String,
    }

    /// One data folder, on one machine, during one boot. The folder's lock lets only one agent at a time run there.
    pub struct AgentLocation {
        /// Differs between any two locations.
        pub id: String,
        pub host: String,
        pub data_dir: String,
        /// Stands for the machine, if that has an id. A Node holds only a hash of what its agent sent.
        pub machine: String,
        /// Stands for the boot and the process table, likewise.
        pub boot: String,
    }

    pub struct HostNetwork {
        pub name: String,
        /// The node's address on it.
        pub address: String,
    }

    /// From `first` to `last`, both included.
    pub struct PortRange {
        pub first: u16 = 20_000,
        pub last: u16 = 32_000,
    }
}

impl AgentInfo {
    /// The feature of an agent with `--allow-privileged`.
    pub const PRIVILEGED: &str = "privileged";
    /// The feature of an agent that can give a process task its `mounts`.
    pub const PROCESS_MOUNTS: &str = "processMounts";
    /// The feature of an agent that takes part in the service network.
    pub const SERVICE_NETWORK: &str = "serviceNetwork";
    /// The feature of one that can put a process at its allocation's address there.
    pub const PROCESS_NETWORK: &str = "processNetwork";
    /// The feature of one that has been taken off the network, and stays on it for the tasks that have addresses.
    pub const KEPT_ADDRESSES: &str = "keptAddresses";
    /// With `NAMESPACE/USER` after it, the feature of an agent with that `--allow-user`.
    pub const USER_PREFIX: &str = "user:";

    /// The feature of an agent that will serve only the first namespace that it gets work from.
    pub const ONE_NAMESPACE: &str = "oneNamespace";
    /// With a name after it, the feature of an agent that serves only the namespaces so named.
    pub const NAMESPACE_PREFIX: &str = "namespace:";

    pub fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|own| own == feature)
    }
}
