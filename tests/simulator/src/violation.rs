//! How a check says that an invariant is broken.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Invariant {
    NoTaskStopsWithoutCause,
    CrashedServicesRestart,
    TasksFindTheirData,
    DataHasOneWriter,
    ExclusiveWorkRunsOnce,
    ChangesArePaced,
    BadVersionsAreReverted,
    RolloutsFailForCause,
    OneVersionIsOneImage,
    DependenciesComeFirst,
    FinishedWorkStaysFinished,
    NamespacesAreApart,
    SecretsAreErased,
    MistakesAreRefused,
    AcceptedJobsWork,
    LifecyclesKeepTheirOrder,
    ReadyIsTrue,
    EveryWaitEnds,
    AddressesAreUnique,
    AddressesAreGivenBack,
    ServicesAreClosed,
    ServicesLeadToTheHealthy,
    InstancesLeaveBeforeTheyStop,
    NodesKnowOnlyWhatTheyReach,
    TunnelsHaveTwoEnds,
    ProxiesFollowTheCluster,
    RoutesOutlastOutages,
    HostsHaveOneNamespace,
    ProxiesGetOnlyTheirSecrets,
    CanariesAreJudgedByTheirErrors,
    OrdersAreFew,
    HostsGetCertificates,
    CredentialsKeepWorking,
    CordonsHold,
    NodesAreNotOvercommitted,
    DeposedLeadersChangeNothing,
    SilenceIsTheNodes,
    RestoresVouchForNothing,
    NothingIsTooNew,
    SecretsOpen,
    InstantsLaunchOnce,
    NothingPanics,
}

#[derive(Clone, Debug)]
pub(crate) struct Violation {
    pub(crate) invariant: Invariant,
    pub(crate) message: String,
}

pub(crate) type Verdict = Result<(), Violation>;

impl Invariant {
    pub(crate) fn broken(self, message: impl Into<String>) -> Verdict {
        Err(Violation {
            invariant: self,
            message: message.into(),
        })
    }

    pub(crate) fn require(self, is_true: bool, otherwise: impl FnOnce() -> String) -> Verdict {
        if is_true { Ok(()) } else { self.broken(otherwise()) }
    }
}
