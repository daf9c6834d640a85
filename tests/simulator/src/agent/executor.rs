//! Shows one allocation's runner the world, and carries out its actions.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use orch_agent_core::{
    Action, AttemptInfo, AttemptStatus, Call, CallError, Durability, Erasure, Event, Exit, Fetch, FoundAttempt,
    Observed, OperationId, Outcome, Recovery, RecoveryAction, Runner, Save, SaveId, Started, TaskId, VersionKey,
};
use orch_api::{Phase, Uid};

use super::operations::{Running, Work};
use super::services::{NO_SPACE, Surroundings};
use crate::clock::NEVER;
use crate::situation::Situation;
use crate::workload::Happening;

/// Far more than any event calls for.
const MOST_ROUNDS: usize = 2000;

enum Role {
    Running(Runner),
    Recovering(Box<Recovery>),
    Retired,
}

pub(super) struct Executor {
    pub(super) must_reconcile: bool,
    uid: Uid,
    role: Role,
    actions: VecDeque<Action>,
    /// Each with the operation that has sent it.
    mailbox: VecDeque<(Option<OperationId>, Event)>,
    operations: BTreeMap<OperationId, Running>,
    fetching: Option<VersionKey>,
    /// The latest save that the runner waits for, and its ticket.
    awaited: (SaveId, u64),
    stored: SaveId,
    reconciles_at: Duration,
    has_given_up: bool,
}

impl Executor {
    fn new(uid: Uid, role: Role, actions: Vec<Action>) -> Self {
        Self {
            must_reconcile: true,
            uid,
            role,
            actions: actions.into(),
            mailbox: VecDeque::new(),
            operations: BTreeMap::new(),
            fetching: None,
            awaited: Default::default(),
            stored: SaveId::default(),
            reconciles_at: NEVER,
            has_given_up: false,
        }
    }

    pub(super) fn running(Started { runner, actions }: Started) -> (Uid, Self) {
        let uid = runner.assignment().uid;
        (uid, Self::new(uid, Role::Running(runner), actions))
    }

    pub(super) fn recovering(recovery: Recovery) -> (Uid, Self) {
        let uid = recovery.assignment().uid;
        (uid, Self::new(uid, Role::Recovering(recovery.into()), Vec::new()))
    }

    pub(super) fn is_retired(&self) -> bool {
        matches!(self.role, Role::Retired)
    }

    pub(super) fn awaits_save(&self) -> bool {
        self.stored < self.awaited.0
    }

    pub(super) fn post(&mut self, event: Event) {
        self.mailbox.push_back((None, event));
    }

    pub(super) fn wakes_at(&self) -> Duration {
        self.operations
            .values()
            .map(|operation| operation.due_at)
            .fold(self.reconciles_at, Duration::min)
    }

    /// Until it has nothing more to do just now.
    pub(super) fn work(&mut self, around: &mut Surroundings) {
        self.must_reconcile |= self.reconciles_at <= around.environment.now;
        for _ in 0..MOST_ROUNDS {
            while let Some(action) = self.actions.pop_front() {
                self.carry_out(action, around);
            }
            if let Role::Running(runner) = &mut self.role
                && let Some((_, event)) = self.mailbox.pop_front()
            {
                self.must_reconcile = true;
                self.actions.extend(runner.handle(event, around.clocks()));
            } else if std::mem::take(&mut self.must_reconcile) {
                self.reconciles_at = NEVER;
                self.reconcile(around);
            } else if !self.poll_operations(around) {
                return;
            }
        }
        panic!("the runner of {} never comes to rest", self.uid);
    }

    /// Returns whether one has sent an event.
    fn poll_operations(&mut self, around: &mut Surroundings) -> bool {
        let is_stored = !self.awaits_save();
        let mut has_sent = false;
        for (id, operation) in &mut self.operations {
            let mut events = Vec::new();
            operation.poll(is_stored, &mut events, around);
            has_sent |= !events.is_empty();
            self.mailbox
                .extend(events.into_iter().map(|event| (Some(id.clone()), event)));
        }
        has_sent
    }

