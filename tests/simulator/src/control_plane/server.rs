//! A model API server: the real cache state and hearing, behind a store connection that can lag or break.

use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{Member, Release, Span};
use orch_encryption::Key;
use orch_node_membership::HeartbeatTracker;
use orch_state::State;

use super::followers::Followers;
use super::store::{ENCRYPTOR, Store};
use crate::clock::WallClock;
use crate::environment::Environment;

pub(crate) const TTL: Duration = Duration::from_secs(8);
/// How long a server goes without proof that it is current before it turns unready.
const PROBE_PATIENCE: Duration = Duration::from_millis(1900);

/// Each lasts until the given time.
#[derive(Default)]
pub(crate) struct ServerFaults {
    pub(crate) down: Duration,
    pub(crate) paused: Duration,
    pub(crate) cut_from_store: Duration,
    /// It can still send, and processes on its own host still reach it.
    pub(crate) deaf: Duration,
    pub(crate) lagging: Duration,
    pub(crate) lag: Duration,
}

pub(crate) struct Server {
    pub(crate) faults: ServerFaults,
    pub(crate) state: State,
    /// How many commits `state` holds.
    pub(crate) cursor: usize,
    pub(crate) heartbeats: HeartbeatTracker,
    pub(crate) followers: Followers,
    pub(crate) member: Member,
    pub(crate) clock: WallClock,
    pub(crate) version: Release,
    /// When it last knew itself to be current.
    proved_at: Duration,
    renewed_at: Duration,
    /// A node is heard that its summaries lack.
    pub(crate) is_summary_due: bool,
}

impl Server {
    pub(crate) fn new(store: &Store, version: Release, environment: &mut Environment) -> Self {
        let member = Member::new(Member::API_SERVER, &environment.new_process());
        Self {
            faults: ServerFaults::default(),
            state: store.state.clone(),
            cursor: store.log.len(),
            heartbeats: HeartbeatTracker::new(&member.metadata.name, TTL),
            followers: Followers::default(),
            member,
            clock: WallClock::default(),
            version,
            proved_at: Duration::ZERO,
            renewed_at: Duration::ZERO,
            is_summary_due: false,
        }
    }

    /// Loses its memory, and comes back under a new name.
    pub(crate) fn crash(&mut self, until: Duration, environment: &mut Environment) {
        self.member = Member::new(Member::API_SERVER, &environment.new_process());
        self.heartbeats = HeartbeatTracker::new(&self.member.metadata.name, TTL);
        self.followers.end_all();
        self.faults.down = until;
    }

    pub(crate) fn is_running(&self, now: Duration) -> bool {
        now >= self.faults.down.max(self.faults.paused)
    }

    pub(crate) fn is_ready(&self, now: Duration) -> bool {
        now >= self.faults.down && now <= self.proved_at + PROBE_PATIENCE
    }

    pub(crate) fn reaches(&self, store: &Store, now: Duration) -> bool {
        self.is_running(now) && now >= self.faults.cut_from_store.max(store.stalled_until)
    }

    /// Whether a read through it would be answered now.
    pub(crate) fn is_current(&self, store: &Store, now: Duration) -> bool {
        self.cursor == store.log.len() && self.reaches(store, now)
    }

    pub(crate) fn follow(&mut self, store: &Store, now: Duration) {
        if !self.reaches(store, now) {
            return;
        }
        let horizon = now.saturating_sub(if now < self.faults.lagging {
            self.faults.lag
        } else {
            Duration::ZERO
        });
        while let Some(commit) = store.log.get(self.cursor).filter(|commit| commit.at <= horizon) {
            if store.restores.contains(&self.cursor) {
                self.followers.end_all();
            }
            for change in &commit.stored {
                if let Some(transition) = self.state.apply(change.clone()) {
                    self.followers.apply(&self.state, &transition);
                }
            }
            self.state.version = commit.version;
            self.cursor += 1;
        }
        self.proved_at = self.proved_at.max(horizon);
    }

    /// What it writes next by itself: summaries that are out of date, or else a renewal that is due.
    pub(crate) fn presence(&mut self, now: Duration) -> Vec<Write> {
        let is_renewal_due = self.renewed_at.is_zero() || now >= self.renewed_at + Duration::from_secs(1);
        if !(is_renewal_due || self.is_summary_due || now.subsec_millis().is_multiple_of(500)) {
            return Vec::new();
        }
        let summaries = self.heartbeats.summarize(&self.state, now);
        self.is_summary_due = !summaries.is_empty();
        if !summaries.is_empty() || !is_renewal_due {
            return summaries;
        }
        self.renewed_at = now;
        let stored = self.state.object::<Member>(&self.member.metadata.key());
        let mut member = stored.clone().unwrap_or_else(|| self.member.clone());
        member.spec.renewals += 1;
        member.spec.version = self.version.clone();
        member.spec.wrapping_keys = ENCRYPTOR.wrapping_keys.iter().map(Key::id).collect();
        member.spec.heartbeat_ttl = Some(Span(TTL));
        vec![if stored.is_some() {
            Write::update(&member)
        } else {
            Write::create(&member)
        }]
    }
}

/// A client's connection, which moves between servers as the real one does.
pub(crate) struct Link {
    server: usize,
    /// The server on the client's own host.
    local: Option<usize>,
    retry_at: Option<Duration>,
}

impl Link {
    /// What the real client's pings take to notice a hang.
    const HANG: Duration = Duration::from_millis(1500);

    pub(crate) fn new(server: usize, is_local: bool) -> Self {
        Self {
            server,
            local: is_local.then_some(server),
            retry_at: None,
        }
    }

    pub(crate) fn connect(&mut self, servers: &[Server], environment: &mut Environment) -> Option<usize> {
        let now = environment.now;
        let hangs = |index: usize| {
            now < servers[index].faults.paused || (now < servers[index].faults.deaf && self.local != Some(index))
        };
        let usable = |index: &usize| !hangs(*index) && servers[*index].is_ready(now);
        if usable(&self.server) && self.retry_at.is_none() {
            return Some(self.server);
        }
        if now
            < *self
                .retry_at
                .get_or_insert(if hangs(self.server) { now + Self::HANG } else { now })
        {
            return None;
        }
        let found = environment
            .random
            .choice((0..servers.len()).filter(usable).collect::<Vec<_>>());
        self.retry_at = found.is_none().then(|| environment.within(Duration::from_secs(1)));
        self.server = found.unwrap_or(self.server);
        found
    }
}
