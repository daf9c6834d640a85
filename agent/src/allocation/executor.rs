//! Shows one allocation's runner the world, and carries out its actions. It chooses nothing.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use orch_agent_core::{
    Action, Arrival, Assignment, Durability, Event, Fetch, Observed, Request, RequestId, Runner, RunningTask, Save,
    SaveId, Started,
};
use orch_api::{Time, Uid};
use tokio::sync::watch;

use super::operations::Operations;
use super::services::Services;
use super::{calls, launch};
use crate::clock;
use crate::mailbox::{Mailbox, Message, Reply};
use crate::spawner::Spawner;
use crate::state::{self, Ticket};

const PANIC_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Executor {
    services: Arc<Services>,
    uid: Uid,
    runner: Runner,
    mailbox: Arc<Mailbox>,
    spawner: Spawner,
    /// Kept here, so that a panic loses no more than the one that is being carried out.
    actions: VecDeque<Action>,
    operations: Operations,
    version: Option<watch::Receiver<Fetch>>,
    durability: watch::Receiver<state::Durability>,
    /// The latest save that the runner waits for, and what stands for it in the state.
    awaited_save: SaveId,
    awaited_ticket: Ticket,
    stored_save: SaveId,
    replies: Vec<(RequestId, Reply)>,
    requests: u64,
    /// The runner has been told of something since it last reconciled.
    must_reconcile: bool,
    wakes_at: Option<Time>,
    has_retired: bool,
}

/// Runs an allocation that is new to the node.
pub(crate) fn admit(services: &Arc<Services>, arrival: Arrival) {
    spawn(services, Runner::admit(services.machine.clone(), arrival));
}

pub(super) fn spawn(services: &Arc<Services>, started: Started) {
    let spawner = services.spawner_for(&started.runner.assignment().key);
    spawner.spawn(Executor::new(services.clone(), spawner.clone(), started).run());
}

impl Executor {
    pub(super) fn new(services: Arc<Services>, spawner: Spawner, Started { runner, actions }: Started) -> Box<Self> {
        let uid = runner.assignment().uid;
        Box::new(Self {
            uid,
            runner,
            mailbox: services.table.mailbox(uid).unwrap_or_default(),
            spawner,
            actions: actions.into(),
            operations: Operations::default(),
            version: None,
            durability: services.state.durability(),
            awaited_save: SaveId::default(),
            awaited_ticket: Ticket::default(),
            stored_save: SaveId::default(),
            replies: Vec::new(),
            requests: 0,
            must_reconcile: true,
            wakes_at: None,
            has_retired: false,
            services,
        })
    }

    /// Returns when nothing of the allocation is left on this node. A panic touches neither its tasks nor the other
    /// allocations.
    pub(super) async fn run(mut self: Box<Self>) {
        while AssertUnwindSafe(self.work()).catch_unwind().await.is_err() {
            Box::pin(self.recover_from_panic()).await;
        }
    }

    async fn work(&mut self) {
        // The larger futures are boxed, so that an allocation at rest takes little memory.
        loop {
            if !self.actions.is_empty() {
                Box::pin(self.carry_out_all()).await;
            } else if self.has_retired {
                return;
            } else if let Some(message) = self.mailbox.pop() {
                Box::pin(self.deliver(message)).await;
            } else if std::mem::take(&mut self.must_reconcile) {
                self.reconcile();
            } else {
                self.wait().await;
            }
        }
    }

    async fn wait(&mut self) {
        self.actions.shrink_to_fit();
        let timer = self
            .wakes_at
            .map(|at| Box::pin(tokio::time::sleep(at.since(Time::now()))));
        tokio::select! {
            () = self.mailbox.woken() => {}
            Ok(()) = self.durability.changed(), if self.stored_save < self.awaited_save => {}
            Some(Ok(())) = OptionFuture::from(self.version.as_mut().map(watch::Receiver::changed)) => {}
            Some(()) = OptionFuture::from(timer) => {}
        }
        self.must_reconcile = true;
    }