    fn reconcile(&mut self, around: &mut Surroundings) {
        let version = self
            .fetching
            .as_ref()
            .map_or(Fetch::UnderWay, |key| around.services.version(key));
        let now = around.clocks();
        match &mut self.role {
            Role::Running(runner) => {
                let Some(cluster) = runner.view(&mut around.services.table, now.wall) else {
                    return self.retire();
                };
                let writer = &around.services.writer;
                if writer.reached >= self.awaited.1 {
                    self.stored = self.awaited.0;
                }
                let observed = Observed {
                    now,
                    cluster,
                    node: around.host.folder.state.attributes.clone(),
                    health: around.services.health.clone(),
                    network: around.host.attachment(self.uid),
                    durability: Durability {
                        stored: self.stored,
                        failure: writer.is_failing.then(|| NO_SPACE.into()),
                    },
                    version,
                    attempts: runner.running_attempts().map(|id| attempt_status(id, around)).collect(),
                };
                self.actions.extend(runner.reconcile(&observed));
            }
            Role::Recovering(recovery) => {
                let Some(cluster) = recovery.view(&around.services.table, now.wall) else {
                    return self.retire();
                };
                let found = Vec::from_iter(recovery.attempts().iter().map(|attempt| FoundAttempt {
                    attempt: attempt.clone(),
                    status: attempt_status(attempt.id.clone(), around),
                    has_folders: around.host.folder.allocations.contains_key(&self.uid),
                }));
                for action in recovery.reconcile(cluster, version, &found, now.wall) {
                    self.recover(action, around);
                }
            }
            Role::Retired => {}
        }
    }

    fn retire(&mut self) {
        self.role = Role::Retired;
        self.operations.clear();
    }

    fn recover(&mut self, action: RecoveryAction, around: &mut Surroundings) {
        match action {
            RecoveryAction::FetchVersion(key) => {
                self.fetching = key;
                self.must_reconcile = true;
            }
            RecoveryAction::EraseSecrets(erasure) => erase_secrets(self.uid, &erasure, around),
            RecoveryAction::RecordEvent { .. } => around.environment.reach(Situation::AgentFindsTasksWithoutRecords),
            RecoveryAction::Stop { attempts, pause } => {
                for (attempt, policy) in attempts {
                    let _ = self.call(Call::Stop { attempt, policy }, around);
                }
                self.reconciles_at = around.environment.now + pause;
            }
            RecoveryAction::Run(Started { runner, actions }) => {
                self.role = Role::Running(runner);
                self.actions.extend(actions);
                self.must_reconcile = true;
            }
        }
    }

    fn carry_out(&mut self, action: Action, around: &mut Surroundings) {
        let now = around.environment.now;
        match action {
            Action::Save(save) => self.save(save, around),
            Action::FetchVersion { key, known } => {
                if let Some(version) = known {
                    around.services.versions.push((key.clone(), Fetch::Done(version)));
                }
                self.fetching = Some(key);
                self.must_reconcile = true;
            }
            Action::Begin {
                id,
                operation,
                workload,
            } => {
                let before = self.cancel(&id, around);
                self.operations
                    .insert(id, Running::begin(operation, workload, before, around));
            }
            Action::Cancel(id) => _ = self.cancel(&id, around),
            Action::CallOffLaunch { task } => {
                if let Some(Work::Starting(starting)) = self.work_of(task) {
                    starting.called_off_at = now;
                }
            }
            Action::Cue { task, cues } => {
                if let Some(Work::Following(following)) = self.work_of(task) {
                    following.cues = cues;
                }
            }
            Action::Call(call) => {
                let outcome = self.call(call, around);
                self.mailbox.push_front((None, Event::Answered(outcome)));
            }
            Action::Forget(attempt) => _ = self.call(Call::Forget(vec![attempt]), around),
            Action::UpdateInventory { running, .. } if running.is_empty() => {
                _ = around.host.inventory.remove(&self.uid)
            }
            Action::UpdateInventory { assignment, running } => {
                let stops = running.into_iter().map(|task| (task.attempt.id, task.stop)).collect();
                around.host.inventory.insert(self.uid, (*assignment, stops));
            }
            Action::Publish(report) => {
                let mut folders = around
                    .host
                    .folder
                    .allocations
                    .get(&self.uid)
                    .into_iter()
                    .flat_map(BTreeMap::values);
                if report.phase.is_finished()
                    && folders
                        .any(|task| task.has_secrets_on_disk || task.inputs.iter().any(|inputs| inputs.has_secrets))
                    && let Role::Running(runner) = &self.role
                {
                    around
                        .environment
                        .happenings
                        .push(Happening::LeftSecrets(runner.assignment().key.clone()));
                }
                around.services.table.publish(self.uid, *report);
            }
            Action::RecordEvent { .. } | Action::Answer { .. } => {}
            Action::Retire => {
                if around.services.table.retire(self.uid) {
                    around.services.writer.queue(self.uid, None, around.environment);
                    self.retire();
                }
            }
            Action::WakeAt(time) => self.reconciles_at = now + time.since(around.clocks().wall),
        }
    }

