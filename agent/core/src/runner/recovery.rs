//! Tasks of this agent that it has no record of. They run on untouched until the cluster has had its say.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use orch_api::{EventType, Phase, Time};

use super::action::Erasure;
use super::api::Started;
use super::observed::AttemptStatus;
use super::reconcile::DRIVER_RETRY;
use super::restoring::note_runtime_ids;
use super::state::State;
use crate::assignment::Assignment;
use crate::attempt::{Attempt, StopPolicy, TaskId, task_of};
use crate::machine::MachineFacts;
use crate::record::Record;
use crate::record::found::Found;
use crate::record::step::LONGEST_POSTSTOP;
use crate::report::Report;
use crate::table::{AllocationTable, ClusterView};
use crate::version::{Fetch, Version, VersionKey};

/// An allocation that is in the table, and has no runner yet. Its caller reconciles it as it would a runner, and keeps
/// any events for the runner that it ends in.
pub struct Recovery {
    machine: Arc<MachineFacts>,
    assignment: Assignment,
    attempts: Vec<Attempt>,
    /// How they were to be stopped, as far as the inventory says.
    stops: HashMap<TaskId, StopPolicy>,
    fetching: Option<VersionKey>,
    has_erased: bool,
    plan: Option<Plan>,
}

/// One of [`Recovery::attempts`], as it is now.
pub struct FoundAttempt {
    pub attempt: Attempt,
    pub status: AttemptStatus,
    /// Whether its task still has the folders that it was started with.
    pub has_folders: bool,
}

pub enum RecoveryAction {
    /// As for a runner. With None, no version is needed any more.
    FetchVersion(Option<VersionKey>),
    /// A failure is of no account: this is repeated, and reported, when the allocation ends.
    EraseSecrets(Erasure),
    RecordEvent {
        r#type: EventType,
        reason: &'static str,
        message: String,
    },
    /// Stop these side by side, whatever comes of it, and reconcile again after the pause.
    Stop {
        attempts: Vec<(TaskId, StopPolicy)>,
        pause: Duration,
    },
    /// The recovery is over.
    Run(Started),
}

/// What is to become of the attempts, once the cluster has spoken.
struct Plan {
    assignment: Assignment,
    shown: Arc<Report>,
    /// There if the cluster has the allocation. Without it, its tasks are to end, or have.
    version: Option<Arc<Version>>,
    attempts: Vec<Attempt>,
    is_intact: bool,
    /// Those that the record does not take over.
    unwanted: Vec<(TaskId, StopPolicy)>,
}

impl Plan {
    fn found(&self) -> Option<Found<'_>> {
        let spec = &self.version.as_ref()?.spec;
        Some(Found {
            job_type: spec.r#type,
            group: spec.group(&self.assignment.spec.group)?,
            attempts: &self.attempts,
            is_intact: self.is_intact,
            shown: &self.shown,
        })
    }
}

impl Recovery {
    pub(crate) fn new(
        machine: Arc<MachineFacts>,
        assignment: Assignment,
        attempts: Vec<Attempt>,
        stops: HashMap<TaskId, StopPolicy>,
    ) -> Self {
        Self {
            machine,
            assignment,
            attempts,
            stops,
            fetching: None,
            has_erased: false,
            plan: None,
        }
    }

    pub fn assignment(&self) -> &Assignment {
        &self.assignment
    }

    pub fn attempts(&self) -> &[Attempt] {
        &self.attempts
    }

    /// None if the table no longer has the allocation.
    pub fn view(&self, table: &AllocationTable, now: Time) -> Option<ClusterView> {
        table.view(self.assignment.uid, now)
    }

    /// `version` is that of the latest [`RecoveryAction::FetchVersion`].
    pub fn reconcile(
        &mut self,
        cluster: ClusterView,
        version: Fetch,
        found: &[FoundAttempt],
        now: Time,
    ) -> Vec<RecoveryAction> {
        let mut actions = Vec::new();
        if self.plan.is_none() {
            self.plan = self.await_cluster(cluster, version, found, &mut actions);
        }
        let Some(plan) = &self.plan else { return actions };
        let still_runs = |id: &TaskId| {
            found
                .iter()
                .any(|one| one.status.id == *id && one.status.exit.is_none())
        };
        let attempts = Vec::from_iter(plan.unwanted.iter().filter(|(id, _)| still_runs(id)).cloned());
        if attempts.is_empty() {
            actions.push(RecoveryAction::Run(self.start_runner(plan, found, now)));
        } else {
            // Stopping again does no harm, and makes up for a driver that was away.
            actions.push(RecoveryAction::Stop {
                attempts,
                pause: DRIVER_RETRY,
            });
        }
        actions
    }

