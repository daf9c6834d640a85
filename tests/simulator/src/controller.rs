//! A controller process: the real engine, on a virtual clock and network.

use std::time::Duration;

use orch_api::{ControllerName, Identity, Kind};
use orch_client::{Change, ClientError, Update};
use orch_controllers::{Clock, Engine, Next, RequestKind};
use orch_state::Filter;

use crate::environment::Environment;
use crate::network::{Network, Ticket};
use crate::server::{Link, Server};
use crate::store::Store;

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

pub(crate) struct ControllerProcess {
    pub(crate) faults: ProcessFaults,
    pub(crate) skew: Duration,
    pub(crate) names: Vec<ControllerName>,
    /// How many commits it has seen. None makes it list again.
    pub(crate) cursor: Option<usize>,
    kinds: Vec<Kind>,
    link: Link,
    engine: Engine,
    requests: Vec<(ControllerName, RequestKind, Option<Ticket>)>,
}

impl ControllerProcess {
    pub(crate) fn new(names: &[ControllerName], link: Link, environment: &mut Environment) -> Self {
        Self {
            faults: ProcessFaults::default(),
            skew: Duration::ZERO,
            names: names.into(),
            cursor: None,
            kinds: [
                ControllerName::kinds_watched_by(names),
                ControllerName::kinds_also_watched_by(names),
            ]
            .concat(),
            link,
            engine: Engine::new(names, &environment.new_process(), environment.random.u64(..)),
            requests: names
                .iter()
                .flat_map(|name| [(*name, RequestKind::Lease, None), (*name, RequestKind::Work, None)])
                .collect(),
        }
    }

    /// The engine contains a panic, and the simulator must not.
    pub(crate) fn has_panicked(&self) -> bool {
        self.engine.has_panicked()
    }

    pub(crate) fn crash(&mut self, until: Duration, environment: &mut Environment) {
        self.engine = Engine::new(&self.names, &environment.new_process(), environment.random.u64(..));
        self.requests.iter_mut().for_each(|(.., awaited)| *awaited = None);
        self.cursor = None;
        self.faults.stopped = until;
    }

    pub(crate) fn step(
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
        if let Some(server) = server
            && now >= self.faults.deaf.max(self.faults.stale)
            && environment.random.u8(..4) > 0
        {
            self.follow(&servers[server], store, now);
        }
        let clock = Clock {
            wall: environment.wall(self.skew),
            monotonic: now,
        };
        for (name, kind, awaited) in &mut self.requests {
            if let Some(answer) = network.answer(awaited, now) {
                let lost = ClientError::Interrupted {
                    server: "a server".into(),
                    cause: "timed out".into(),
                };
                self.engine.answered(
                    *name,
                    *kind,
                    if now < self.faults.deaf { Err(lost) } else { answer },
                    now,
                );
            }
            if awaited.is_none()
                && let Next::Send(batch) = self.engine.next(*name, *kind, clock)
            {
                match server {
                    Some(server) => {
                        *awaited = Some(network.send(servers, server, Identity::Controller(*name), batch, now))
                    }
                    None => self
                        .engine
                        .answered(*name, *kind, Err(ClientError::Unreachable("no server".into())), now),
                }
            }
        }
    }

    fn follow(&mut self, server: &Server, store: &Store, now: Duration) {
        self.cursor
            .take_if(|cursor| (*cursor + 1..=server.cursor).contains(&store.epoch_start));
        let changes = match self.cursor {
            Some(cursor) if cursor >= server.cursor => return,
            Some(cursor) => {
                let changes = store.log[cursor..server.cursor]
                    .iter()
                    .flat_map(|commit| &commit.changes);
                changes
                    .filter(|change| self.kinds.contains(&change.object().kind()))
                    .cloned()
                    .collect()
            }
            // A real list waits until the server has caught up.
            None if server.cursor < store.log.len() => return,
            None => {
                let filters: Vec<_> = self.kinds.iter().map(|kind| Filter::all(*kind)).collect();
                let entries = filters.iter().flat_map(|filter| server.state.select(filter));
                entries
                    .filter_map(|entry| entry.object().ok())
                    .map(Change::Put)
                    .collect()
            }
        };
        let version = server.state.version;
        let cluster_version = server.state.cluster_version().clone();
        self.engine.observed(
            Ok(Update {
                reset: self.cursor.is_none(),
                changes,
                version,
                cluster_version,
            }),
            now,
        );
        self.cursor = Some(server.cursor);
    }
}