    fn save(&mut self, save: Save, around: &mut Surroundings) {
        if let Some(version) = &save.version {
            around.host.kernel.versions.insert(self.uid, version.clone());
            let is_giving_up = matches!(save.record.ending, Some((Phase::Failed, _)))
                && save.record.tasks.iter().any(|task| task.exhausted);
            if is_giving_up && !std::mem::replace(&mut self.has_given_up, true) {
                let allocation = save.record.assignment.key.clone();
                around.environment.happenings.push(Happening::GaveUp {
                    machine: around.host.number,
                    allocation,
                });
            }
        }
        let id = save.id;
        around.services.writer.queue(self.uid, Some(save), around.environment);
        if let Some(id) = id {
            self.awaited = (id, around.services.writer.tickets);
        }
    }

    fn work_of(&mut self, task: usize) -> Option<&mut Work> {
        Some(&mut self.operations.get_mut(&OperationId::Task(task))?.work)
    }

    fn cancel(&mut self, id: &OperationId, around: &mut Surroundings) -> Option<Running> {
        self.mailbox.retain(|(sender, _)| sender.as_ref() != Some(id));
        match id {
            OperationId::Plugin(_) => _ = around.services.plugins.remove(&self.uid),
            OperationId::Drain => {
                around.services.releases.remove(&self.uid);
                around.services.inquiries.remove(&self.uid);
            }
            _ => {}
        }
        self.operations.remove(id)
    }

    fn call(&self, call: Call, around: &mut Surroundings) -> Result<(), CallError> {
        let host = &mut *around.host;
        let now = around.environment.now;
        match call {
            Call::Stop { attempt, .. } | Call::Signal { attempt, .. }
                if host
                    .kernel
                    .processes
                    .get(&attempt)
                    .is_some_and(|process| host.is_driver_away(process.run.spec(), now)) =>
            {
                return Err(CallError::Unavailable("Docker does not answer".into()));
            }
            Call::Stop { attempt, policy } => {
                if !host.kernel.stop(&attempt, policy, around.environment) {
                    return Err(CallError::NotRunning);
                }
            }
            Call::Signal { .. } => {}
            Call::Release { .. } => host.release_guest(self.uid),
            Call::EraseSecrets(erasure) => erase_secrets(self.uid, &erasure, around),
            Call::RemoveFolder => _ = host.folder.allocations.remove(&self.uid),
            Call::Forget(attempts) => host
                .kernel
                .processes
                .retain(|id, process| process.is_alive() || !attempts.contains(id)),
        }
        Ok(())
    }
}

pub(super) fn erase_secrets(allocation: Uid, erasure: &Erasure, around: &mut Surroundings) {
    for task in around
        .host
        .folder
        .allocations
        .get_mut(&allocation)
        .into_iter()
        .flat_map(BTreeMap::values_mut)
    {
        task.empty_secrets_folder();
        task.has_secrets_on_disk &= *erasure == Erasure::SecretsFolder;
    }
}

fn attempt_status(id: TaskId, around: &Surroundings) -> AttemptStatus {
    let Surroundings { host, environment, .. } = around;
    let Some(process) = host.kernel.processes.get(&id) else {
        let exit = Exit::new(Outcome::Lost, host.clock.timestamp(environment.now));
        return AttemptStatus {
            id,
            exit: Some(exit),
            info: AttemptInfo::default(),
        };
    };
    let is_away = host.is_driver_away(process.run.spec(), environment.now);
    AttemptStatus {
        id,
        exit: if is_away { None } else { process.attempt.exit },
        info: AttemptInfo {
            stop: Some(process.stop),
            image: Some(process.run.image.clone()),
            ..AttemptInfo::default()
        },
    }
}
