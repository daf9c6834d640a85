//! All that one seed stands for: a cluster, its jobs, and what is done to them. It is plain data, so it can shrink.

use std::time::Duration;

use fastrand::Rng;
use orch_api::ObjectKey;

use crate::clock::{milliseconds, seconds};
use crate::feature::{Feature, Features, pick};
use crate::listed::listed;
use crate::workload::JobPlan;

/// The developer's namespace.
pub(crate) const STAGING: &str = "staging";
/// Each may depend on the one before.
pub(crate) const NAMES: [&str; 3] = ["db", "web", "api"];

listed! {
    /// Something that the operator does, or that goes wrong.
    enum Move {
        Release,
        BreakRelease,
        BreakCheck,
        EditPolicies,
        Resize,
        Undo,
        RunAgain,
        Pause,
        Promote,
        Scale,
        StopAndStart,
        DeleteAndApply,
        Mistype,
        ChangeSetting,
        BreakSetting,
        DeleteSetting,
        PushImage,
        Evict,
        DeleteAllocation,
        RestartTasks,
        Trespass,
        RelocateVolume,
        ReleaseVolume,
        RecreateVolume,
        Drain,
        Cordon,
        Relabel,
        DeleteNode,
        AddNode,
        RotateKeys,
        Restore,
        UpgradeServer,
        UpgradeAgent,
        UseWhatIsNew,
        ServerFault,
        ControllerFault,
        StoreFault,
        Outage,
        ControllersAway,
        ControlPlaneClock,
        NodeClock,
        AgentRestart,
        Reboot,
        NodeDies,
        MachineIsReplaced,
        Partition,
        FullDisk,
        DockerAway,
        StateIsLost,
        StateIsCloned,
        TaskCrashes,
        CloudIsFlaky,
        ErringRelease,
        Reroute,
        ProxyFault,
        BeginOrders,
        ShareHost,
        BreakPoststart,
        SealVault,
        EndCredentials,
    }
}

/// In a history with the ingress, these take the place of some steps.
const INGRESS_MOVES: [Move; 10] = [
    Move::ErringRelease,
    Move::ErringRelease,
    Move::Release,
    Move::Reroute,
    Move::Reroute,
    Move::ShareHost,
    Move::ProxyFault,
    Move::BeginOrders,
    Move::BeginOrders,
    Move::Restore,
];

