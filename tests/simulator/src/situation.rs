//! What histories must get into, or their passing says nothing.

use crate::listed::listed;

listed! {
    enum Situation {
        TaskRuns,
        ServiceServes,
        BatchWorkSucceeds,
        PeriodicJobLaunches,
        SystemJobRuns,
        TwinsRunInTwoNamespaces,
        DeveloperIsRefused,
        MistakeIsRefused,
        TaskCrashes,
        TaskFailsToStart,
        DeafTaskIsKilled,
        TaskReloads,
        TaskRestartsWithoutControlPlane,
        PrestartRunsAfterReboot,
        PoststopRuns,
        CanaryAwaitsPromotion,
        RolloutCompletes,
        RolloutFails,
        RolloutIsReverted,
        ChangedInputsHalt,
        PaceIsAtItsLimit,
        JobAwaitsDependency,
        JobIsBlocked,
        WorkIsPreempted,
        DrainEnds,
        NodeExpires,
        NodeIsSick,
        NodeIsReplaced,
        AllocationIsStranded,
        ExclusiveWorkAwaitsSilentNode,
        WorkIsFenced,
        StrayIsStopped,
        AgentAdoptsTasks,
        AgentFindsTasksWithoutRecords,
        SecondAgentIsDeposed,
        TaskReturnsToLocalVolume,
        TaskReturnsToHostFolder,
        LocalVolumeMoves,
        DiskFollowsTask,
        DataIsReleased,
        ProcessHasOwnAddress,
        AllocationWithAddressReboots,
        SubnetIsClaimedAgain,
        ServiceAllowsAnotherNamespace,
        ServiceIsReachedOffTheNetwork,
        InstanceLeavesItsService,
        NodeIsNotWaitedFor,
        ProxiesLetGoOfInstance,
        HostIsHeldByAnotherNamespace,
        SharedHostGoesBackToOne,
        ProxyOutlastsRestore,
        CanaryFailsByItsErrors,
        CanaryPassesUnderTraffic,
        CertificateIsIssued,
        CertificateTakesAnotherOrder,
        TaskOutlastsSealedVault,
        CredentialNearsItsEnd,
        LeaderChanges,
        EarlierSnapshotIsRestored,
        OlderAgentRunsTask,
        ClusterVersionAdvances,
        KeyIsRotated,
    }
}

/// In how many histories each was reached.
#[derive(Clone)]
pub(crate) struct Coverage([u64; Situation::ALL.len()]);

impl Default for Coverage {
    fn default() -> Self {
        Self([0; Situation::ALL.len()])
    }
}

impl Coverage {
    /// For the coverage of one history.
    pub(crate) fn reach(&mut self, situation: Situation) {
        self.0[situation as usize] = 1;
    }

    /// With more of the same history.
    pub(crate) fn join(&mut self, other: &Self) {
        for (own, theirs) in self.0.iter_mut().zip(other.0) {
            *own |= theirs;
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        for (sum, count) in self.0.iter_mut().zip(other.0) {
            *sum += count;
        }
    }

    pub(crate) fn of(&self, situation: Situation) -> u64 {
        self.0[situation as usize]
    }
}
