//! Notes the situations that a history gets into.

use std::rc::Rc;

use orch_api::{
    Allocation, Cluster, ConditionType, Job, JobType, Lifecycle, Liveness, Node, Object, Release, RolloutState,
    StopReason, WaitReason,
};

use super::facts::Scene;
use crate::control_plane::ObjectChange;
use crate::history::STAGING;
use crate::situation::{Coverage, Situation};
use crate::workload::{DataKey, Happening, Run};

pub(super) fn note_happening(happening: &Happening, scene: &Scene, coverage: &mut Coverage) {
    let mut note = |is_so: bool, situation| {
        if is_so {
            coverage.reach(situation);
        }
    };
    match happening {
        Happening::Started(run) => {
            let lifecycle = run.spec().lifecycle;
            let placed_at = scene.facts.placed_at(run);
            let is_back = run.boot > 0 && placed_at < scene.world.machines[run.machine].host.faults.off;
            note(run.workload.job_type() == JobType::System, Situation::SystemJobRuns);
            note(true, Situation::TaskRuns);
            let is_process = !run.spec().driver().runs_images();
            note(run.address.is_some() && is_process, Situation::ProcessHasOwnAddress);
            note(
                run.address.is_some() && is_back,
                Situation::AllocationWithAddressReboots,
            );
            note(run.is_under_older_agent, Situation::OlderAgentRunsTask);
            note(lifecycle == Some(Lifecycle::Poststop), Situation::PoststopRuns);
            note(
                lifecycle == Some(Lifecycle::Prestart) && is_back,
                Situation::PrestartRunsAfterReboot,
            );
            note(
                !scene.world.plane.is_listening(scene.now),
                Situation::TaskRestartsWithoutControlPlane,
            );
            let is_twin =
                |other: &Rc<Run>| other.slot.job.name == run.slot.job.name && other.slot.job.namespace != STAGING;
            note(
                run.slot.job.namespace == STAGING && scene.living().any(is_twin),
                Situation::TwinsRunInTwoNamespaces,
            );
            for usage in run.data.iter().filter(|usage| usage.found.is_some()) {
                note(
                    true,
                    match usage.key {
                        DataKey::Local(_) => Situation::TaskReturnsToLocalVolume,
                        DataKey::Host(_) => Situation::TaskReturnsToHostFolder,
                        DataKey::Volume(_) => Situation::DiskFollowsTask,
                    },
                );
            }
        }
        Happening::Succeeded(run) => note(run.is_main(), Situation::BatchWorkSucceeds),
        Happening::Crashed(_) => note(true, Situation::TaskCrashes),
        Happening::FailedToStart { .. } => note(true, Situation::TaskFailsToStart),
        Happening::AskedToReload(_) => note(true, Situation::TaskReloads),
        _ => {}
    }
}

pub(super) fn note_write(change: &ObjectChange, coverage: &mut Coverage) {
    let reached = match &*change.object {
        Object::Job(job) => of_job(job),
        Object::Allocation(allocation) => of_allocation(allocation),
        Object::Node(node) => of_node(node, change.before()),
        Object::Lease(lease) => vec![(lease.spec.term > 1, Situation::LeaderChanges)],
        Object::Keyring(keyring) => vec![(keyring.status.active_key > 1, Situation::KeyIsRotated)],
        Object::Cluster(cluster) => {
            let was_older = change
                .before::<Cluster>()
                .and_then(|before| before.status.version.as_ref())
                .is_some_and(|version| *version < Release::current());
            vec![(
                was_older && cluster.status.version == Some(Release::current()),
                Situation::ClusterVersionAdvances,
            )]
        }
        _ => return,
    };
    for (_, situation) in reached.into_iter().filter(|(is_so, _)| *is_so) {
        coverage.reach(situation);
    }
}

fn of_job(job: &Job) -> Vec<(bool, Situation)> {
    let groups = &job.status.groups;
    let rollout_is = |state| {
        groups
            .iter()
            .flat_map(|group| &group.rollout)
            .any(|rollout| rollout.state == state && rollout.version > 1)
    };
    let waits_for = |reason| {
        groups
            .iter()
            .flat_map(|group| &group.waits)
            .any(|wait| wait.reason == reason)
    };
    vec![
        (
            !job.metadata.owner_references.is_empty(),
            Situation::PeriodicJobLaunches,
        ),
        (
            rollout_is(RolloutState::AwaitingPromotion),
            Situation::CanaryAwaitsPromotion,
        ),
        (rollout_is(RolloutState::Complete), Situation::RolloutCompletes),
        (rollout_is(RolloutState::Failed), Situation::RolloutFails),
        (rollout_is(RolloutState::Reverted), Situation::RolloutIsReverted),
        (
            groups
                .iter()
                .flat_map(|group| &group.inputs)
                .any(|inputs| inputs.state == RolloutState::Failed),
            Situation::ChangedInputsHalt,
        ),
        (waits_for(WaitReason::Dependency), Situation::JobAwaitsDependency),
        (waits_for(WaitReason::Blocked), Situation::JobIsBlocked),
        (
            waits_for(WaitReason::Disconnected) && job.spec.groups[0].never_runs_twice(),
            Situation::ExclusiveWorkAwaitsSilentNode,
        ),
    ]
}

fn of_allocation(Allocation { spec, status, .. }: &Allocation) -> Vec<(bool, Situation)> {
    vec![
        (spec.stop_reason == StopReason::Preempted, Situation::WorkIsPreempted),
        (spec.stop_reason == StopReason::Fenced, Situation::WorkIsFenced),
        (status.stranded, Situation::AllocationIsStranded),
    ]
}

fn of_node(node: &Node, before: Option<&Node>) -> Vec<(bool, Situation)> {
    vec![
        (node.liveness() == Liveness::Expired, Situation::NodeExpires),
        (!node.status.problems.is_empty(), Situation::NodeIsSick),
        (
            node.status.conditions.is_true(ConditionType::Drained),
            Situation::DrainEnds,
        ),
        (!node.status.strays_to_stop.is_empty(), Situation::StrayIsStopped),
        (
            before.is_some_and(|before| before.metadata.uid != node.metadata.uid),
            Situation::NodeIsReplaced,
        ),
    ]
}