impl Move {
    /// Of a history's having it. One that needs a feature is likely where that is.
    fn chance(self, features: &Features) -> f64 {
        use Feature::*;
        let with = |needed: &[Feature], chance: f64| {
            if needed.iter().any(|one| features.contains(one)) {
                chance
            } else {
                0.0
            }
        };
        match self {
            Self::Release | Self::BreakRelease => 0.3,
            Self::ChangeSetting | Self::BreakSetting => with(&[EnvFrom, Templates], 0.25),
            Self::DeleteSetting => with(&[EnvFrom, Templates], 0.06),
            Self::Promote => with(&[Canaries], 0.3),
            Self::PushImage => with(&[Containers], 0.3),
            Self::DockerAway => with(&[Containers], 0.15),
            Self::Trespass => with(&[Namespaces], 0.3),
            Self::RelocateVolume => with(&[LocalVolumes], 0.4),
            Self::ReleaseVolume => with(&[LocalVolumes, HostFolders], 0.12),
            Self::RecreateVolume | Self::CloudIsFlaky => with(&[CsiVolumes], 0.2),
            Self::UpgradeServer | Self::UpgradeAgent | Self::UseWhatIsNew => with(&[OlderRelease], 0.7),
            Self::ControlPlaneClock => with(&[Uptime], 0.6).max(0.05),
            Self::StopAndStart => with(&[AutoRevert, Batch], 0.2).max(0.08),
            Self::Evict => with(&[Batch], 0.2).max(0.08),
            Self::Drain | Self::Reboot | Self::Partition | Self::TaskCrashes | Self::ControllerFault => 0.14,
            Self::Mistype | Self::Pause | Self::RotateKeys => 0.04,
            _ => 0.08,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    /// After the one before it.
    pub(crate) pause: Duration,
    /// It then waits for one of its job's tasks to start, stop or end, as that is when things are under way.
    pub(crate) is_aimed: bool,
    pub(crate) what: Move,
    /// The job and the machine that it is done to, as far as it is done to any.
    pub(crate) job: ObjectKey,
    pub(crate) machine: usize,
    /// For its other choices.
    pub(crate) seed: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct History {
    pub(crate) features: Features,
    pub(crate) machines: usize,
    pub(crate) jobs: Vec<JobPlan>,
    pub(crate) steps: Vec<Step>,
    /// For the cluster's layout.
    pub(crate) seed: u64,
    /// For delays, ids and the order of things.
    pub(crate) noise: u64,
}

impl History {
    pub(crate) fn from_seed(seed: u64) -> Self {
        let random = &mut Rng::with_seed(Rng::with_seed(seed).u64(..));
        // A later feature draws numbers of its own, so that each seed keeps the rest of its history.
        let later = &mut Rng::with_seed(Rng::with_seed(!seed).u64(..));
        let latest = &mut Rng::with_seed(Rng::with_seed(seed.rotate_left(32) ^ 1).u64(..));
        let is_drawn = |feature: &Feature| {
            let source = match feature {
                Feature::Vault => &mut *latest,
                Feature::ServiceNetwork | Feature::Ingress => &mut *later,
                _ => &mut *random,
            };
            source.f64() < feature.chance()
        };
        let mut features = Features::from_iter(Feature::ALL.iter().copied().filter(is_drawn));
        if features.contains(&Feature::Ingress) {
            features.extend(
                [Feature::Canaries, Feature::Namespaces]
                    .into_iter()
                    .filter(|_| later.bool()),
            );
        }
        let jobs = plan_jobs(&features, random);
        let mut moves = Vec::new();
        while moves.len() < 2 {
            moves.extend(
                Move::ALL
                    .iter()
                    .copied()
                    .filter(|one| *one < Move::ErringRelease && random.f64() < one.chance(&features)),
            );
        }
        let machines = pick(random, &[1, 2, 2, 3, 3, 3, 4]);
        let steps = (0..random.usize(3..=12)).map(|index| {
            // Mostly close enough to meet what is still under way, and now and then far enough to let that end.
            let longest = pick(random, &[300, 2000, 4000, 4000, 10_000]);
            let settling = if index == 0 && random.u8(..4) > 0 {
                seconds(4)
            } else {
                Duration::ZERO
            };
            let is_aimed = random.u8(..4) == 0;
            Step {
                pause: if is_aimed {
                    milliseconds(random.u64(..1000))
                } else {
                    settling + milliseconds(random.u64(..longest))
                },
                is_aimed,
                what: pick(random, &moves),
                job: pick(random, &jobs).key,
                machine: random.usize(..machines),
                seed: random.u64(..),
            }
        });
        let mut steps: Vec<Step> = steps.collect();
        if features.contains(&Feature::Ingress) {
            for step in &mut steps {
                if later.u8(..5) < 2 {
                    step.what = pick(later, &INGRESS_MOVES);
                }
            }
            if features.contains(&Feature::Canaries) && later.bool() {
                begin_with_trial(&mut steps, later);
            }
        } else if features.contains(&Feature::Lifecycles) && later.u8(..10) == 0 {
            // Its pace is judged only in a group that has been whole, which a later step seldom finds.
            steps[0].what = Move::BreakPoststart;
            steps[0].pause += seconds(6);
            steps[1].pause += seconds(6);
        }
        if features.contains(&Feature::Vault) {
            for step in &mut steps {
                if latest.u8(..4) == 0 {
                    step.what = pick(latest, &[Move::SealVault, Move::EndCredentials]);
                    step.pause += seconds(latest.u64(..40));
                }
            }
        }
        Self {
            features,
            machines,
            jobs,
            steps,
            seed: random.u64(..),
            noise: random.u64(..),
        }
    }

    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }
}

/// Canaries are held to their errors only beside instances that work and with no fault, which chance seldom grants.
fn begin_with_trial(steps: &mut [Step], random: &mut Rng) {
    steps[0].what = pick(random, &[Move::Release, Move::ErringRelease]);
    steps[0].pause += seconds(6);
    steps[1].pause += seconds(random.u64(4..20));
}

fn plan_jobs(features: &Features, random: &mut Rng) -> Vec<JobPlan> {
    let needs_two = features.contains(&Feature::Dependencies) || features.contains(&Feature::Priorities);
    let count = pick(random, if needs_two { &[2, 2, 2, 3] } else { &[1, 1, 2, 2] });
    let plan = |index: usize| JobPlan {
        key: ObjectKey::new("default", NAMES[index]),
        seed: random.u64(..),
        other: index.checked_sub(1).map(|before| NAMES[before]),
    };
    let mut jobs = Vec::from_iter((0..count).map(plan));
    if features.contains(&Feature::Namespaces) {
        jobs.push(JobPlan {
            key: ObjectKey::new(STAGING, NAMES[0]),
            ..jobs[0].clone()
        });
    }
    jobs
}
