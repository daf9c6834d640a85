//! What a history has. Each seed turns on only some of it, so that rare pairs meet undisturbed by the rest.

use std::collections::BTreeSet;

use crate::listed::listed;

listed! {
    enum Feature {
        Batch,
        System,
        Sysbatch,
        Periodic,
        SeveralGroups,
        /// Prestart, sidecar, poststart and poststop tasks, and a second main one.
        Lifecycles,
        Checks,
        Containers,
        /// Ports, and services on them.
        Ports,
        EnvFrom,
        Templates,
        /// Templates that read the job's own service.
        Peers,
        LocalVolumes,
        HostFolders,
        CsiVolumes,
        Dependencies,
        Priorities,
        /// Constraints, affinities, spread, taints and the like.
        Placement,
        Exclusive,
        DisconnectPolicy,
        Canaries,
        AutoRevert,
        /// Other paces than one at a time.
        Pace,
        RestartPolicy,
        StopPolicy,
        /// The fields that decide nothing in a modelled task.
        Details,
        SlowTasks,
        DeafTasks,
        /// A developer applies the same manifests in a second namespace.
        Namespaces,
        SmallNodes,
        /// One agent is not root, and so serves one namespace.
        RootlessAgent,
        SeveralServers,
        /// The controllers have led for longer than any deadline when the first job is applied.
        Uptime,
        /// A process for each controller.
        SplitControllers,
        /// Servers and agents begin at the last release.
        OlderRelease,
        /// Once the faults have ended, the operator mends whatever is broken.
        Mending,
        /// The fields of the service network, and a small range for it. Containers and services are on it without them.
        ServiceNetwork,
        /// Routes, and proxies that take requests for them.
        Ingress,
        /// Tasks with an identity, and with logins that Vault leases.
        Vault,
    }
}

pub(crate) type Features = BTreeSet<Feature>;

impl Feature {
    /// Of a history's having it.
    pub(crate) fn chance(self) -> f64 {
        match self {
            Self::Uptime => 0.08,
            Self::Vault => 0.1,
            Self::ServiceNetwork | Self::Ingress => 0.15,
            Self::SplitControllers | Self::RootlessAgent | Self::Periodic | Self::Sysbatch | Self::Peers => 0.12,
            Self::OlderRelease | Self::Namespaces | Self::SeveralGroups | Self::Details | Self::System => 0.15,
            Self::CsiVolumes | Self::LocalVolumes | Self::HostFolders | Self::SeveralServers | Self::Placement => 0.2,
            Self::Checks | Self::AutoRevert | Self::Mending | Self::Lifecycles => 0.45,
            _ => 0.3,
        }
    }
}

/// Chance for one job or group. Each feature draws its own numbers, so that taking one away leaves the rest as it was.
#[derive(Clone, Copy)]
pub(crate) struct Dice<'a> {
    pub(crate) seed: u64,
    pub(crate) features: &'a Features,
}

impl Dice<'_> {
    pub(crate) fn has(self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// For what every job has.
    pub(crate) fn plain(self) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.seed)
    }

    /// Numbers to draw, if the history has the feature and this job is one that uses it.
    pub(crate) fn roll(self, feature: Feature) -> Option<fastrand::Rng> {
        let mut random = self.part(feature as u64 + 100).plain();
        (self.has(feature) && random.f64() < 0.7).then_some(random)
    }

    pub(crate) fn part(self, number: u64) -> Self {
        let seed = fastrand::Rng::with_seed(self.seed ^ (number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)).u64(..);
        Self { seed, ..self }
    }
}

pub(crate) fn pick<T: Clone>(random: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}
