//! Answers a node's feed with job version fetches, status reports and events.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::future::try_join_all;
use orch_api::wire::{Batch, Write};
use orch_api::{JobVersion, Node, Object, ObjectKey, Reason, Time, Uid};
use orch_backoff::Backoff;
use orch_client::{Change, ClientError, Update};
use serde_json::json;
use tokio::sync::mpsc::Receiver;

use super::Agent;
use super::instance::{Instance, Timing};

const WRITES_PER_REQUEST: usize = 256;
/// How long a real agent gathers events before it sends them.
const GATHERING: Duration = Duration::from_millis(250);

pub(super) struct Work<'a> {
    agent: &'a Agent,
    updates: Receiver<Update>,
    instances: HashMap<Uid, Instance>,
    versions: HashMap<ObjectKey, Timing>,
    /// The Node gets no work until it is told that all is reported.
    is_report_awaited: bool,
    events: Vec<Write>,
    events_due_at: Option<Time>,
}

impl<'a> Work<'a> {
    pub(super) fn new(agent: &'a Agent, updates: Receiver<Update>) -> Self {
        let (instances, versions, is_report_awaited, events, events_due_at) = Default::default();
        Self {
            agent,
            updates,
            instances,
            versions,
            is_report_awaited,
            events,
            events_due_at,
        }
    }

    pub(super) async fn introduce(&mut self) {
        let Agent {
            client, key, machine, ..
        } = self.agent;
        self.hear().await;
        let labels = json!({"metadata": {"labels": machine.labels()}});
        self.agent.insist(|| client.patch::<Node>(key, &labels)).await;
        let mut status = json!({"status": machine.status()});
        status["status"]["awaitingReport"] = false.into();
        self.agent.insist(|| client.patch_status::<Node>(key, &status)).await;
        self.is_report_awaited = false;
    }

    pub(super) async fn keep_up(&mut self) {
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
        loop {
            let wait = match self.catch_up().await {
                Ok(next) => {
                    backoff.reset();
                    next.map(|next| next.since(Time::now()))
                }
                Err(error) => {
                    self.agent.note(&error);
                    Some(backoff.next_delay())
                }
            };
            let _ = tokio::time::timeout(wait.unwrap_or(Duration::MAX), self.hear()).await;
        }
    }

    /// Takes all that has arrived, so that it shares the next requests. Cancel-safe.
    async fn hear(&mut self) {
        let mut updates = Vec::new();
        self.updates.recv_many(&mut updates, usize::MAX).await;
        for update in updates {
            self.take(update);
        }
    }

    fn take(&mut self, Update { reset, changes, .. }: Update) {
        let mut listed = HashSet::new();
        for change in changes {
            match change {
                Change::Put(Object::Node(node)) => self.is_report_awaited = node.status.awaiting_report,
                Change::Put(Object::Allocation(allocation)) => {
                    let uid = allocation.metadata.uid;
                    listed.insert(uid);
                    if let Some(instance) = self.instances.get_mut(&uid) {
                        instance.shown = *allocation;
                    } else {
                        self.agent
                            .tally
                            .lock()
                            .note_placed((allocation.spec.job.clone(), allocation.spec.index));
                        self.instances.insert(uid, Instance::new(*allocation));
                    }
                }
                Change::Deleted(object) => drop(self.instances.remove(&object.metadata().uid)),
                Change::Put(_) | Change::Unreadable(..) => {}
            }
        }
        if reset {
            self.instances.retain(|uid, _| listed.contains(uid));
        }
    }

    /// Sends all that is due. Returns when more will be.
    async fn catch_up(&mut self) -> Result<Option<Time>, ClientError> {
        self.start_arrivals().await?;
        let now = Time::now();
        let next = self
            .instances
            .values_mut()
            .filter_map(|one| one.advance(now, &mut self.events))
            .min();
        self.report().await?;
        if self.is_report_awaited {
            self.agent
                .client
                .patch_status::<Node>(&self.agent.key, &json!({"status": {"awaitingReport": false}}))
                .await?;
            self.is_report_awaited = false;
        }
        if !self.events.is_empty() && now >= *self.events_due_at.get_or_insert(now + GATHERING) {
            self.send_events().await?;
        }
        Ok(next.into_iter().chain(self.events_due_at).min())
    }

    async fn start_arrivals(&mut self) -> Result<(), ClientError> {
        let arrivals = self.instances.values().filter(|one| one.awaits_version());
        let mut missing: HashSet<_> = arrivals.map(|one| one.shown.version_key()).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let held: HashSet<_> = self.instances.values().map(|one| one.shown.version_key()).collect();
        self.versions.retain(|key, _| held.contains(key));
        missing.retain(|key| !self.versions.contains_key(key));
        let client = &self.agent.client;
        let fetch = |key: ObjectKey| async move {
            let version: JobVersion = client.get(&key).await?;
            Ok::<_, ClientError>((key, Timing::of(&version.spec.template)))
        };
        self.versions
            .extend(try_join_all(missing.into_iter().map(fetch)).await?);
        for instance in self.instances.values_mut().filter(|one| one.awaits_version()) {
            if let Some(timing) = self.versions.get(&instance.shown.version_key()) {
                instance.start(*timing, Time::now(), &mut self.events);
            }
        }
        Ok(())
    }

    async fn report(&mut self) -> Result<(), ClientError> {
        let mut due: Vec<_> = self.instances.values_mut().filter(|one| one.needs_report()).collect();
        let mut outcome = Ok(());
        for instances in due.chunks_mut(WRITES_PER_REQUEST) {
            let transactions = instances.iter().map(|one| vec![one.report()]).collect();
            let reply = self
                .agent
                .client
                .batch(&Batch {
                    fence: None,
                    transactions,
                })
                .await?;
            for (instance, failure) in instances.iter_mut().zip(reply.failures) {
                match failure {
                    None => instance.mark_reported(),
                    Some(refusal) => outcome = Err(refusal.into()),
                }
            }
        }
        outcome
    }

    async fn send_events(&mut self) -> Result<(), ClientError> {
        let mut events = std::mem::take(&mut self.events);
        self.events_due_at = None;
        while !events.is_empty() {
            let transactions = events
                .iter()
                .take(WRITES_PER_REQUEST)
                .map(|event| vec![event.clone()])
                .collect();
            let reply = self
                .agent
                .client
                .batch(&Batch {
                    fence: None,
                    transactions,
                })
                .await;
            let reply = reply.inspect_err(|_| self.events = std::mem::take(&mut events))?;
            events.drain(..events.len().min(WRITES_PER_REQUEST));
            // An event is forbidden once its allocation is gone.
            let refusals = reply
                .failures
                .into_iter()
                .flatten()
                .filter(|one| one.reason != Reason::Forbidden);
            refusals.for_each(|refusal| self.agent.note(&refusal.into()));
        }
        Ok(())
    }
}
