//! Bugs that only a test build has, and only on a thread that plants one. The simulator must catch each.

macro_rules! bugs {
    ($($(#[doc = $words:literal])+ $name:ident,)*) => {
        /// Most are faults that orch once had.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Bug {
            $($(#[doc = $words])+ $name),*
        }

        #[cfg(feature = "specimens")]
        impl Bug {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

bugs! {
    /// Batch work that is told to stop during its poststop task counts as not done.
    StopUndoesBatchWork,
    /// A changed secret restarts a batch task.
    BatchRestartsForInputs,
    /// Every instance takes an edited check at once.
    ChecksChangeAtOnce,
    /// `dependsOn` holds up a job's first version only.
    UpdatesIgnoreDependencies,
    /// A task is sent its reload signal before it can handle one.
    EarlySignal,
    /// Each node resolves an image's tag for itself.
    TagsDifferByNode,
    /// A version that keeps crashing after its rollout stays the good one.
    NoProbation,
    /// An instance turns healthy without its poststart task.
    PoststartIsIgnored,
    /// A job that is stopped forgets its good version.
    StopForgetsGoodVersion,
    /// A task that keeps crashing counts as well while it is up.
    CrashLoopIsHidden,
    /// Exclusive work on a silent node is replaced.
    ExclusiveWorkIsReplaced,
    /// An instance does not stay with its host folder.
    HostFoldersAreLeft,
    /// An agent cannot tell that its data folder is a copy.
    CopyPassesForOriginal,
    /// The nodes are not told when an instance leaves its service.
    LeaversStayInService,
    /// A service is open to every namespace on a node that may know it.
    AllowIsIgnored,
    /// The work of a deleted Node is given up, though its agent is heard.
    DeletedNodeCountsAsOff,
    /// A service runs out of restarts while no controller could replace it.
    GivesUpWithoutControllers,
    /// Prestart tasks do not run again after a reboot.
    RebootSkipsPrestart,
    /// A restart stops a sidecar along with the task that it serves.
    SidecarStopsEarly,
    /// Anyone may choose any priority.
    PriorityNeedsNoRight,
    /// A secret that was rendered outside `secrets/` outlasts its allocation.
    SecretsStayOnDisk,
    /// The controllers' deadlines go by the wall clock.
    DeadlinesFollowClock,
    /// A machine that takes a cordoned node's name is open for work.
    NewMachineLosesCordon,
    /// A CSI plugin can be preempted.
    PluginIsPreempted,
    /// A deposed leader's writes are taken.
    WritesAreUnfenced,
    /// A rollout takes one more instance at once than it may.
    OneTooManyAtOnce,
    /// Exclusive work starts after a reboot without asking the cluster.
    RebootResumesUnasked,
    /// A single-writer volume is given to a second claim.
    SecondWriter,
    /// The scheduler counts an allocation's room as free once that is told to stop.
    RoomIsFreedEarly,
    /// A local volume is copied to its new node while its task still writes.
    CopiesWhileInUse,
    /// `autoPromote` does not wait for the canaries' requests.
    PromotesBeforeTraffic,
    /// The proxies are told what a restored snapshot says, before the nodes have confirmed it.
    RestoreEmptiesProxies,
    /// The proxies are told of a route whose host another namespace holds.
    ProxiesGetContestedHosts,
    /// Off the service network, a task is signalled without a wait for the proxies.
    ProxiesAreNotAwaited,
    /// A new leader orders a certificate at once, however many orders were lost before.
    OrdersAreNotSpaced,
    /// A task takes a new credential from Vault at once, though its old one still works.
    CredentialsSkipTheirTurn,
    /// A lease is renewed so late that a short outage ends it.
    LeasesAreRenewedLate,
}

#[cfg(feature = "specimens")]
thread_local! {
    static PLANTED: std::cell::Cell<Option<Bug>> = const { std::cell::Cell::new(None) };
}

#[cfg(feature = "specimens")]
impl Bug {
    /// For the present thread, in place of any other.
    pub fn plant(bug: Option<Self>) {
        PLANTED.set(bug);
    }

    #[inline]
    pub fn is_planted(self) -> bool {
        PLANTED.get() == Some(self)
    }
}

#[cfg(not(feature = "specimens"))]
impl Bug {
    /// Never, in this build, so the compiler leaves the bug out.
    #[inline(always)]
    pub const fn is_planted(self) -> bool {
        false
    }
}