    fn await_cluster(
        &mut self,
        cluster: ClusterView,
        version: Fetch,
        found: &[FoundAttempt],
        actions: &mut Vec<RecoveryAction>,
    ) -> Option<Plan> {
        let have_ended = found.iter().all(|one| one.status.exit.is_some());
        // No task needs its secrets meanwhile, and the cluster may never want the allocation again.
        if have_ended && !std::mem::replace(&mut self.has_erased, true) {
            actions.push(RecoveryAction::EraseSecrets(Erasure::on(
                &self.machine,
                BTreeMap::new(),
            )));
        }
        let wanted = cluster.shown.is_some().then(|| cluster.assignment.version_key());
        if self.fetching != wanted {
            self.fetching.clone_from(&wanted);
            actions.push(RecoveryAction::FetchVersion(wanted));
            return None;
        }
        let version = match (wanted, version) {
            (Some(_), Fetch::Done(version)) => Some(version),
            (Some(_), Fetch::Failed(_)) | (None, _) if cluster.assignment.stop.is_some() => None,
            (None, _) if cluster.is_disowned && have_ended => None,
            _ => return None,
        };
        let mut plan = Plan {
            assignment: cluster.assignment,
            shown: cluster.shown.unwrap_or_default(),
            version,
            attempts: found.iter().map(|one| one.attempt.clone()).collect(),
            is_intact: found.iter().all(|one| !one.status.info.is_abandoned && one.has_folders),
            unwanted: Vec::new(),
        };
        let kept = plan.found();
        let unwanted = Vec::from_iter(
            found
                .iter()
                .filter(|one| !kept.as_ref().is_some_and(|it| it.keeps(&one.attempt))),
        );
        plan.unwanted = unwanted
            .iter()
            .map(|one| (one.status.id.clone(), self.stop_policy(one, kept.as_ref())))
            .collect();
        let outcome = if unwanted.iter().any(|one| one.attempt.exit.is_none()) {
            "ends"
        } else {
            "adopts"
        };
        let message = format!("the node had lost its records, and {outcome} the tasks that it found");
        tracing::info!("{message}");
        actions.push(RecoveryAction::RecordEvent {
            r#type: EventType::Warning,
            reason: "Found",
            message,
        });
        Some(plan)
    }

    fn stop_policy(&self, FoundAttempt { status, .. }: &FoundAttempt, kept: Option<&Found>) -> StopPolicy {
        match kept.and_then(|kept| kept.group.tasks.iter().find(|task| task.name == task_of(&status.id))) {
            Some(task) => StopPolicy::of(&task.stop, status.info.stop_signal),
            None => self
                .stops
                .get(&status.id)
                .copied()
                .or(status.info.stop)
                .unwrap_or_default(),
        }
    }

    fn start_runner(&self, plan: &Plan, found: &[FoundAttempt], now: Time) -> Started {
        let mut record = Record {
            assignment: plan.assignment.clone(),
            awaits_confirmation: true,
            boot: self.machine.boot.clone(),
            ..Record::default()
        };
        let mut version = None;
        if let Some(kept) = plan.found() {
            let images = Vec::from_iter(found.iter().filter_map(|one| one.status.info.image.clone()));
            kept.fill(&mut record, &images, now, now + LONGEST_POSTSTOP);
            version.clone_from(&plan.version);
        } else {
            record.end(Phase::Stopped, plan.assignment.stop.clone().unwrap_or_default());
        }
        record.version = version.as_ref().map(|version| version.key.clone());
        note_runtime_ids(&mut record, |id| {
            found
                .iter()
                .find(|one| one.status.id == *id)?
                .status
                .info
                .runtime_id
                .clone()
        });
        let mut state = State::new(self.machine.clone(), record, version);
        state.spent = plan.unwanted.iter().map(|(id, _)| id.clone()).collect();
        state.save();
        Started::new(state)
    }
}