    fn reconcile(&mut self) {
        let services = &self.services;
        let Some(cluster) = self.runner.view(&mut services.table.lock(), Time::now()) else {
            self.has_retired = true;
            return;
        };
        let attempts = self
            .runner
            .running_attempts()
            .map(|id| services.attempt_status(id))
            .collect();
        let state::Durability { reached, failure } = self.durability.borrow_and_update().clone();
        if reached >= self.awaited_ticket {
            self.stored_save = self.awaited_save;
        }
        let observed = Observed {
            // Read after the exits, or one could seem to lie in the future, as after a step of the clock.
            now: clock::now(),
            cluster,
            node: services.attributes.get(),
            health: services.health.get(),
            network: services.network.attachment(self.uid),
            durability: Durability {
                stored: self.stored_save,
                failure,
            },
            version: self
                .version
                .as_mut()
                .map_or(Fetch::UnderWay, |fetch| fetch.borrow_and_update().clone()),
            attempts,
        };
        self.wakes_at = None;
        self.actions.extend(self.runner.reconcile(&observed));
    }

    fn tell(&mut self, event: Event) {
        self.must_reconcile = true;
        self.actions.extend(self.runner.handle(event, clock::now()));
    }

    async fn deliver(&mut self, message: Message) {
        match message {
            Message::Event { from: Some(sender), .. } if !self.operations.is_current(sender) => {}
            Message::Event { event, saved, .. } => {
                self.tell(event);
                if let Some(saved) = saved {
                    self.carry_out_all().await;
                    let _ = saved.send(self.awaited_ticket);
                }
            }
            // Its caller has been told that it failed, so it must not be carried out.
            Message::Request { reply, .. } if reply.is_closed() => {}
            Message::Request { task, order, reply } => {
                self.requests += 1;
                let id = RequestId(self.requests);
                self.replies.push((id, reply));
                self.tell(Event::Requested(Request { id, task, order }));
                // The next request stays in the mailbox meanwhile, where its caller can still give up.
                self.reconcile();
            }
            Message::Panicked => self.recover_from_panic().await,
        }
    }

    async fn recover_from_panic(&mut self) {
        tokio::time::sleep(PANIC_PAUSE).await;
        // Once the runner is told, it no longer expects the answer to a call.
        self.actions.retain(|action| !matches!(action, Action::Call(_)));
        self.tell(Event::Panicked {
            launching: self.operations.launching(&self.mailbox),
        });
    }

    async fn carry_out_all(&mut self) {
        while let Some(action) = self.actions.pop_front() {
            self.carry_out(action).await;
        }
    }

    async fn carry_out(&mut self, action: Action) {
        let services = &self.services;
        match action {
            Action::Save(Save { record, version, id }) => {
                let ticket = services.state.save(&record, version.as_deref());
                if let Some(id) = id {
                    self.awaited_save = id;
                    self.awaited_ticket = ticket;
                }
            }
            Action::FetchVersion { key, known } => {
                self.version = Some(services.versions.subscribe(&key, known));
                self.must_reconcile = true;
            }
            Action::Begin {
                id,
                operation,
                workload,
            } => {
                let context = self.operations.context(services, workload, &self.mailbox);
                self.operations.begin(id, operation, context, &self.spawner);
            }
            Action::Cancel(id) => self.operations.cancel(&id),
            Action::CallOffLaunch { task } => self.operations.call_off_launch(task),
            Action::Cue { task, cues } => self.operations.cue(task, cues),
            Action::Call(call) => {
                let outcome = Box::pin(calls::make(services, self.uid, call)).await;
                self.tell(Event::Answered(outcome));
            }
            Action::Forget(attempt) => {
                let drivers = services.drivers.clone();
                self.spawner.spawn(async move { drivers.forget(&attempt).await });
            }
            Action::UpdateInventory { assignment, running } => update_inventory(services, &assignment, running),
            Action::Publish(report) => services.table.lock().publish(self.uid, *report),
            Action::RecordEvent {
                r#type,
                reason,
                message,
            } => services.table.record_event(self.uid, r#type, reason, &message),
            Action::Answer { request, outcome } => {
                if let Some((_, reply)) = self.replies.extract_if(.., |(id, _)| *id == request).next() {
                    let _ = reply.send(outcome);
                }
            }
            Action::Retire => {
                // Under the lock, so that the removal comes before any save of an allocation that is listed again.
                let mut table = services.table.lock();
                if table.retire(self.uid) {
                    services.state.remove(self.uid);
                    self.has_retired = true;
                }
            }
            Action::WakeAt(time) => self.wakes_at = Some(time),
        }
    }
}

fn update_inventory(services: &Services, assignment: &Assignment, running: Vec<RunningTask>) {
    let handles = running
        .into_iter()
        .map(|task| launch::handle(&services.folders, task))
        .collect();
    if let Err(error) = services.inventory.put(assignment, handles) {
        tracing::warn!("cannot put {} on the machine's roll of tasks: {error}", assignment.key);
    }
}
