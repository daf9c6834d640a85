//! A controller process: the real engine, on a virtual clock and network.

use std::time::Duration;

use orch_api::{ControllerName, Identity, Kind};
use orch_client::{Change, ClientError, Update};
use orch_controllers::{Clock, Engine, Errand, ErrandId, ErrandOutcome, Next, RequestKind};

use super::network::{Network, Ticket};
use super::server::{Link, Server};
use super::store::{ObjectChange, Store};
use crate::clock::{NEVER, WallClock, milliseconds};
use crate::environment::Environment;

/// Each lasts until the given time.
#[derive(Default)]
pub(crate) struct ProcessFaults {
    /// Down, or paused.
    pub(crate) stopped: Duration,
    /// Its writes get through, but no answer or update reaches it.
    pub(crate) deaf: Duration,
    /// Only updates do not reach it.
    pub(crate) stale: Duration,
}

/// One of the two requests that a controller can have on its way.
struct Channel {
    name: ControllerName,
    kind: RequestKind,
    awaited: Option<Ticket>,
    asks_at: Duration,
}

/// The world does it, once, and sets its outcome.
pub(crate) struct RunningErrand {
    pub(crate) name: ControllerName,
    pub(crate) errand: Errand,
    /// The one that its process used when it began.
    pub(crate) server: Option<usize>,
    /// How many there were then.
    pub(crate) commits: usize,
    /// When it is done, and after that when its outcome arrives.
    pub(crate) due_at: Duration,
    pub(crate) outcome: Option<ErrandOutcome>,
    id: ErrandId,
}

pub(crate) struct ControllerProcess {
    pub(crate) faults: ProcessFaults,
    pub(crate) clock: WallClock,
    /// How many commits it has seen. None makes it list again.
    pub(crate) cursor: Option<usize>,
    pub(crate) errands: Vec<RunningErrand>,
    names: Vec<ControllerName>,
    kinds: Vec<Kind>,
    link: Link,
    engine: Engine,
    channels: Vec<Channel>,
}

impl ControllerProcess {
    pub(super) fn new(names: &[ControllerName], link: Link, environment: &mut Environment) -> Self {
        let channels = |name: &ControllerName| {
            [RequestKind::Lease, RequestKind::Work].map(|kind| Channel {
                name: *name,
                kind,
                awaited: None,
                asks_at: Duration::ZERO,
            })
        };
        Self {
            faults: ProcessFaults::default(),
            clock: WallClock::default(),
            cursor: None,
            errands: Vec::new(),
            names: names.into(),
            kinds: [
                ControllerName::kinds_watched_by(names),
                ControllerName::kinds_also_watched_by(names),
            ]
            .concat(),
            link,
            engine: Engine::new(names, &environment.new_process(), environment.random.u64(..)),
            channels: names.iter().flat_map(channels).collect(),
        }
    }

    /// The engine contains a panic, and the simulator must not.
    pub(super) fn has_panicked(&self) -> bool {
        self.engine.has_panicked()
    }

    pub(crate) fn crash(&mut self, until: Duration, environment: &mut Environment) {
        self.engine = Engine::new(&self.names, &environment.new_process(), environment.random.u64(..));
        for channel in &mut self.channels {
            channel.awaited = None;
        }
        self.cursor = None;
        self.errands.clear();
        self.faults.stopped = until;
    }

    pub(super) fn step(
        &mut self,
        servers: &[Server],
        store: &Store,
        network: &mut Network,
        environment: &mut Environment,
    ) {
        let now = environment.now;
        if now < self.faults.stopped {
            return;
        }
        let server = self.link.connect(servers, environment);
        // An answer and the update that shows it may come in either order.
        let mut has_news = false;
        if let Some(server) = server
            && now >= self.faults.deaf.max(self.faults.stale)
            && environment.random.u8(..4) > 0
        {
            has_news = self.follow(&servers[server], store, now);
        }
        for channel in &mut self.channels {
            if let Some(answer) = network.answer(&mut channel.awaited, now) {
                let lost = || ClientError::Interrupted {
                    server: "a server".into(),
                    cause: "timed out".into(),
                };
                let answer = if now < self.faults.deaf { Err(lost()) } else { answer };
                self.engine.answered(channel.name, channel.kind, answer, now);
                has_news = true;
            }
        }
        let has_ended = |one: &mut RunningErrand| one.outcome.is_some() && one.due_at <= now;
        for RunningErrand { name, id, outcome, .. } in self.errands.extract_if(.., has_ended) {
            self.engine.errand_ended(name, id, outcome.expect("it has ended"), now);
            has_news = true;
        }
        let clock = Clock {
            wall: self.clock.at(now),
            monotonic: now,
        };
        for channel in self
            .channels
            .iter_mut()
            .filter(|one| one.awaited.is_none() && (has_news || one.asks_at <= now))
        {
            let Channel { name, kind, .. } = *channel;
            channel.asks_at = match (self.engine.next(name, kind, clock), server) {
                (Next::Wait(until), _) => until.unwrap_or(NEVER),
                (Next::Send(batch), Some(server)) => {
                    channel.awaited = Some(network.send(servers, server, Identity::Controller(name), batch, now));
                    now
                }
                (Next::Send(_), None) => {
                    self.engine
                        .answered(name, kind, Err(ClientError::Unreachable("no server".into())), now);
                    now
                }
            };
            while matches!(kind, RequestKind::Work)
                && let Some((id, errand)) = self.engine.next_errand(name)
            {
                self.errands.push(RunningErrand {
                    name,
                    errand,
                    server,
                    commits: store.log.len(),
                    due_at: environment.within(milliseconds(200)),
                    outcome: None,
                    id,
                });
            }
        }
    }

    /// Returns whether there was an update.
    fn follow(&mut self, server: &Server, store: &Store, now: Duration) -> bool {
        self.cursor
            .take_if(|cursor| store.is_restored_within(*cursor..server.cursor));
        let changes = match self.cursor {
            Some(cursor) if cursor >= server.cursor => return false,
            Some(cursor) => {
                let changes = store.log[cursor..server.cursor]
                    .iter()
                    .flat_map(|commit| &commit.changes);
                let for_feed = |ObjectChange { object, is_deleted, .. }: &ObjectChange| {
                    let object = (**object).clone();
                    if *is_deleted {
                        Change::Deleted(object)
                    } else {
                        Change::Put(object)
                    }
                };
                changes
                    .filter(|change| self.kinds.contains(&change.object.kind()))
                    .map(for_feed)
                    .collect()
            }
            None if !server.is_current(store, now) => return false,
            None => {
                let objects = self.kinds.iter().flat_map(|kind| store.of_kind(*kind));
                objects.map(|object| Change::Put((**object).clone())).collect()
            }
        };
        let update = Update {
            reset: self.cursor.is_none(),
            changes,
            version: server.state.version,
            cluster_version: server.state.cluster_version().clone(),
        };
        self.engine.observed(Ok(update), now);
        self.cursor = Some(server.cursor);
        true
    }
}
